"""The command line: options in, one library call, exit status out."""

import io
import signal
import sys

from isomod.cli.commands import app
from isomod.errors import IsomodError


def main() -> None:
    # Leaving by an exception lets child processes and project copies be cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="isomod")
    except IsomodError as error:
        print(f"isomod: error: {error}", file=sys.stderr)
        sys.exit(2)
