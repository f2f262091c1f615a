"""`isomod fix`."""

import sys

import typer

from isomod.cli import options, own_codemod
from isomod.cli.options import Format


def fix(
    context: typer.Context,
    paths: options.Paths = None,
    diff: options.Diff = False,
    interactive: options.Interactive = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    force_exclude: options.ForceExclude = False,
    since: options.Since = None,
    baseline: options.Baseline = None,
    target_jax: options.TargetJax = None,
    output_format: options.OutputFormat = Format.TEXT,
    unsafe_fixes: options.UnsafeFixes = False,
    no_cache: options.NoCache = False,
    run: options.Run = None,
    python: options.Python = None,
    before_python: options.BeforePython = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    stub_imports: options.StubImports = None,
    allow_network: options.AllowNetwork = False,
    allow_write: options.AllowWrite = None,
    unconfined: options.Unconfined = False,
    allow_unverified: options.AllowUnverified = False,
    allow_slower: options.AllowSlower = False,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    arch: options.Arch = None,
    compile_commands: options.CompileCommands = None,
    codemod: own_codemod.Codemod = None,
    bowler: own_codemod.Bowler = None,
) -> None:
    """Rewrite, verify and write. Runs your project's code, before and after each rewrite."""
    from rich.console import Console

    from isomod.cli.dialogue import Dialogue
    from isomod.cli.formats import formatted
    from isomod.cli.paths import paths_and_settings
    from isomod.report.terminal import print_concise, print_report

    paths, settings = paths_and_settings(context, paths, force_exclude=force_exclude)
    with Dialogue() as dialogue:
        confirm = dialogue.confirm if interactive else None
        report = own_codemod.chosen_fix(context)(
            paths, settings, write=not diff, progress=dialogue.progress, confirm=confirm
        )
    if output_format is Format.CONCISE:
        print_concise(Console(), report, is_preview=diff)
    elif output_format is not Format.TEXT:
        print(formatted(report, output_format, is_preview=diff))
    elif diff and not sys.stdout.isatty():
        sys.stdout.buffer.write(report.patch)
        sys.stdout.flush()
        print_report(dialogue.console, report, with_diffs=False, is_preview=True)
    else:
        print_report(Console(), report, with_diffs=not interactive, is_preview=diff)
    raise typer.Exit(0 if report.clean else 1)
