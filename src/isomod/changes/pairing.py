"""Finds what each part has become, also where it was renamed or moved."""

import ast
import re
from collections.abc import Callable, Collection
from difflib import SequenceMatcher
from pathlib import Path

from isomod.analysis.model.syntax import Def, all_parameters
from isomod.changes.origins import Origin, Place, lookup
from isomod.changes.parts import Key, Kind, Part, is_inert, parts_of
from isomod.changes.usage import users_of
from isomod.changes.versions import Version

_SIMILAR = 0.7


class Pairing:
    """`paths` are the files that differ. `moves` holds the pairs whose place or name does."""

    def __init__(self, old: Version, new: Version, paths: Collection[Path]) -> None:
        self.old, self.new, self.paths = old, new, paths
        self.moves: dict[Part, Part] = {}
        gone, come = self._only_in(old, new), self._only_in(new, old)
        for is_pair in (self._is_forwarded, _has_same_name, self._has_same_code, self._is_similar):
            self._pair(gone, come, is_pair)
        self._sources = {after: before for before, after in self.moves.items()}
        self._old_places = {_place(after): _place(before) for before, after in self.moves.items()}
        for before, after in self.moves.items():
            if not new.exists(before.module.path) and not old.exists(after.module.path):
                self._old_places.setdefault(Place(after.module.path), Place(before.module.path))

    def is_new(self, part: Part) -> bool:
        return part.module.codebase is self.new

    def counterpart(self, part: Part) -> Part | None:
        if self.is_new(part):
            return self._sources.get(part) or parts_in(self.old, part.module.path).get(part.key)
        return self.moves.get(part) or parts_in(self.new, part.module.path).get(part.key)

    def in_old_terms(self, found: Origin) -> Origin:
        return self._old_places.get(found, found) if isinstance(found, Place) else found

    def _only_in(self, version: Version, other: Version) -> list[Part]:
        return [
            part
            for path in self.paths
            for key, part in parts_in(version, path).items()
            if key not in parts_in(other, path) and part.kind is not Kind.IMPORT
        ]

    def _pair(
        self, gone: list[Part], come: list[Part], is_pair: Callable[[Part, Part], bool]
    ) -> None:
        """Takes a pair only where neither has another candidate."""
        pairs = [(a, b) for a in gone for b in come if a.kind is b.kind and is_pair(a, b)]
        for before, after in pairs:
            rivals = [(a, b) for a, b in pairs if a is before or b is after]
            namesakes = [(a, b) for a, b in rivals if a.module.path.name == b.module.path.name]
            if [(before, after)] in (rivals, namesakes):
                self.moves[before] = after
                gone.remove(before)
                come.remove(after)

    def _is_forwarded(self, before: Part, after: Part) -> bool:
        """The old name is now imported from the new place."""
        module = self.new.readable(before.module.path)
        return bool(module and not before.holder and lookup(module, before.name) == _place(after))

    def _has_same_code(self, before: Part, after: Part) -> bool:
        return self._may_be_renamed(before, after) and _words(before) == _words(after)

    def _is_similar(self, before: Part, after: Part) -> bool:
        old, new = before.node, after.node
        return (
            isinstance(old, Def)
            and isinstance(new, Def)
            and [p.arg for p in all_parameters(old)] == [p.arg for p in all_parameters(new)]
            and self._may_be_renamed(before, after)
            and SequenceMatcher(None, _words(before), _words(after), False).ratio() >= _SIMILAR
        )

    def _may_be_renamed(self, before: Part, after: Part) -> bool:
        """Frameworks give meaning to the names of classes, fields and the methods they call."""
        if before.kind not in (Kind.FUNCTION, Kind.VARIABLE) or before.holder != after.holder:
            return False
        if before.word.startswith("__") or after.word.startswith("__"):
            return False
        if not before.holder:
            module = self.new.readable(before.module.path)
            return module is None or before.name not in module.scopes.top.bindings
        is_method = before.kind is Kind.FUNCTION and before.module.path == after.module.path
        return (
            is_method
            and bool(users_of(before))
            and not self.new.code_matching(rf"\bdef {before.word}\b")
        )


def parts_in(version: Version, path: Path) -> dict[Key, Part]:
    module = version.readable(path)
    return parts_of(module) if module else {}


def _place(part: Part) -> Place:
    return Place(part.module.path, part.name)


def _has_same_name(before: Part, after: Part) -> bool:
    if before.kind is Kind.SCRIPT:
        return False
    return (before.name, before.variant) == (after.name, after.variant)


def _words(part: Part) -> list[str]:
    node = part.node
    code = [node.args, *node.body] if isinstance(node, Def) else [part.value or node]
    text = "\n".join(ast.unparse(found) for found in code if not is_inert(found))
    return [word if word != part.word else "" for word in re.findall(r"\w+|\S", text)]
