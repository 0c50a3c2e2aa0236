"""Off-host backups: our own verified backup, handed to restic by a timer on the host."""
