"""`isomod migrate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from isomod.cli import options
from isomod.errors import IsomodError

_BATCH = "Batch"

Sources = Annotated[
    list[str],
    Argument(metavar="REPO...", help="Paths, git URLs or TOML manifests. For --merge, reports."),
]
Branch = Annotated[
    str | None, Option(metavar="NAME", help="The branch to leave. By default `isomod`.")
]
Output = Annotated[
    Path | None,
    Option(metavar="DIR", help="For reports, state and clones. By default `isomod-migration`."),
]
Jobs = Annotated[
    int, Option(min=1, metavar="N", help="Repositories to work on at once.", rich_help_panel=_BATCH)
]
ShardOption = Annotated[
    str | None,
    Option(metavar="I/N", help="Take the Ith of N shares, from 1.", rich_help_panel=_BATCH),
]
Merge = Annotated[
    bool,
    Option("--merge", help="Only merge the shards' reports into one.", rich_help_panel=_BATCH),
]
StartOver = Annotated[bool, Option("--no-cache", help="Start over, instead of resuming.")]


def migrate(
    context: typer.Context,
    sources: Sources,
    branch: Branch = None,
    output: Output = None,
    jobs: Jobs = 1,
    shard: ShardOption = None,
    merge: Merge = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target_jax: options.TargetJax = None,
    unsafe_fixes: options.UnsafeFixes = False,
    no_cache: StartOver = False,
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
) -> None:
    """Fix many repositories, each on a branch. Runs their code, and pushes nothing."""
    from rich.console import Console

    from isomod.cli.settings import overrides_from
    from isomod.migration import output as outputs
    from isomod.migration import shards
    from isomod.migration.batch import Batch, share_of
    from isomod.migration.manifest import read_batch
    from isomod.migration.terminal import ProgressDisplay, print_summary

    flags = {name.replace("_", "-"): value for name, value in overrides_from(context).items()}
    flags |= {} if branch is None else {"branch": branch}
    if merge:
        if flags or shard:
            raise IsomodError("--merge runs nothing, and takes no option but --output")
        report = shards.merge([Path(source) for source in sources])
        folder = (output or outputs.default_folder([])).absolute()
        outputs.prepare(folder, None)
    else:
        share = None if shard is None else shards.parse_shard(shard)
        repositories = read_batch(sources, flags)
        folder = (output or outputs.default_folder(repositories)).absolute()
        outputs.prepare(folder, share)
        with ProgressDisplay(len(share_of(repositories, share))) as display:
            report = Batch(repositories, folder, display).run(share, jobs)
    print_summary(Console(), report, outputs.write_reports(report, folder))
    if any(outcome.failures for outcome in report.repositories):
        raise typer.Exit(2)
    raise typer.Exit(int(any(outcome.left or outcome.errors for outcome in report.repositories)))
