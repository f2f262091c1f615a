"""`isomod check`."""

import gc
import os

import typer

from isomod.cli import options
from isomod.cli.options import Format
from isomod.errors import IsomodError

# Each job holds a part of a project in memory.
_MOST_JOBS = 8


def check(
    context: typer.Context,
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    force_exclude: options.ForceExclude = False,
    since: options.Since = None,
    baseline: options.Baseline = None,
    write_baseline: options.WriteBaseline = None,
    target_jax: options.TargetJax = None,
    python: options.Python = None,
    output_format: options.OutputFormat = Format.TEXT,
    scorecard: options.Scorecard = False,
    no_cache: options.NoCache = False,
    jobs: options.CheckJobs = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    arch: options.Arch = None,
    compile_commands: options.CompileCommands = None,
) -> None:
    """Report findings. Never runs your project's code."""
    from rich.console import Console

    from isomod import api
    from isomod.cli.formats import formatted
    from isomod.cli.paths import paths_and_settings
    from isomod.cli.recording import recorded
    from isomod.report.terminal import print_concise, print_report, print_scorecard

    paths, settings = paths_and_settings(context, paths, force_exclude=force_exclude)
    # All that a check makes lives to its end, so collecting would only cost time.
    gc.disable()
    jobs = jobs or _usable_processors()
    if write_baseline is None:
        report = api.check(paths, settings, jobs=jobs)
    elif since:
        raise IsomodError("a baseline records every finding, so it cannot be written with --since")
    else:
        report = recorded(paths, settings, write_baseline, jobs)
    if output_format is Format.TEXT:
        print_report(Console(), report, with_diffs=False, is_preview=False)
    elif output_format is Format.CONCISE:
        print_concise(Console(), report, is_preview=False)
    else:
        print(formatted(report, output_format, with_scorecard=scorecard))
    if scorecard and output_format in (Format.TEXT, Format.CONCISE):
        print_scorecard(Console(), report.scorecard)
    is_done = report.clean or (write_baseline is not None and not report.errors)
    raise typer.Exit(0 if is_done else 1)


def _usable_processors() -> int:
    is_known = hasattr(os, "sched_getaffinity")
    return min(len(os.sched_getaffinity(0)) if is_known else os.cpu_count() or 1, _MOST_JOBS)
