"""The parts in which two versions differ."""

import ast
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from isomod.analysis.model.syntax import walk_all
from isomod.changes.fingerprints import Fingerprints, fields_of
from isomod.changes.origins import lookup
from isomod.changes.pairing import Pairing, parts_in
from isomod.changes.parts import TOP_LEVEL, Key, Kind, Part
from isomod.changes.versions import Version


@dataclass(frozen=True)
class Change:
    """`is_same` where only the name, the place or the annotations differ."""

    old: Part | None
    new: Part | None
    is_same: bool = False

    @property
    def part(self) -> Part:
        part = self.new or self.old
        assert part is not None
        return part

    @property
    def sides(self) -> list[Part]:
        return [part for part in (self.old, self.new) if part]

    @property
    def key(self) -> Key:
        return self.sides[0].key

    @property
    def is_moved(self) -> bool:
        return self.key != self.part.key


def find_changes(pairing: Pairing, prints: Fingerprints) -> list[Change]:
    changes = []
    for path in sorted({*pairing.paths, *_affected(pairing)}):
        reordered = _reordered(pairing, prints, path)
        for old in parts_in(pairing.old, path).values():
            new = pairing.counterpart(old)
            if new is None:
                changes.append(Change(old, None))
            elif old.key in reordered or not _means_the_same(prints, old, new):
                changes.append(Change(old, new))
            elif old.key != new.key or _spelling(old) != _spelling(new):
                changes.append(Change(old, new, is_same=True))
        for new in parts_in(pairing.new, path).values():
            changes += [] if pairing.counterpart(new) else [Change(None, new)]
    return changes


def _means_the_same(prints: Fingerprints, old: Part, new: Part) -> bool:
    if old.kind is not new.kind or prints.of_part(old) != prints.of_part(new):
        return False
    if old.kind is Kind.CLASS:
        before, after = fields_of(old), fields_of(new)
        added = after[len(before) :]
        return after[: len(before)] == before and all(is_optional for _, is_optional, _ in added)
    return True


def _spelling(part: Part) -> list[str]:
    """Its names and annotations, as they are written."""
    found = []
    for node in walk_all(part.code):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        found += [ast.dump(annotation)] if annotation else []
        found += [node.id] if isinstance(node, ast.Name) else []
        found += [node.attr] if isinstance(node, ast.Attribute) else []
    return found


def _affected(pairing: Pairing) -> Iterator[Path]:
    """Other files, which use a name that now leads somewhere else."""
    names = set()
    for path in pairing.paths:
        old, new = pairing.old.readable(path), pairing.new.readable(path)
        stem = path.parent.name if path.stem == "__init__" else path.stem
        if old and new:
            for name in {*old.scopes.top.bindings, *new.scopes.top.bindings}:
                if (name in old.scopes.top.bindings) != (name in new.scopes.top.bindings):
                    names.add((stem, name))
                elif lookup(old, name) != pairing.in_old_terms(lookup(new, name)):
                    # Its users may know it only through a package that exports it.
                    names.add((name, name))
        else:
            # A new file may hide a library of the same name.
            names.add((stem, "import"))
    for stem, name in names:
        for module in pairing.new.code_matching(rf"\b{re.escape(stem)}\b"):
            if re.search(rf"\b{re.escape(name)}\b", module.source.text):
                yield module.path


def _reordered(pairing: Pairing, prints: Fingerprints, path: Path) -> set[Key]:
    """Top-level statements that call something do not commute with each other, or with imports."""
    old, new = (_steps(version, prints, path) for version in (pairing.old, pairing.new))
    shared = {token for token, _ in old} & {token for token, _ in new}
    old, new = ([step for step in steps if step[0] in shared] for steps in (old, new))
    found = set()
    for kind in (Kind.VARIABLE, Kind.IMPORT):
        before, after = (
            [s for s in side if s[1].kind in (kind, Kind.SCRIPT)] for side in (old, new)
        )
        was, now = _scripts_above(before), _scripts_above(after)
        found |= {part.key for token, part in before if was[token] != now[token]}
        if kind is Kind.VARIABLE:
            tokens = [[token for token, _ in side] for side in (before, after)]
            for tag, i, j, _, _ in SequenceMatcher(None, tokens[0], tokens[1], False).get_opcodes():
                found |= {part.key for _, part in before[i:j] if tag != "equal"}
    return found - {(path, TOP_LEVEL, "")}


def _scripts_above(steps: list[tuple[Hashable, Part]]) -> dict[Hashable, int]:
    counts, count = {}, 0
    for token, part in steps:
        counts[token] = count
        count += part.kind is Kind.SCRIPT
    return counts


def _steps(version: Version, prints: Fingerprints, path: Path) -> list[tuple[Hashable, Part]]:
    steps: list[tuple[int, Hashable, Part]] = []
    for part in parts_in(version, path).values():
        if part.name == TOP_LEVEL:
            steps += [(s.lineno, prints.of(part.module, s), part) for s in part.statements]
        elif part.kind is Kind.IMPORT or (part.kind is Kind.VARIABLE and _reads_state(part)):
            steps.append((part.node.lineno, part.key, part))
    return [(token, part) for _, token, part in sorted(steps, key=lambda step: step[0])]


def _reads_state(part: Part) -> bool:
    nodes = ast.walk(part.value) if part.value and not part.holder else ()
    return any(isinstance(node, ast.Call | ast.Name) for node in nodes)
