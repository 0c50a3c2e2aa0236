"""What we know about Linux: the account, processes and systemd."""
