"""One way to make the sites run: a command, or a part of a module."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isomod.results import Evidence
from isomod.rewrite import Span


@dataclass(frozen=True, kw_only=True)
class Program:
    """A part of a module: `statements` and `snippets` run, and `names` are only defined.

    Calls of the function `entry` are then repeated with variations. `targets` asks for a search
    for arguments instead, and `name` with `recipes` makes the calls that a search found.
    """

    path: Path
    statements: tuple[Span, ...] = ()
    snippets: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    entry: tuple[Path, str] | None = None
    targets: list[dict[str, Any]] = field(default_factory=list)
    name: str = ""
    recipes: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Trial:
    """`label` names it for the user. The run starts in `folder`."""

    evidence: Evidence
    label: str
    action: str | Program
    folder: Path
    is_deterministic: bool = False
