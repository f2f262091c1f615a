"""`isomod check --write-baseline`."""

import sys
from pathlib import Path

from msgspec import structs

from isomod import api
from isomod.engine.rules import selected_rules
from isomod.project import baseline as baselines
from isomod.project.settings import Settings
from isomod.report.text import count
from isomod.results import Report


def recorded(paths: list[Path], settings: Settings, file: Path, jobs: int) -> Report:
    report = api.check(paths, structs.replace(settings, since=None, baseline=None), jobs=jobs)
    rules = {rule.name for rule in selected_rules(settings)}
    given = [path.resolve() for path in paths]

    def was_checked(path: Path, rule: str) -> bool:
        has_failed = any(path.is_relative_to(error.path) for error in report.errors)
        return rule in rules and any(map(path.is_relative_to, given)) and not has_failed

    baselines.write_baseline(file, report.findings, was_checked)
    print(f"isomod: recorded {count(len(report.findings), 'finding')} in {file}", file=sys.stderr)
    return report
