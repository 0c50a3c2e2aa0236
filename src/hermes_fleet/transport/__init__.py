"""Connections through the system's OpenSSH client, and the scripts that run over them."""
