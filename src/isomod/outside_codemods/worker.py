"""The child process that loads and applies a codemod."""

import importlib.util
import sys
from pathlib import Path

from isomod.errors import IsomodError
from isomod.outside_codemods.job import Job, decoded, encoded


def _apply(job: Job) -> None:
    if job.kind == "codemod":
        from isomod.outside_codemods.with_libcst import apply_codemod

        apply_codemod(job)
    elif importlib.util.find_spec("bowler"):
        from isomod.outside_codemods.with_bowler import apply_script

        apply_script(job)
    else:
        raise IsomodError("Bowler is not installed; run `pip install bowler`")


def main() -> None:
    asked, answered = map(Path, sys.argv[1:])
    job = decoded(asked.read_bytes())
    try:
        _apply(job)
    except IsomodError as error:
        job.fatal = str(error)
    except (Exception, SystemExit) as error:
        job.fatal = f"{type(error).__name__}: {error}"
    answered.write_bytes(encoded(job))


if __name__ == "__main__":
    main()
