"""The JSON report. See docs/output.md."""

import json
from dataclasses import asdict

from isomod.project.patch import display_path
from isomod.results import Finding, Fix, Report

FORMAT_VERSION = 1


def json_report(report: Report) -> str:
    document = {
        "version": FORMAT_VERSION,
        "findings": [_finding(finding) for finding in report.findings],
        "errors": [{"path": display_path(e.path), "message": e.message} for e in report.errors],
        "notices": report.notices,
    }
    return json.dumps(document, indent=2)


def _finding(finding: Finding) -> dict[str, object]:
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
        "fix": finding.fix and _fix(finding.fix),
        "declined": finding.declined,
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        **asdict(fix.verification),
        "applied": fix.applied,
        "held_back": fix.held_back,
        "diff": fix.diff,
        "explanation": fix.explanation,
        "assumptions": fix.assumptions,
        "measure_next": fix.measure_next,
    }
