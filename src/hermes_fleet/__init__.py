"""Declarative infrastructure-as-code for hosts that run Hermes Agent."""
