"""`isomod check`."""

from pathlib import Path

import typer
from rich.console import Console

from isomod import api
from isomod.cli import options
from isomod.cli.options import Format
from isomod.cli.settings import settings_from
from isomod.report.as_json import json_report
from isomod.report.terminal import print_report


def check(
    context: typer.Context,
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target_jax: options.TargetJax = None,
    output_format: options.OutputFormat = Format.TEXT,
    no_cache: options.NoCache = False,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    arch: options.Arch = None,
    compile_commands: options.CompileCommands = None,
) -> None:
    """Report findings. Never runs your project's code."""
    paths = paths or [Path()]
    settings = settings_from(context, paths[0])
    report = api.check(paths, settings)
    if output_format is Format.JSON:
        print(json_report(report))
    else:
        print_report(Console(), report, with_diffs=False, is_preview=False)
    raise typer.Exit(0 if report.clean else 1)
