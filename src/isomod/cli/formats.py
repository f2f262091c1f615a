"""The choice among the formats that are not for a terminal."""

from isomod import api
from isomod.cli.options import Format
from isomod.report.as_github import github_report
from isomod.report.as_json import json_report
from isomod.report.as_markdown import markdown_report
from isomod.report.as_sarif import sarif_report
from isomod.results import Report


def formatted(
    report: Report, chosen: Format, *, with_scorecard: bool = False, is_preview: bool = False
) -> str:
    if chosen is Format.SARIF:
        return sarif_report(report, api.all_rules(), with_scorecard=with_scorecard)
    if chosen is Format.GITHUB:
        return github_report(report, with_scorecard=with_scorecard, is_preview=is_preview)
    if chosen is Format.MARKDOWN:
        return markdown_report(report, with_scorecard=with_scorecard, is_preview=is_preview)
    return json_report(report, with_scorecard=with_scorecard)
