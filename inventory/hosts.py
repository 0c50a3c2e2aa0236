"""Gives pyinfra the hosts and groups of hosts.yaml."""

from hermes_fleet.inventory import groups

globals().update(groups(__file__))
