"""The report of `isomod verify`. See docs/verifying-changes.md."""

import json
from collections import Counter
from dataclasses import asdict

from rich.console import Console
from rich.text import Text

from isomod.changes.outcomes import Judged, Review
from isomod.project.patch import display_path
from isomod.report.details import evidence_rows, verdict_words
from isomod.report.text import count, printable
from isomod.results import Verdict

FORMAT_VERSION = 1

_STYLES = {Verdict.UNVERIFIED: "bold yellow", Verdict.DIFFERS: "bold red"}


def print_review(console: Console, review: Review) -> None:
    for outcome in review.outcomes:
        _print_outcome(console, outcome)
    for notice in review.notices:
        console.print(Text.assemble(("notice: ", "yellow"), printable(notice)), soft_wrap=True)
    for failure in review.failures:
        console.print(Text(printable(f"Outcome: {failure}."), "red"), soft_wrap=True)
    verdicts = Counter(outcome.verification.verdict for outcome in review.outcomes)
    totals = ", ".join(f"{verdicts[found]} {found}" for found in Verdict if verdicts[found])
    summary = f"{count(len(review.outcomes), 'change')} since {review.commit[:12]}"
    console.print(Text(f"{summary}: {totals}." if totals else f"{summary}."))


def review_json(review: Review) -> str:
    changes = [
        {
            "path": display_path(outcome.path),
            "cell": outcome.cell,
            "line": outcome.line,
            "name": outcome.name,
            "status": outcome.status,
            **asdict(outcome.verification),
        }
        for outcome in review.outcomes
    ]
    document = {"version": FORMAT_VERSION, "commit": review.commit, "changes": changes}
    return json.dumps(
        {**document, "notices": review.notices, "failures": review.failures}, indent=2
    )


def _print_outcome(console: Console, outcome: Judged) -> None:
    result = outcome.verification
    cell = f":cell {outcome.cell}" if outcome.cell else ""
    what = f"{cell}:{outcome.line}: {outcome.name}" if outcome.name else ""
    heading = printable(display_path(outcome.path) + what)
    console.print(Text.assemble((heading, "bold"), f" ({outcome.status})"), soft_wrap=True)
    rows = {"Verdict": verdict_words(result), **evidence_rows(result)}
    rows["Notes"] = "; ".join(result.notes)
    if not result.passed:
        rows["Inputs"] = "\n".join(result.inputs)
    for label, words in rows.items():
        for number, line in enumerate(words.splitlines()):
            text = Text(printable(line))
            if label == "Verdict" and not number:
                text.stylize(_STYLES.get(result.verdict, "bold green"), 0, len(result.verdict))
            margin = f"  {'' if number else label:14}"
            console.print(Text.assemble((margin, "dim"), text), soft_wrap=True)
    console.print()
