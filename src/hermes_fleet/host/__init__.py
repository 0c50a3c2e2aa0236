"""The host program: it runs on the Hermes user's python3 (3.10 or later).

It imports nothing from the controller, from pyinfra or from Hermes. Loading it is most of a drift
check, so records are named tuples, which Python makes four times as fast as frozen dataclasses.
"""
