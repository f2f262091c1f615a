"""A project's modules, parsed when first asked for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, cast

from isomod.analysis.model.module import Module
from isomod.analysis.observed.records import Faults, Observation
from isomod.project.discovery import PYTHON_SUFFIXES, source_files
from isomod.project.environment import Version
from isomod.project.footprint import Footprint
from isomod.project.revision import Revision
from isomod.project.settings import Settings
from isomod.project.source import NOTEBOOK_SUFFIX, Source, UnreadableSource, is_notebook

FactT = TypeVar("FactT")
Arguments = TypeVarTuple("Arguments")


class Codebase:
    """`checked` are the files under review. `overlay` holds edits that are not on disk yet.

    With `part`, a question about the whole project is asked of those files alone.
    """

    def __init__(
        self,
        root: Path,
        checked: Sequence[Path] = (),
        settings: Settings | None = None,
        overlay: Mapping[Path, Source] | None = None,
        part: Sequence[Path] | None = None,
    ) -> None:
        self.part = part
        self.settings = settings or Settings()
        self.root = root
        self.checked = checked
        self.overlay = dict(overlay or {})
        self.observations: Sequence[Observation] = ()
        self.facts: dict[tuple[object, ...], Any] = {}
        self.sources_read: dict[Path, Source] = {}
        self.footprint = Footprint()
        self.faults = Faults()
        # The edits of `fix` that have led from the files as they were read to `overlay`.
        self.history = Revision()
        self._modules: dict[Path, Module | UnreadableSource] = {}
        self._matching: dict[str, list[Path]] = {}
        self._naming: dict[tuple[str, str], list[Path]] = {}
        self._imports: dict[tuple[Path, str], Path | None] = {}

    def revised(self, sources: Mapping[Path, Source]) -> "Codebase":
        """The same project with edits. Files keep the text that they had when first read."""
        revised = Codebase(self.root, self.checked, self.settings, {**self.overlay, **sources})
        revised.sources_read, revised.history = self.sources_read, self.history
        # A failure's place is one in the text that ran.
        revised.faults = Faults(self.faults.asked, self.faults.missing) if sources else self.faults
        return revised

    def observed(self, observations: Sequence[Observation]) -> "Codebase":
        """The same text, with what runs have shown of it. Nothing is remembered from before."""
        observed = self.revised({})
        observed.observations = observations
        return observed

    def with_faults(self, faults: Faults) -> "Codebase":
        """As `observed`, for what the target interpreter lacks and what fails there."""
        found = self.observed(self.observations)
        found.faults = faults
        return found

    @property
    def wants_lesser_findings(self) -> bool:
        """Whether a match that is not `is_default` may be shown, and so is worth looking for."""
        return bool(self.observations) or self.settings.select is not None

    @cached_property
    def target_jax(self) -> Version:
        """The JAX that rewritten code must work on."""
        return self.footprint.target_jax(self.root, self.settings)

    def exists(self, path: Path) -> bool:
        return path in self.overlay or path in self.sources_read or self.footprint.is_file(path)

    def source(self, path: Path) -> Source:
        if path in self.overlay:
            return self.overlay[path]
        if path not in self.sources_read:
            self.sources_read[path] = Source.decode(path, self.footprint.read(path))
        return self.sources_read[path]

    def source_or_empty(self, path: Path) -> Source:
        return self.source(path) if self.exists(path) else Source(path, "")

    def module(self, path: Path) -> Module:
        if path not in self._modules:
            try:
                self._modules[path] = Module(self.source(path), self)
            except UnreadableSource as error:
                self._modules[path] = error
        found = self._modules[path]
        if isinstance(found, UnreadableSource):
            raise found.with_traceback(None)
        return found

    def readable(self, path: Path) -> Module | None:
        try:
            return self.module(path)
        except UnreadableSource:
            return None

    @cached_property
    def files(self) -> list[Path]:
        """Every Python file and notebook of the project, under review or not."""
        found = self.part or source_files(self.root, self.root, PYTHON_SUFFIXES)
        return sorted({*found, *self.checked, *self.overlay})

    def modules_matching(self, pattern: str) -> Iterator[Module]:
        """Narrows a project-wide question by text, since searching is far cheaper than parsing."""
        return filter(None, map(self.readable, self.files_matching(pattern)))

    def files_matching(self, pattern: str) -> list[Path]:
        """With those that cannot be parsed."""
        if pattern not in self._matching:
            search = re.compile(pattern).search
            self._matching[pattern] = [found.path for found in self._sources if search(found.text)]
        return self._matching[pattern]

    @property
    def unreadable(self) -> list[Path]:
        """The files that some question was about, and that could not answer it."""
        return [path for path, found in self._modules.items() if not isinstance(found, Module)]

    def modules_naming(self, name: str, pattern: str = "") -> Iterator[Module]:
        """Those that hold a name as a whole word, and match the pattern. Needs no search."""
        return filter(None, map(self.readable, self.files_naming(name, pattern)))

    def files_naming(self, name: str, pattern: str = "") -> list[Path]:
        if (name, pattern) not in self._naming:
            found = (s.path for s in self.sources_naming(name) if re.search(pattern, s.text))
            self._naming[name, pattern] = list(found)
        return self._naming[name, pattern]

    def sources_naming(self, name: str) -> list[Source]:
        return self._by_word.get(name, [])

    @cached_property
    def _sources(self) -> list[Source]:
        found = []
        for path in self.files:
            try:
                found.append(self.source(path))
            except UnreadableSource as error:
                self._modules[path] = error
        return found

    @cached_property
    def _by_word(self) -> dict[str, list[Source]]:
        index = defaultdict(list)
        for source in self._sources:
            for word in source.words:
                index[word].append(source)
        return index

    def import_root(self, path: Path) -> Path:
        """The folder that must be on `sys.path` for a file to be imported."""
        folder = path.parent
        if is_notebook(path):
            return folder
        while self.exists(folder / "__init__.py") and folder != folder.parent:
            folder = folder.parent
        return folder

    def dotted_name(self, path: Path) -> str:
        """That of a notebook is the name of the module that verification makes of it."""
        if is_notebook(path):
            return "notebook_" + re.sub(r"\W", "_", path.stem)
        parts = path.relative_to(self.import_root(path)).with_suffix("").parts
        return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)

    def imported_by(self, importer: Module, dotted: str) -> Module | None:
        """The project module that `import dotted` loads. Leading dots make it relative."""
        key = (importer.path if importer.source.notebook else importer.path.parent, dotted)
        if key not in self._imports:
            self._imports[key] = self._locate(importer.path, dotted)
        path = self._imports[key]
        return self.readable(path) if path else None

    def _locate(self, importer: Path, dotted: str) -> Path | None:
        name = dotted.lstrip(".")
        if level := len(dotted) - len(name):
            bases = list(importer.parents)[level - 1 : level]
        else:
            bases = [self.import_root(importer), self.root, self.root / "src"]
        for base in bases:
            stem = base.joinpath(*name.split("."))
            candidates = [stem / "__init__.py", *([stem.with_suffix(".py")] if name else [])]
            if name and is_notebook(importer) and stem != importer.with_suffix(""):
                # `%run` takes a notebook too, and is read as an import.
                named = rf"%run\b.*\b{re.escape(stem.name)}\.ipynb"
                is_run = re.search(named, self.source(importer).text)
                candidates += [stem.with_suffix(NOTEBOOK_SUFFIX)] if is_run else []
            for candidate in candidates:
                if self.exists(candidate):
                    return candidate
        return None


def remembered(compute: Callable[[*Arguments], FactT]) -> Callable[[*Arguments], FactT]:
    """Computes a fact once for each set of arguments, and keeps it as long as its codebase lives.

    The first argument is the codebase, one of its modules, or something that has a `module`.
    """

    @wraps(compute)
    def lookup(*arguments: *Arguments) -> FactT:
        owner: Any = cast("tuple[Any, ...]", arguments)[0]
        if type(owner) is not Codebase:
            owner = (owner if type(owner) is Module else owner.module).codebase
        key = (compute, arguments)
        if (fact := owner.facts.get(key, key)) is key:
            fact = owner.facts[key] = compute(*arguments)
        return cast("FactT", fact)

    return lookup
