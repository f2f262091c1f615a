"""Carries the facts of a run over to the text that a round of rewrites has made."""

from collections.abc import Iterator, Sequence

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.records import Facts, Line, NodeKey, with_lines
from isomod.project.revision import Revision
from isomod.rewrite import Edit, Span

NodeFacts = tuple[tuple[NodeKey, Facts], ...]


def moved_facts(facts: NodeFacts, before: Codebase, revision: Revision) -> NodeFacts:
    """Those of a node that was edited are dropped."""

    def moved(line: Line) -> Line:
        if line.path not in revision.sources:
            return line
        start = before.source(line.path).code_start(line.number)
        offset = revision.forward(Span(line.path, start, start + 1)).end - 1
        return Line(line.path, revision.sources[line.path].position(offset)[0])

    for edits in revision.rounds:
        facts = tuple(
            (new, found) for key, found in facts for new in _moved(key, edits.get(key.path, ()))
        )
    return with_lines(facts, moved)


def _moved(key: NodeKey, edits: Sequence[Edit]) -> Iterator[NodeKey]:
    shift = 0
    for edit in edits:
        if edit.span.end <= key.start:
            shift += len(edit.text) - (edit.span.end - edit.span.start)
        elif edit.span.start < max(key.end, key.start + 1):
            return
    yield NodeKey(key.path, key.kind, key.start + shift, key.end + shift)
