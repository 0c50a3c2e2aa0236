"""Run this with `hermes-fleet apply`, or with `pyinfra inventory/hosts.py deploy.py`."""

from roles.agent import agent

agent()
