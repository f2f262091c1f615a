"""What the site of a rewrite cost in a whole run, before and after it, compilation included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.charges import repeats_of
from isomod.analysis.observed.questions import runs_of, statement_at
from isomod.analysis.observed.records import Activity, Line, Measurement, with_lines
from isomod.project.revision import Revision
from isomod.rewrite import Rewrite

# Two runs of the same code differ by this much on a shared machine.
NOISE = 1.25
_NOISE_SECONDS = 0.2


@dataclass(frozen=True)
class SiteCost:
    """The seconds are `Measurement.busy_seconds`."""

    seconds: float = 0.0
    compilations: int = 0
    recompilations: int = 0

    def __add__(self, other: "SiteCost") -> "SiteCost":
        return SiteCost(
            self.seconds + other.seconds,
            self.compilations + other.compilations,
            self.recompilations + other.recompilations,
        )


def site_costs(
    codebase: Codebase,
    rewrites: Sequence[Rewrite],
    revision: Revision,
    before: Measurement,
    after: Measurement,
) -> list[tuple[SiteCost, SiteCost]]:
    """`revision` has made all the `rewrites`, and `after` ran on it."""
    after = with_lines(after, _back_through(codebase, revision))
    sites = [_site(codebase, rewrite, (before, after)) for rewrite in rewrites]
    everywhere = set[Line]().union(*sites)
    old, new = (_elsewhere(everywhere, run) for run in (before, after))
    # Dispatch does not wait, so what a site no longer pays for may turn up at a later line.
    moved = SiteCost(new - old if new > old * NOISE + _NOISE_SECONDS else 0.0)
    return [(_cost(site, before), _cost(site, after) + moved) for site in sites]


def working_seconds(run: Measurement) -> float:
    return _elsewhere(set(), run)


def _site(codebase: Codebase, rewrite: Rewrite, runs: Sequence[Measurement]) -> set[Line]:
    """Its own lines, and those that compile it: they pay for a site that is traced."""
    spans = [region.span for region in rewrite.regions]
    spans += [e.span for e in rewrite.edits if not e.support and e.span.start < e.span.end]
    lines = set()
    for span in (span for span in spans if codebase.exists(span.path)):
        source = codebase.source(span.path)
        first, last = (source.position(at)[0] for at in (span.start, max(span.end - 1, span.start)))
        lines |= {Line(span.path, number) for number in range(first, last + 1)}
    entries = [entry for line in lines for entry in _traced_from(codebase, line)]
    for run in runs:
        traced = (s for s in run.samples if not lines.isdisjoint(s.lines[s.untraced :]))
        entries += [sample.lines[: sample.untraced] for sample in traced]
        entries += [found.lines for found in run.compilations if found.function in lines]
    return lines | {entry[-1] for entry in entries if entry}


def _traced_from(codebase: Codebase, line: Line) -> Sequence[tuple[Line, ...]]:
    module = codebase.module(line.path)
    runs = (statement := statement_at(module, line.number)) and runs_of(module, statement)
    return runs.traced_from if runs else ()


def _cost(site: set[Line], run: Measurement) -> SiteCost:
    samples = (s for s in run.samples if s.activity is not Activity.IMPORT)
    compiled = [found for found in run.compilations if not site.isdisjoint(found.lines)]
    return SiteCost(
        run.busy_seconds(*(sample for sample in samples if not site.isdisjoint(sample.lines))),
        sum(found.count for found in compiled),
        sum(repeats_of(found) for found in compiled if found.function),
    )


def _elsewhere(sites: set[Line], run: Measurement) -> float:
    samples = (s for s in run.samples if s.activity is not Activity.IMPORT and s.lines)
    return run.busy_seconds(*(sample for sample in samples if sites.isdisjoint(sample.lines)))


def _back_through(codebase: Codebase, revision: Revision) -> Callable[[Line], Line]:
    @cache
    def back(line: Line) -> Line:
        if line.path not in revision.sources or not codebase.exists(line.path):
            return line
        offset = revision.backward(line.path, revision.sources[line.path].code_start(line.number))
        return Line(line.path, codebase.source(line.path).position(offset)[0])

    return back
