"""The `hermes-fleet` command. pyinfra is imported only by the commands that connect."""
