"""Picks the strongest confinement that this system really enforces, and runs commands in it."""

import functools
import os
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.credentials import variables_without_credentials
from isomod.project.scratch import CHILD_MARK, remove_tree, scratch_folder
from isomod.project.settings import Settings
from isomod.verify.confinement.plan import FAILED, FAILURE_PREFIX, Plan
from isomod.verify.process import Exit, Limits, run_limited

_PROBE_LIMITS = Limits(seconds=60)


class Mechanism(StrEnum):
    """Each value but the last names the module that launches a run."""

    OVERLAY = "overlay"
    LANDLOCK = "landlock"
    SEATBELT = "seatbelt"
    NONE = "none"


class CannotConfine(IsomodError):
    pass


@dataclass(frozen=True)
class Confinement:
    """`granted` are the paths that the user has opened to lasting writes."""

    mechanism: Mechanism
    root: Path
    has_network: bool = False
    granted: tuple[Path, ...] = ()

    @classmethod
    def for_project(cls, root: Path, settings: Settings) -> "Confinement":
        if settings.unconfined:
            return cls(Mechanism.NONE, root, has_network=True)
        granted = tuple(Path(name).expanduser().resolve() for name in settings.allow_write)
        for path in granted:
            if not path.exists():
                raise IsomodError(f"--allow-write {path}: there is no such file or folder")
        return cls(_enforced_mechanism(root), root, settings.allow_network, granted)

    @property
    def keeps_paths(self) -> bool:
        """Whether a run sees the project at its real path. Otherwise it needs a copy."""
        return self.mechanism is Mechanism.OVERLAY

    def run(
        self,
        command: str,
        folder: Path,
        environment: Mapping[str, str],
        scratch: Path,
        limits: Limits,
        staged: Mapping[Path, Path | None] = {},
        reads: Path | None = None,
    ) -> Exit:
        """The run may write in `scratch`. Its output and an overlay's layers go beside that.

        Where the system can tell, the file `reads` gains a list of what the run read.
        """
        log, layers = log_of(scratch), layers_of(scratch)
        remove_tree(layers)
        layers.mkdir()
        environment = {**environment, CHILD_MARK: str(scratch)}
        if not self.keeps_paths:
            (scratch / "tmp").mkdir(exist_ok=True)
            # uv would stop at its cache, or point the real environment at the copy.
            environment |= {"TMPDIR": str(scratch / "tmp"), "UV_NO_CACHE": "1", "UV_NO_SYNC": "1"}
        if self.mechanism is Mechanism.NONE:
            return run_limited(command, folder, environment, log, limits)
        plan = Plan(
            command=command,
            folder=str(folder),
            environment=environment,
            own=[str(scratch)],
            granted=list(map(str, self.granted)),
            has_network=self.has_network,
            reads=str(reads) if reads else None,
            root=str(self.root),
            layers=str(layers),
            staged={str(path): str(new) if new else None for path, new in staged.items()},
        )
        launcher = shlex.join([sys.executable, "-BPm", f"{__package__}.{self.mechanism}"])
        own_variables = variables_without_credentials(())
        done = run_limited(
            f"exec {launcher}", Path.cwd(), own_variables, log, limits, stdin=plan.encoded()
        )
        if done.status == FAILED and done.output.startswith(FAILURE_PREFIX):
            raise CannotConfine(done.output.removeprefix("isomod ").strip())
        return replace(done, was_confined=True, lacked_network=not self.has_network)

    def output_of(
        self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str], seconds: float
    ) -> Exit:
        """For a command that leaves nothing but what it prints."""
        with scratch_folder() as scratch:
            (scratch / "run").mkdir()
            line = f"exec {shlex.join(arguments)}"
            return self.run(line, folder, environment, scratch / "run", Limits(seconds))


def log_of(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}.log")


def layers_of(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}.layers")


@functools.cache
def _enforced_mechanism(root: Path) -> Mechanism:
    is_mac = sys.platform == "darwin"
    problems = []
    for mechanism in [Mechanism.SEATBELT] if is_mac else [Mechanism.OVERLAY, Mechanism.LANDLOCK]:
        if (problem := _problem_with(Confinement(mechanism, root))) is None:
            return mechanism
        problems.append(f"{mechanism}: {problem}")
    raise CannotConfine(
        f"this system cannot confine a run ({'; '.join(problems)}), so none of the project's code "
        "was started. --unconfined runs it anyway, with all your rights"
    )


def _problem_with(confinement: Confinement) -> str | None:
    """Tries it out: a write to the scratch folder must last, and one beside it must not."""
    with tempfile.TemporaryDirectory(prefix="isomod-") as name:
        folder = Path(name).resolve()
        inside, outside = folder / "run", folder / "outside"
        inside.mkdir()
        line = f"echo > {shlex.quote(str(outside))}; echo > {shlex.quote(str(inside / 'kept'))}"
        try:
            done = confinement.run(line, folder, {"PATH": os.defpath}, inside, _PROBE_LIMITS)
        except CannotConfine as error:
            return str(error).partition(": ")[2]
        finally:
            remove_tree(layers_of(inside))
        if outside.exists():
            return "a write got through"
        return None if (inside / "kept").exists() else done.output.strip()[-200:]
