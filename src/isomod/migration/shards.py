"""Splits a batch among machines, and merges their reports."""

import re
from collections.abc import Sequence
from pathlib import Path

from isomod.errors import IsomodError
from isomod.migration.records import BatchReport, Shard
from isomod.migration.storage import read_versioned

_MISSING_SHOWN = 20


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise IsomodError(f"a shard is I/N with I from 1 to N, such as 1/4, not `{text}`")
    return Shard(int(match[1]), int(match[2]))


def report_name(shard: Shard | None) -> str:
    return f"report-{shard.index}-of-{shard.count}" if shard else "report"


def merge(paths: Sequence[Path]) -> BatchReport:
    """Takes the shards' JSON reports, or folders that hold them. Each shard must be there once."""
    files = dict.fromkeys(file.resolve() for path in paths for file in _reports_in(path))
    by_index: dict[int, Path] = {}
    reports: list[BatchReport] = []
    splits: dict[tuple[str, int], Path] = {}
    for file in files:
        report = read_versioned(file, BatchReport)
        if report.shard is None:
            raise IsomodError(f"{file} is the report of a whole batch, and not of a shard")
        index, total = report.shard.index, report.shard.count
        splits.setdefault((report.batch, total), file)
        if len(splits) > 1:
            one, other = splits.values()
            raise IsomodError(f"{one} and {other} are of different batches, or split differently")
        if by_index.setdefault(index, file) != file:
            raise IsomodError(f"shard {index}/{total} is in both {by_index[index]} and {file}")
        reports.append(report)
    ((batch, total),) = splits
    if missing := [f"{index}/{total}" for index in range(1, total + 1) if index not in by_index]:
        more = ", ..." if len(missing) > _MISSING_SHOWN else ""
        raise IsomodError(f"no report for shard {', '.join(missing[:_MISSING_SHOWN])}{more}")
    outcomes = [outcome for report in reports for outcome in report.repositories]
    return BatchReport(batch=batch, repositories=sorted(outcomes, key=lambda o: o.position))


def _reports_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(path.rglob("report-*-of-*.json")):
        return found
    raise IsomodError(f"{path} holds no shard's report")
