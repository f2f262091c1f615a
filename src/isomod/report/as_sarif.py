"""The report in SARIF 2.1.0. Places and fixes refer to the files as they were read."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from isomod.report.as_json import outcome_json
from isomod.report.details import outcome_words, verdict_words
from isomod.report.hosted import full_message, source_root
from isomod.report.scorecard import scorecard_json
from isomod.report.text import clipped, count, printable
from isomod.results import Finding, Fix, Replacement, Report, Severity

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "SRCROOT"
# GitHub rejects a run with more results, and a rule with a longer description.
MOST_RESULTS = 25_000
_LONGEST_DESCRIPTION = 1024
_LIKE_A_LINK = re.compile(r"\[([^\[\]]*)\](?=\()")

_Object = dict[str, object]


class Described(Protocol):
    """What is said of a rule."""

    @property
    def name(self) -> str: ...
    @property
    def category(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def documentation(self) -> str: ...
    @property
    def severity(self) -> Severity: ...


def sarif_report(
    report: Report, rules: Sequence[Described], *, with_scorecard: bool = False
) -> str:
    # Imported here, since it is slow to load.
    from importlib.metadata import version

    root = source_root()
    findings = report.findings[:MOST_RESULTS]
    reported = {finding.rule for finding in findings}
    driver = {
        "name": "isomod",
        "version": version("isomod"),
        "rules": [_rule(rule) for rule in rules if rule.name in reported],
    }
    run: _Object = {
        "tool": {"driver": driver},
        "invocations": [_invocation(report, root)],
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(finding, root) for finding in findings],
    }
    if with_scorecard:
        run["properties"] = {"scorecard": scorecard_json(report.scorecard)}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: Described) -> _Object:
    reason = " ".join(rule.documentation.partition("\n\n")[0].split()) or rule.summary
    page = f"{rule.summary}\n\n{rule.documentation}"
    return {
        "id": rule.name,
        "shortDescription": {"text": clipped(rule.summary, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": clipped(reason, _LONGEST_DESCRIPTION)},
        "help": {"text": page, "markdown": page},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": [rule.category]},
    }


def _invocation(report: Report, root: Path) -> _Object:
    notices = list(report.notices)
    if (dropped := len(report.findings) - MOST_RESULTS) > 0:
        notices.append(f"left out the {dropped} least severe findings, to keep to GitHub's limit")
    notifications: list[_Object] = [
        {
            "level": "error",
            "message": _message(error.message),
            "locations": [{"physicalLocation": {"artifactLocation": _file(error.path, root)}}],
        }
        for error in report.errors
    ]
    notifications += [{"level": "note", "message": _message(notice)} for notice in notices]
    notifications += [
        {"level": "note" if found.passed else "error", "message": _message(outcome_words(found))}
        for found in report.outcomes
    ]
    return {
        # GitHub refuses the whole file otherwise, and the other files' results do hold.
        "executionSuccessful": True,
        "toolExecutionNotifications": notifications,
        "properties": {"outcome": [outcome_json(found) for found in report.outcomes]},
    }


def _result(finding: Finding, root: Path) -> _Object:
    region = {"startLine": finding.file_line, "endLine": finding.file_line}
    if not finding.cell:
        region |= {"startColumn": finding.column, "endColumn": finding.column + finding.width}
    location = {"artifactLocation": _file(finding.path, root), "region": region}
    result: _Object = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(full_message(finding)),
        "locations": [{"physicalLocation": location}],
    }
    if fix := finding.fix:
        verdict, evidence = fix.verification.verdict, fix.verification.evidence
        result["properties"] = {"verdict": verdict, "evidence": evidence, "applied": fix.applied}
        # A viewer applies a fix on one click, so one that `fix` would not write is not offered.
        if fix.accepted and fix.replacements:
            result["fixes"] = [_fix(fix, root)]
    return result


def _fix(fix: Fix, root: Path) -> _Object:
    by_path = defaultdict(list)
    for replacement in fix.replacements:
        by_path[replacement.path].append(_replacement(replacement))
    lines = [fix.explanation, f"Verdict: {verdict_words(fix.verification)}"]
    if fix.carries:
        others = count(fix.carries, "other accepted rewrite")
        lines.append(f"This also makes {others}, which cannot be applied separately.")
    return {
        "description": _message("\n".join(lines)),
        "artifactChanges": [
            {"artifactLocation": _file(path, root), "replacements": replacements}
            for path, replacements in by_path.items()
        ],
    }


def _replacement(replacement: Replacement) -> _Object:
    names = ("startLine", "startColumn", "endLine", "endColumn")
    return {
        "deletedRegion": dict(zip(names, (*replacement.start, *replacement.end), strict=True)),
        "insertedContent": {"text": replacement.text},
    }


def _file(path: Path, root: Path) -> _Object:
    if not path.is_relative_to(root):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(root).as_posix())), "uriBaseId": _ROOT}


def _message(text: str) -> _Object:
    """In SARIF, braces mark placeholders, and `[text](target)` is a link."""
    plain = _LIKE_A_LINK.sub(r"\\[\1\\]", printable(text))
    return {"text": plain.replace("{", "{{").replace("}", "}}")}
