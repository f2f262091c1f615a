"""The options that the commands take. An option that is not given leaves its setting alone."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    TEXT = "text"
    CONCISE = "concise"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


_RUNS = "Verification"
_CUDA = "CUDA"

Paths = Annotated[
    list[Path] | None, Argument(help="Files or folders. By default, this folder.", readable=False)
]
Select = Annotated[
    list[str] | None, Option(metavar="RULES", help="Rules or categories to use, comma-separated.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="RULES", help="Rules or categories to leave out.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="PATTERNS", help="Paths to skip, written as in .gitignore.")
]
ForceExclude = Annotated[
    bool, Option("--force-exclude", help="Skip excluded paths even if they are named.")
]
OutputFormat = Annotated[Format, Option(help="How to print the report.")]
Scorecard = Annotated[
    bool, Option("--scorecard", help="Also grade each category green, amber or red.")
]
Since = Annotated[
    str | None, Option(metavar="REF", help="Keep to the lines changed since this git ref.")
]
Baseline = Annotated[
    str | None, Option(metavar="FILE", help="Leave out the findings that this file records.")
]
WriteBaseline = Annotated[
    Path | None, Option(metavar="FILE", help="Record the findings in this file, as a baseline.")
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the cache.")]
CheckJobs = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Processes to check with. By default, one per processor."),
]
Diff = Annotated[
    bool, Option("--diff", help="Write nothing, and show the changes. Still runs your code.")
]
Interactive = Annotated[bool, Option("--interactive", help="Ask about each rewrite.")]
UnsafeFixes = Annotated[
    bool, Option("--unsafe-fixes", help="Also write fixes that may change what callers see.")
]
Run = Annotated[
    list[str] | None,
    Option(
        metavar="CMD",
        help="A command that reaches the code. Repeatable. Runs several times, confined.",
        rich_help_panel=_RUNS,
    ),
]
Python = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The interpreter for your code. By default the active or project environment.",
        rich_help_panel=_RUNS,
    ),
]
BeforePython = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="An old environment, for code that the new JAX cannot run.",
        rich_help_panel=_RUNS,
    ),
]
TargetJax = Annotated[
    str | None,
    Option(metavar="VERSION", help="The JAX to write for. By default that of your interpreter."),
]
Device = Annotated[
    str | None,
    Option(metavar="cpu|gpu|tpu", help="By default the best that JAX has.", rich_help_panel=_RUNS),
]
Timeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="The limit for one run. By default 300.", rich_help_panel=_RUNS),
]
StubImports = Annotated[
    list[str] | None,
    Option(
        "--stub-import",
        metavar="NAME",
        help="Replace a package, such as wandb, with a stub. Repeatable.",
        rich_help_panel=_RUNS,
    ),
]
AllowNetwork = Annotated[
    bool, Option("--allow-network", help="Let runs use the network.", rich_help_panel=_RUNS)
]
AllowWrite = Annotated[
    list[str] | None,
    Option(
        metavar="PATH",
        help="Let runs really write to this file or folder. Repeatable.",
        rich_help_panel=_RUNS,
    ),
]
Unconfined = Annotated[
    bool,
    Option(
        "--unconfined",
        help="Run your code with all your rights, in a copy of the project.",
        rich_help_panel=_RUNS,
    ),
]
AllowUnverified = Annotated[
    bool,
    Option(
        "--allow-unverified",
        help="Also write rewrites that could not be run.",
        rich_help_panel=_RUNS,
    ),
]
AllowSlower = Annotated[
    bool,
    Option(
        "--allow-slower", help="Also write rewrites that are clearly slower.", rich_help_panel=_RUNS
    ),
]
IncludeDirs = Annotated[
    list[str] | None,
    Option("-I", "--include-dir", metavar="DIR", help="Where headers are.", rich_help_panel=_CUDA),
]
Defines = Annotated[
    list[str] | None,
    Option("-D", "--define", metavar="NAME[=VALUE]", help="A macro.", rich_help_panel=_CUDA),
]
Arch = Annotated[
    list[str] | None,
    Option(
        metavar="TARGETS",
        help="Such as sm_90 or gfx942. By default those of the build, else sm_80 and sm_90.",
        rich_help_panel=_CUDA,
    ),
]
CompileCommands = Annotated[
    str | None,
    Option(metavar="PATH", help="The build's compile_commands.json.", rich_help_panel=_CUDA),
]
