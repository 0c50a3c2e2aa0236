"""Where a declaration's secrets come from: the fleet's store, the environment or a command."""
