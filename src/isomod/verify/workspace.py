"""The project as one confined run sees it, with the runtime beside it."""

import json
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.scratch import remove_tree
from isomod.verify.confinement.choice import Confinement, Mechanism, layers_of, log_of
from isomod.verify.confinement.mirror import VIEW, WRITTEN
from isomod.verify.copying import ProjectCopy
from isomod.verify.process import Exit, Limits
from isomod.verify.reads import Reads

RUNTIME_PACKAGE = "isomod_runtime"

# Contents that take the place of those on disk. None hides a file.
Files = Mapping[Path, bytes | None]


class Workspace:
    """Every run uses the same paths, so that a printed path is no difference.

    The run starts in `start`, which need not lie in the project. `reads` gains what it reads.
    """

    def __init__(
        self, confinement: Confinement, start: Path, scratch: Path, reads: Reads | None = None
    ) -> None:
        self.root = confinement.root
        self._confinement, self._start, self._reads = confinement, start, reads
        self._began = 0.0
        self._folder = scratch / "run"
        self.support = self._folder / "support"
        self.commands = self._folder / "bin"
        self.output = self._folder / "output"
        # The one thing that a run leaves for the next.
        self._compiled = self._folder / "compiled"
        self.log = log_of(self._folder)
        self._staged: dict[Path, Path | None] = {}
        self._copy: ProjectCopy | None = None
        if not confinement.keeps_paths:
            trees = [self.root] if start.is_relative_to(self.root) else [self.root, start]
            may_link = confinement.mechanism is not Mechanism.NONE
            self._copy = ProjectCopy(trees, self._folder / "project", may_link=may_link)

    @property
    def leaves_no_trace(self) -> bool:
        return not self._confinement.has_network and not self._confinement.granted

    def seen_at(self, path: Path) -> Path:
        """Where the run finds a path of the project."""
        return self._copy.copy_of(path) if self._copy else path

    def prepare(self, files: Files) -> None:
        for granted in self._confinement.granted:
            if granted.is_relative_to(self.root) and any(p.is_relative_to(granted) for p in files):
                raise IsomodError(
                    f"--allow-write {granted}: it holds code that is being verified. "
                    "Name only the folder that the run must write to"
                )
        try:
            self._clear()
            if self._copy:
                self._fill(self._copy, files)
            else:
                self._stage(files)
        except OSError as error:
            raise IsomodError(f"cannot prepare the project for a run: {error}") from error

    def add_runtime(self, config: Mapping[str, object]) -> None:
        runtime = self.support / RUNTIME_PACKAGE
        # With the files' times, without which their bytecode would be compiled again in each run.
        shutil.copytree(Path(__file__).with_name("runtime"), runtime)
        places = {"root": str(self.seen_at(self.root)), "output": str(self.output)}
        places["compiled"] = str(self._compiled)
        (runtime / "config.json").write_text(json.dumps({**config, **places}), encoding="utf-8")

    def add_commands(self, python: Path) -> None:
        """Makes a bare `python` or `pytest` mean the verifying interpreter's.

        It finds the runtime even where the command sets a `PYTHONPATH` of its own.
        """
        self.commands.mkdir()
        support = shlex.quote(str(self.support))
        with_runtime = (
            f'case ":$PYTHONPATH:" in *:{support}:*) ;; '
            f'*) export PYTHONPATH={support}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac'
        )
        for name, arguments in {"python": "", "python3": "", "pytest": "-m pytest"}.items():
            script = self.commands / name
            call = f'exec {shlex.quote(str(python))} {arguments} "$@"'
            script.write_text(f"#!/bin/sh\n{with_runtime}\n{call}\n")
            script.chmod(0o755)

    def add_stubs(self, packages: Sequence[str]) -> None:
        for package in packages:
            (self.support / package).mkdir(exist_ok=True)
            (self.support / package / "__init__.py").write_text(
                f"__import__('{RUNTIME_PACKAGE}.stubs').stubs.install(__name__)\n"
            )

    def run(self, command: str, environment: Mapping[str, str], limits: Limits) -> Exit:
        if self._copy:
            # An absolute path into the project would run the original on both sides.
            root = rf"(?<![\w/.-]){re.escape(str(self.root))}(?![\w.-])"
            command = re.sub(root, lambda _: shlex.quote(str(self.seen_at(self.root))), command)
        start, listed = self.seen_at(self._start), self._folder.with_suffix(".reads")
        if self._reads and self._confinement.has_network:
            self._reads.give_up()
        reads = self._reads if self._reads and self._reads.stamps is not None else None
        listed.write_bytes(b"")
        self._began = time.time()
        exit = self._confinement.run(
            command,
            start,
            environment,
            self._folder,
            limits,
            self._staged,
            listed if reads else None,
        )
        if reads:
            reads.add(listed.read_bytes(), self._began)
        return exit

    def written(self) -> Iterator[tuple[str, Path]]:
        """The files that the last run wrote: a name that is the same in each run, and the place."""
        layers = layers_of(self._folder)
        tops = [self._folder / "project", self._folder / "tmp"]
        tops = tops if self._copy else [layers / WRITTEN, layers / VIEW]
        # The run could have put a link to the user's files in the place of its own folder.
        for top in [*(top for top in tops if not top.is_symlink()), *self._confinement.granted]:
            found = [top] if top.is_file() else top.rglob("*")
            for path in (path for path in found if not path.is_symlink() and os.path.isfile(path)):  # noqa: PTH113
                name = Path("/", path.relative_to(top)) if top.parent == layers else path
                name = name.relative_to(top) if top.parent == self._folder else name
                if name not in self._staged and path.stat().st_mtime >= self._began:
                    yield str(name), path

    def _clear(self) -> None:
        aside = self._folder.with_name("compiled")
        if is_kept := self._compiled.is_dir() and not self._compiled.is_symlink():
            self._compiled.rename(aside)
        remove_tree(self._folder)
        self.output.mkdir(parents=True)
        if is_kept:
            aside.rename(self._compiled)

    def _fill(self, copy: ProjectCopy, files: Files) -> None:
        copy.fill([*files, self._start])
        for path, content in files.items():
            copy.write(path, content)
        for path in self._confinement.granted:
            copy.open_to(path)

    def _stage(self, files: Files) -> None:
        self._staged = dict.fromkeys(files)
        (folder := self._folder / "staged").mkdir()
        for number, (path, content) in enumerate(files.items()):
            if content is not None:
                self._staged[path] = replacement = folder / str(number)
                replacement.write_bytes(content)
                if path.exists():
                    shutil.copymode(path, replacement)
