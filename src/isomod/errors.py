"""The error that stops a command, and help with misspelt names."""

import difflib
from collections.abc import Iterable


class IsomodError(Exception):
    """The command cannot do its job. The message is written for the user."""


def unknown_name(what: str, name: str, valid: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, sorted(valid), n=1, cutoff=0)
    return f"unknown {what} `{name}`; the nearest valid name is `{nearest[0]}`"
