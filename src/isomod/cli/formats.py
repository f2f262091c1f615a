"""The choice among the formats that are not for a terminal."""

from isomod import api
from isomod.cli.options import Format
from isomod.report.as_json import json_report
from isomod.results import Report


def formatted(
    report: Report, chosen: Format, *, with_scorecard: bool = False, is_preview: bool = False
) -> str:
    if chosen is Format.SARIF:
        from isomod.report.as_sarif import sarif_report

        return sarif_report(report, api.all_rules(), with_scorecard=with_scorecard)
    if chosen is Format.GITHUB:
        from isomod.report.as_github import github_report

        return github_report(report, with_scorecard=with_scorecard, is_preview=is_preview)
    if chosen is Format.MARKDOWN:
        from isomod.report.as_markdown import markdown_report

        return markdown_report(report, with_scorecard=with_scorecard, is_preview=is_preview)
    return json_report(report, with_scorecard=with_scorecard)
