"""The instrumented files of one side of a comparison."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.effects.state import state_reads
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.dataflow import live_after, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Comprehension, blocks_of, is_docstring, walk_tree
from isomod.project.revision import Revision
from isomod.rewrite import Rewrite, Span, Statements
from isomod.verify.instrument import Instrumenter, Unobservable, overlaps, statements_in

_NodeT = TypeVar("_NodeT", bound=ast.stmt | ast.expr)
Numbered = Mapping[int, Rewrite]


def region_key(number: int, position: int = 0) -> str:
    return f"{number}/{position}"


def loop_fact(number: int, position: int) -> str:
    return f"{number}/loop {position}"


@dataclass
class Side:
    """`changed` maps, for each rewrite, the fact that a changed line ran to that line's text.

    `sites` are the files of the observed code, alike on both sides so that imports resolve alike.
    `other_files` differ from those on disk, and None hides one. A run that may be stopped early is
    stopped once each region in `awaited` has enough records.
    """

    codebase: Codebase
    revision: Revision
    is_after: bool = False
    sites: list[Path] = field(default_factory=list)
    awaited: list[str] = field(default_factory=list)
    instrumenters: dict[Path, Instrumenter] = field(default_factory=dict)
    regions: dict[str, dict[str, Any]] = field(default_factory=dict)
    changed: dict[int, dict[str, str]] = field(default_factory=dict)
    other_files: Mapping[Path, bytes | None] = field(default_factory=dict)

    def instrumenter(self, path: Path) -> Instrumenter:
        if path not in self.instrumenters:
            self.instrumenters[path] = Instrumenter(self.codebase.module(path))
        return self.instrumenters[path]

    def node_at(self, old: Span, kind: type[_NodeT]) -> _NodeT:
        """The outermost node of a kind in what a span of the original has become."""
        module, span = self.codebase.module(old.path), self.revision.forward(old)
        for node in module.nodes_at(span):
            if isinstance(node, kind) and span.holds(module.span(node)):
                return node
        raise Unobservable("the changed code cannot be found")


def instrumented_side(
    original: Codebase, rewrites: Numbered, revision: Revision, *, is_after: bool
) -> Side:
    rewritten = original.revised(revision.sources)
    side = Side(rewritten, revision, True) if is_after else Side(original, Revision())
    other = original if is_after else rewritten
    for number, rewrite in rewrites.items():
        side.sites += [region.span.path for region in rewrite.regions]
        side.awaited.append(region_key(number))
        for position, region in enumerate(rewrite.regions):
            key, span = region_key(number, position), side.revision.forward(region.span)
            if isinstance(region, Statements):
                side.instrumenter(span.path).observe_statements(key, span)
                plan = _variables(original.module(span.path), region.span)
                frozen = () if is_after else region.frozen
                side.regions[key] = {**plan, "frozen": frozen, "loop": loop_fact(number, 0)}
            else:
                side.instrumenter(span.path).observe_calls(key, span)
                side.regions[key] = {"layouts": region.layouts, "is_native": is_after}
        for position, span in enumerate(() if is_after else rewrite.loops):
            side.instrumenter(span.path).count_passes(loop_fact(number, position), span)
        side.changed[number] = {}
        for edit in rewrite.edits:
            if not edit.support and side.codebase.exists(edit.span.path):
                _mark_changes(side, other, number, edit.span)
    return side


def _variables(module: Module, span: Span) -> dict[str, list[str]]:
    """The variables to record. They come from the original, so that both sides use the same."""
    statements = statements_in(module, span)
    # What an earlier pass of an outer loop left in a variable is no input if it is overwritten.
    reads = live_before(module, statements)
    reads |= {
        read.node.id
        for read in state_reads(reach_of(module, statements))
        if isinstance(read.node, ast.Name) and read.module.owner(read.node) is module.scopes.top
    }
    writes = written_names(module, statements) & live_after(module, statements[-1])
    return {"reads": sorted(reads), "writes": sorted(writes)}


def _mark_changes(side: Side, other: Codebase, number: int, edited: Span) -> None:
    """Marks the statements at an edit that the other side does not have word for word."""
    module, span = side.codebase.module(edited.path), side.revision.forward(edited)
    unchanged = _headers(other.module(edited.path)) if other.exists(edited.path) else set()
    touched = Span(span.path, span.start - (span.start == span.end), span.end)
    for node in module.nodes_at(touched):
        if isinstance(node, ast.stmt):
            is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
            is_changed = overlaps(module.span(node), touched) and _header(node) not in unchanged
            if is_future or is_docstring(node) or not is_changed:
                continue
        elif not isinstance(node, ast.expr) or not _may_be_skipped(module, node, span):
            continue
        kind = type(node).__name__
        fact = f"{number}/{kind} at {module.path.name}:{node.lineno}:{node.col_offset}"
        side.changed[number][fact] = module.source.line(node.lineno).strip()
        side.instrumenter(module.path).mark(fact, node)


def _may_be_skipped(module: Module, node: ast.expr, edit: Span) -> bool:
    """Whether this is a part of a line that holds the edit, and need not run when its line does."""
    parent = module.parent(node)
    if not isinstance(parent, ast.Lambda | ast.IfExp | ast.BoolOp | Comprehension):
        return False
    return module.span(node).start <= edit.start and edit.end <= module.span(node).end


@remembered
def _headers(module: Module) -> set[str]:
    return {_header(node) for node in walk_tree(module.tree) if isinstance(node, ast.stmt)}


def _header(statement: ast.stmt) -> str:
    """A statement without the statements under it."""
    nested = [
        *blocks_of(statement),
        getattr(statement, "handlers", None),
        getattr(statement, "cases", None),
    ]
    parts = (
        value for _, value in ast.iter_fields(statement) if not any(value is n for n in nested)
    )
    flat = (item for part in parts for item in (part if isinstance(part, list) else [part]))
    dumped = (ast.dump(item) if isinstance(item, ast.AST) else repr(item) for item in flat)
    return f"{type(statement).__name__}({', '.join(dumped)})"
