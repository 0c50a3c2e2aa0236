"""Code that runs on a host, on Hermes' own Python, and so may use Hermes' own libraries.

A probe is a module with `answer(request)`. No secret and no history is ever part of an answer.
"""

# What precedes the name of one of Hermes' modules on this host. `main` sets it.
MODULE_PREFIX = ""


class NotChecked(Exception):
    """Neither a pass nor a failure. Takes what was left out and why, if there is such a thing."""
