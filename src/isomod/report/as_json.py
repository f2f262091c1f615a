"""The JSON report. See docs/output.md."""

import json
from dataclasses import asdict

from isomod.project.patch import display_path
from isomod.report.scorecard import scorecard_json
from isomod.results import Environment, Finding, Fix, Outcome, Report

FORMAT_VERSION = 1


def json_report(report: Report, *, with_scorecard: bool = False) -> str:
    document: dict[str, object] = {
        "version": FORMAT_VERSION,
        "findings": [finding_json(finding) for finding in report.findings],
        "errors": [{"path": display_path(e.path), "message": e.message} for e in report.errors],
        "outcome": [outcome_json(found) for found in report.outcomes],
        "profile": [asdict(found) for found in report.profiles],
        "notices": report.notices,
        "environments": [_environment(found) for found in report.environments],
    }
    if with_scorecard:
        document["scorecard"] = scorecard_json(report.scorecard)
    return json.dumps(document, indent=2)


def finding_json(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "path": display_path(finding.path),
        "cell": finding.cell,
        "line": finding.line,
        "column": finding.column,
        "message": finding.message,
        "severity": finding.severity,
        "trigger": finding.trigger,
        "traced_by": finding.traced_by,
        "advice": finding.advice,
        "cost": finding.cost and asdict(finding.cost),
        "fix": finding.fix and _fix(finding.fix),
        "declined": finding.declined,
    }


def outcome_json(found: Outcome) -> dict[str, object]:
    blockers = [{**asdict(b), "path": b.path and display_path(b.path)} for b in found.blockers]
    return {**asdict(found), "blockers": blockers}


def _environment(found: Environment) -> dict[str, object]:
    pinned_in = found.pinned_in and display_path(found.pinned_in)
    return {**asdict(found), "python": str(found.python), "pinned_in": pinned_in}


def _fix(fix: Fix) -> dict[str, object]:
    return {
        **asdict(fix.verification),
        "applied": fix.applied,
        "held_back": fix.held_back,
        "diff": fix.diff,
        "explanation": fix.explanation,
        "assumptions": fix.assumptions,
        "measure_next": fix.measure_next,
        "payoff": fix.payoff and asdict(fix.payoff),
    }
