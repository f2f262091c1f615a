"""Has a confined process apply a codemod in memory, since that is the user's code."""

import json
import shlex
import sys
from pathlib import Path
from typing import Literal

import msgspec

from isomod.errors import IsomodError
from isomod.project.scratch import scratch_folder
from isomod.project.settings import Settings
from isomod.verify.confinement.choice import Confinement
from isomod.verify.confinement.hints import permission_hint
from isomod.verify.interpreter import child_environment
from isomod.verify.process import Ending, Limits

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
        (scratch := folder / "run").mkdir()
        asked, answered = scratch / "asked", scratch / "answered"
        asked.write_bytes(encoded(job))
        worker = [sys.executable, "-B", "-m", f"{__package__}.worker", str(asked), str(answered)]
        exit = Confinement.for_project(Path(job.root), settings).run(
            f"exec {shlex.join(worker)}",
            Path.cwd(),
            child_environment(settings),
            scratch,
            Limits(settings.timeout),
        )
        # To stderr, since stdout may be a patch.
        print(exit.output, end="", file=sys.stderr)
        if exit.ending is Ending.TIMED_OUT:
            raise IsomodError(f"`{job.spec}` did not finish within --timeout")
        if not answered.exists():
            raise IsomodError(f"`{job.spec}` ended its process with status {exit.status}")
        result = decoded(answered.read_bytes())
    if result.fatal:
        hint = permission_hint(exit, result.fatal)
        raise IsomodError(f"--{job.kind} {job.spec}: {result.fatal}{hint}")
    return result


def encoded(job: Job) -> bytes:
    # Not msgspec's own JSON, which refuses the surrogates of an undecodable file name.
    return json.dumps(msgspec.structs.asdict(job)).encode()


def decoded(content: bytes) -> Job:
    return Job(**json.loads(content))
