"""`isomod check`."""

import sys
from pathlib import Path

import typer
from msgspec import structs
from rich.console import Console

from isomod import api
from isomod.cli import options
from isomod.cli.formats import formatted
from isomod.cli.options import Format
from isomod.cli.paths import paths_and_settings
from isomod.engine.rules import selected_rules
from isomod.errors import IsomodError
from isomod.project import baseline as baselines
from isomod.project.settings import Settings
from isomod.report.terminal import print_report, print_scorecard
from isomod.report.text import count
from isomod.results import Report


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
    output_format: options.OutputFormat = Format.TEXT,
    scorecard: options.Scorecard = False,
    no_cache: options.NoCache = False,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    arch: options.Arch = None,
    compile_commands: options.CompileCommands = None,
) -> None:
    """Report findings. Never runs your project's code."""
    paths, settings = paths_and_settings(context, paths, force_exclude=force_exclude)
    if write_baseline is None:
        report = api.check(paths, settings)
    elif since:
        raise IsomodError("a baseline records every finding, so it cannot be written with --since")
    else:
        report = _recorded(paths, settings, write_baseline)
    if output_format is not Format.TEXT:
        print(formatted(report, output_format, with_scorecard=scorecard))
    else:
        print_report(Console(), report, with_diffs=False, is_preview=False)
        if scorecard:
            print_scorecard(Console(), report.scorecard)
    is_done = report.clean or (write_baseline is not None and not report.errors)
    raise typer.Exit(0 if is_done else 1)


def _recorded(paths: list[Path], settings: Settings, file: Path) -> Report:
    report = api.check(paths, structs.replace(settings, since=None, baseline=None))
    rules = {rule.name for rule in selected_rules(settings)}
    given = [path.resolve() for path in paths]

    def was_checked(path: Path, rule: str) -> bool:
        has_failed = any(path.is_relative_to(error.path) for error in report.errors)
        return rule in rules and any(map(path.is_relative_to, given)) and not has_failed

    baselines.write_baseline(file, report.findings, was_checked)
    print(f"isomod: recorded {count(len(report.findings), 'finding')} in {file}", file=sys.stderr)
    return report
