"""`isomod verify`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from isomod.cli import options


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def verify(
    context: typer.Context,
    ref: Annotated[
        str, typer.Argument(help="The commit to compare the working tree with.")
    ] = "HEAD",
    exclude: options.Exclude = None,
    output_format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.TEXT,
    run: options.Run = None,
    python: options.Python = None,
    before_python: options.BeforePython = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    stub_imports: options.StubImports = None,
    allow_network: options.AllowNetwork = False,
    allow_write: options.AllowWrite = None,
    unconfined: options.Unconfined = False,
) -> None:
    """Check that a change from anywhere left the results alone. Runs both versions of your code."""
    from rich.console import Console

    from isomod.changes.working_tree import review
    from isomod.cli.dialogue import Dialogue
    from isomod.cli.settings import settings_from
    from isomod.report.review import print_review, review_json

    with Dialogue() as dialogue:
        found = review(Path.cwd(), ref, settings_from(context, Path()), dialogue.progress)
    if output_format is Format.JSON:
        print(review_json(found))
    else:
        print_review(Console(), found)
    raise typer.Exit(0 if found.passed else 1)
