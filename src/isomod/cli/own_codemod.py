"""The options of `isomod fix` that put a user's codemod in the place of the rules."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from isomod.errors import IsomodError

if TYPE_CHECKING:
    from isomod.results import Report

_PANEL = "Your own codemod, in place of the rules"

Codemod = Annotated[
    str | None,
    typer.Option(metavar="MODULE:CLASS", help="A LibCST codemod.", rich_help_panel=_PANEL),
]
Bowler = Annotated[
    str | None,
    typer.Option(metavar="SCRIPT", help="A script of Bowler queries.", rich_help_panel=_PANEL),
]


def chosen_fix(context: typer.Context) -> Callable[..., "Report"]:
    """`api.fix`, or what takes its place and its arguments."""
    codemod, bowler = context.params["codemod"], context.params["bowler"]
    if codemod is None and bowler is None:
        from isomod.api import fix

        return fix
    names = ("codemod", "bowler", "select", "ignore", "baseline")
    if len(given := [f"--{name}" for name in names if context.params.get(name)]) > 1:
        raise IsomodError(f"{given[0]} cannot be combined with {given[1]}")
    # Imported here, so that the other commands do not load NumPy.
    from isomod.outside_codemods.fixing import fix_with

    return functools.partial(
        fix_with, "codemod" if bowler is None else "bowler", codemod or bowler or ""
    )
