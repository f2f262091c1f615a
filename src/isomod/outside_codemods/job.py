"""Has a child process apply a codemod in memory, since that is the user's code."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from isomod.errors import IsomodError
from isomod.project.scratch import CHILD_MARK, scratch_folder
from isomod.project.settings import Settings
from isomod.verify.interpreter import child_environment

Kind = Literal["codemod", "bowler"]


class Job(msgspec.Struct):
    """`texts` are by absolute path. The worker replaces them, and fills in the last two fields."""

    kind: Kind
    spec: str
    paths: list[str]
    root: str
    texts: dict[str, str]
    errors: dict[str, str] = {}
    fatal: str | None = None


def done(job: Job, settings: Settings) -> Job:
    with scratch_folder() as folder:
        asked, answered = Path(folder, "asked"), Path(folder, "answered")
        asked.write_bytes(encoded(job))
        try:
            status = subprocess.run(
                [sys.executable, "-B", "-m", f"{__package__}.worker", asked, answered],
                stdin=subprocess.DEVNULL,
                # To stderr, since stdout may be a patch.
                stdout=2,
                env={**child_environment(settings), CHILD_MARK: str(folder)},
                timeout=settings.timeout,
            ).returncode
        except subprocess.TimeoutExpired as error:
            raise IsomodError(f"`{job.spec}` did not finish within --timeout") from error
        if not answered.exists():
            raise IsomodError(f"`{job.spec}` ended its process with status {status}")
        result = decoded(answered.read_bytes())
    if result.fatal:
        raise IsomodError(f"--{job.kind} {job.spec}: {result.fatal}")
    return result


def encoded(job: Job) -> bytes:
    # Not msgspec's own JSON, which refuses the surrogates of an undecodable file name.
    return json.dumps(msgspec.structs.asdict(job)).encode()


def decoded(content: bytes) -> Job:
    return Job(**json.loads(content))
