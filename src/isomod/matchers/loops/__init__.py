"""Decides whether a Python loop can become `vmap` or `scan`, and with what inputs and results."""


class LookAlike(Exception):
    """The loop is right as it stands, or too little is known to say otherwise. Not a finding."""


class Blocked(LookAlike):
    """Something certainly stands in the way of a trace. The message names it for the user."""
