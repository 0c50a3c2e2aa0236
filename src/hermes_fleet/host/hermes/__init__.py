"""What we know about Hermes: its files, platforms and generations."""
