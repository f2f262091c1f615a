"""What `scripts/compare_releases.py` found by comparing the releases of JAX and its libraries."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from isomod.errors import IsomodError

FILE = Path(__file__).with_name("compared.json")
FORMAT = 1


@cache
def gone() -> Mapping[str, str]:
    """The first compared release that lacks each `a.b.name`, `a.f(keyword)` and option."""
    return {
        holder + member + ")" * holder.endswith("("): version
        for holder, by_version in _stored()["gone"].items()
        for version, members in by_version.items()
        for member in members.split()
    }


def other_name(name: str) -> str | None:
    """One that led to the same definition as a name that is gone, and is still good."""
    found: str | None = _stored()["moved"].get(name)
    return found


def floors() -> Mapping[str, Mapping[str, str]]:
    """For each library, the oldest release that goes with each JAX from some release on."""
    found: Mapping[str, Mapping[str, str]] = _stored()["floors"]
    return found


@cache
def _stored() -> Mapping[str, Any]:
    stored: dict[str, Any] = json.loads(FILE.read_bytes())
    if stored["format"] != FORMAT:
        raise IsomodError(f"{FILE} has format {stored['format']}, not {FORMAT}")
    return stored
