"""The list of commands. Each is a function in a module of its own.

A command imports what it needs when it runs, so that `--help` and the other commands start quickly.
"""

from typing import Annotated

import typer

from isomod.cli.check import check
from isomod.cli.fix import fix
from isomod.cli.migrate import migrate
from isomod.cli.profile import profile
from isomod.cli.rule import rule
from isomod.cli.verify import verify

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


app.command()(check)
app.command()(profile)
app.command()(fix)
app.command()(verify)
app.command()(migrate)
app.command()(rule)
