"""Marks the functions around some rewrites, so that a command's calls of them are varied."""

import ast
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.syntax import walk_executed
from isomod.analysis.model.transforms import transforms
from isomod.analysis.observed.costs import measurements
from isomod.verify.inputs.entries import definition_named, entry_of
from isomod.verify.runs import Run
from isomod.verify.sides import Numbered, Side

# A command that is shorter than this is an example, whose replays are short too.
_LEAST_SECONDS = 3.0
_SHARE_OF_RUN = 0.3


def replay_limits(codebase: Codebase, command: str, original: Run | None) -> dict[str, object]:
    """The original gets a share of the command's own time, and later runs do as much as it did."""
    seconds = next((run.seconds for run in measurements(codebase) if run.command == command), 0.0)
    if seconds < _LEAST_SECONDS:
        return {}
    if original is None:
        return {"replay seconds": _SHARE_OF_RUN * seconds}
    replays = [record for record in original.records if record.is_replay]
    cut = {record.episode for record in replays if "TookTooLong" in (record.error or "")}
    return {"replayed episodes": sorted({record.episode for record in replays} - cut)}


def replay_entries(original: Codebase, side: Side, rewrites: Numbered) -> None:
    """Skips benchmarks, which repeat their work and whose results are times."""
    owners: dict[tuple[Path, str], list[int]] = {}
    for number, rewrite in rewrites.items():
        if not rewrite.changes_durations:
            entry = entry_of(original, rewrite)
            owners.setdefault((entry.module.path, entry.dotted), []).append(number)
    for (path, dotted), numbers in owners.items():
        module = side.codebase.module(path)
        node = definition_named(module, dotted) if dotted and not module.is_test else None
        if not isinstance(node, ast.FunctionDef):
            continue
        # Others tell a generator function by its code, which a wrapper would hide.
        if not any(isinstance(n, ast.Yield | ast.YieldFrom) for n in walk_executed(node.body)):
            # Outside `jit` the arguments have values. Other decorators may need the real function.
            is_outermost = all(found in transforms(module) for found in node.decorator_list)
            side.instrumenter(path).replay_calls(node, dotted, numbers, is_outermost=is_outermost)
