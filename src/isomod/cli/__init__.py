"""The command line: options in, one library call, exit status out."""

import gc
import io
import signal
import sys
import traceback

from isomod.cli.app import app
from isomod.errors import IsomodError


def main() -> None:
    # Leaving by an exception lets child processes and project copies be cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Syntax trees are millions of objects that live to the end, so scanning them is wasted time.
    gc.set_threshold(1_000_000)
    try:
        app(prog_name="isomod")
    except IsomodError as error:
        print(f"isomod: error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python's own status would be 1, which means that findings remain.
        traceback.print_exc()
        sys.exit(2)
    finally:
        gc.freeze()  # Spares the scan with which Python ends.
