"""A host that runs Hermes. Add stock pyinfra operations before or after `converge`."""

from pyinfra.api import deploy

from hermes_fleet.operations import converge


@deploy("Agent")
def agent():
    converge()
