"""A project as it is on one side of a change."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.project.source import Source, UnreadableSource

# None stands for a file that this side does not have.
Texts = Mapping[Path, Source | None]


class Version(Codebase):
    """`base`, with `texts` in the place of its files. The files of `inputs` are not compared."""

    def __init__(self, base: Codebase, texts: Texts, inputs: Collection[Path] = ()) -> None:
        sources = {**base.overlay, **texts}
        overlay = {path: source for path, source in sources.items() if source is not None}
        super().__init__(base.root, base.checked, base.settings, overlay)
        self.sources_read = base.sources_read
        self.absent = frozenset(path for path, source in texts.items() if source is None)
        self._inputs = inputs

    def exists(self, path: Path) -> bool:
        return path not in self.absent and super().exists(path)

    def source(self, path: Path) -> Source:
        if path in self.absent:
            raise UnreadableSource("no such file")
        return super().source(path)

    @cached_property
    def files(self) -> list[Path]:
        return [path for path in super().files if path not in self.absent]

    def code_matching(self, pattern: str) -> list[Module]:
        return [
            module for module in self.modules_matching(pattern) if module.path not in self._inputs
        ]


def is_test_code(module: Module) -> bool:
    folders = module.path.relative_to(module.codebase.root).parts[:-1]
    if module.path.stem == "conftest" or not {"test", "tests"}.isdisjoint(folders):
        return True
    return module.is_test and "def test" in module.source.text
