"""`isomod profile`."""

from enum import StrEnum
from typing import Annotated

import typer

from isomod.cli import options


class ProfileFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


Command = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="CMD", help="The command to measure. Repeatable. Runs confined."),
]
OutputFormat = Annotated[ProfileFormat, typer.Option(help="How to print the report.")]


def profile(
    context: typer.Context,
    paths: options.Paths = None,
    run: Command = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    output_format: OutputFormat = ProfileFormat.TEXT,
    no_cache: options.NoCache = False,
    python: options.Python = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    stub_imports: options.StubImports = None,
    allow_network: options.AllowNetwork = False,
    allow_write: options.AllowWrite = None,
    unconfined: options.Unconfined = False,
) -> None:
    """Run a command once, and show the lines where it loses time. Rewrites nothing."""
    from rich.console import Console

    from isomod import api
    from isomod.cli.dialogue import Dialogue
    from isomod.cli.paths import paths_and_settings
    from isomod.report.as_json import json_report
    from isomod.report.terminal import print_report

    paths, settings = paths_and_settings(context, paths, force_exclude=False)
    with Dialogue() as dialogue:
        report = api.profile(paths, settings, progress=dialogue.progress)
    if output_format is ProfileFormat.JSON:
        print(json_report(report))
    else:
        print_report(Console(), report, with_diffs=False, is_preview=False)
    raise typer.Exit(0 if report.clean else 1)
