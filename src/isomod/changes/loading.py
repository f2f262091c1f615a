"""What must hold of a file whose imports, names or order of definitions changed."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.model.module import Module
from isomod.changes.differences import Change
from isomod.changes.fingerprints import Fingerprints
from isomod.changes.origins import lookup, package_of
from isomod.changes.pairing import Pairing, parts_in
from isomod.changes.parts import MAIN_BLOCK, TOP_LEVEL, Kind, Part


@dataclass(frozen=True)
class Loading:
    """These top-level `statements` of the new file must run. `obstacle` says why that won't do."""

    path: Path
    module: Module | None
    statements: tuple[ast.stmt, ...]
    obstacle: str | None


def loadings(pairing: Pairing, prints: Fingerprints, changes: list[Change]) -> Iterator[Loading]:
    for path in sorted({*pairing.paths, *(c.part.module.path for c in changes)}):
        own = [change for change in changes if change.part.module.path == path]
        # A changed function or variable has been defined by the time that it is observed.
        parts = [
            c.new
            for c in own
            if c.new and (c.old is None or c.is_same or c.new.kind is Kind.IMPORT)
            if c.new.kind is not Kind.SCRIPT
        ]
        parts += _if_reordered(pairing, path)
        reasons = (_obstacle(pairing, prints, c) for c in own if c.part.kind is Kind.IMPORT)
        obstacle = next(filter(None, reasons), None)
        tops = {p.module.top_statement(node) for p in parts for node in p.statements}
        if tops or obstacle:
            statements = tuple(sorted(tops, key=lambda node: node.lineno))
            yield Loading(path, pairing.new.readable(path), statements, obstacle)


def _if_reordered(pairing: Pairing, path: Path) -> list[Part]:
    """A definition may have moved below its first use."""
    old, new = parts_in(pairing.old, path), parts_in(pairing.new, path)
    shared = [key for key in old if key in new and old[key].kind is not Kind.IMPORT]
    before = sorted(shared, key=lambda key: old[key].node.lineno)
    after = sorted(shared, key=lambda key: new[key].node.lineno)
    return [] if before == after else [part for part in new.values() if part.name != MAIN_BLOCK]


def _obstacle(pairing: Pairing, prints: Fingerprints, change: Change) -> str | None:
    """Where an import is used, its users are compared. This is about what else it does."""
    part = change.part
    assert part.alias is not None
    module, name = part.module, part.name
    other = (pairing.old if pairing.is_new(part) else pairing.new).readable(module.path)
    if change.old and change.new:
        is_displaced = not change.is_same and prints.of_part(change.old) == prints.of_part(part)
        return f"the import of `{name}` moved across top-level code" if is_displaced else None
    if change.old and other and (module.path.name == "__init__.py" or name == "*"):
        is_kept = name in other.scopes.top.bindings
        if not is_kept or lookup(module, name) != pairing.in_old_terms(lookup(other, name)):
            if not any(moved.name == name for moved in pairing.moves):
                return f"it no longer exports the same `{name}`"
    for loaded in _loaded(module) - _loaded(other) if other else ():
        if (loaded, TOP_LEVEL, "") in parts_in(pairing.new, loaded):
            return f"an import of {loaded.name} came or went, and that runs top-level code"
    is_future = package_of(module, part.alias) == "__future__"
    if other and not is_future and "noqa" in module.source.line(part.node.lineno):
        if module.path.name != "__init__.py" and name not in other.scopes.top.bindings:
            return f"`{name}` seems to be imported for its effect, which is not compared"
    return None


def _loaded(module: Module) -> set[Path]:
    found = set()
    for alias in module.nodes(ast.alias):
        package = package_of(module, alias)
        for dotted in (package, f"{package.removesuffix('.')}.{alias.name}"):
            if imported := module.codebase.imported_by(module, dotted):
                found.add(imported.path)
    return found
