"""The commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from isomod import api
from isomod.cli import options
from isomod.cli.dialogue import Dialogue
from isomod.cli.options import Format, split_commas
from isomod.project.settings import load_settings
from isomod.report.as_json import json_report
from isomod.report.terminal import print_report

app = typer.Typer(
    help="Codemods for JAX and CUDA. `fix` runs your code to verify them; `check` never does.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"isomod {version('isomod')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    return None


@app.command()
def check(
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
    settings = load_settings(
        paths[0],
        select=split_commas(select),
        ignore=split_commas(ignore),
        exclude=split_commas(exclude),
        target_jax=target_jax,
        cache=False if no_cache else None,
        include_dirs=include_dirs or None,
        defines=defines or None,
        arch=split_commas(arch),
        compile_commands=compile_commands,
    )
    report = api.check(paths, settings)
    if output_format is Format.JSON:
        print(json_report(report))
    else:
        print_report(Console(), report, with_diffs=False, is_preview=False)
    raise typer.Exit(0 if report.clean else 1)


@app.command()
def fix(
    paths: options.Paths = None,
    diff: options.Diff = False,
    interactive: options.Interactive = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target_jax: options.TargetJax = None,
    output_format: options.OutputFormat = Format.TEXT,
    unsafe_fixes: options.UnsafeFixes = False,
    no_cache: options.NoCache = False,
    run: options.Run = None,
    python: options.Python = None,
    before_python: options.BeforePython = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    stub_import: options.StubImport = None,
    allow_unverified: options.AllowUnverified = False,
    allow_slower: options.AllowSlower = False,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    arch: options.Arch = None,
    compile_commands: options.CompileCommands = None,
) -> None:
    """Rewrite, verify and write. Runs your project's code, before and after each rewrite."""
    paths = paths or [Path()]
    settings = load_settings(
        paths[0],
        select=split_commas(select),
        ignore=split_commas(ignore),
        exclude=split_commas(exclude),
        target_jax=target_jax,
        cache=False if no_cache else None,
        include_dirs=include_dirs or None,
        defines=defines or None,
        arch=split_commas(arch),
        compile_commands=compile_commands,
        run=run or None,
        python=python,
        before_python=before_python,
        device=device,
        timeout=timeout,
        stub_imports=split_commas(stub_import),
        unsafe_fixes=unsafe_fixes or None,
        allow_unverified=allow_unverified or None,
        allow_slower=allow_slower or None,
    )
    with Dialogue() as dialogue:
        confirm = dialogue.confirm if interactive else None
        report = api.fix(
            paths, settings, write=not diff, progress=dialogue.progress, confirm=confirm
        )
    if output_format is Format.JSON:
        print(json_report(report))
    elif diff and not sys.stdout.isatty():
        sys.stdout.buffer.write(report.patch)
        sys.stdout.flush()
        print_report(dialogue.console, report, with_diffs=False, is_preview=True)
    else:
        print_report(Console(), report, with_diffs=not interactive, is_preview=diff)
    raise typer.Exit(0 if report.clean else 1)


@app.command()
def rule(name: Annotated[str | None, typer.Argument(help="The rule to explain.")] = None) -> None:
    """List the rules, or explain one."""
    from rich.markdown import Markdown
    from rich.table import Table

    if name is None:
        table = Table("Rule", "Category", "Fixes", "Finds", box=None, pad_edge=False)
        for found in api.all_rules():
            table.add_row(found.name, found.category, found.fixes, found.summary)
        Console().print(table)
        return
    found = api.rule_named(name)
    page = f"# {found.name}\n\n{found.summary}\n\n{found.documentation}"
    if sys.stdout.isatty():
        Console().print(Markdown(page))
    else:
        print(page)
