"""The scorecard in words, as JSON and as Markdown."""

from collections.abc import Sequence
from dataclasses import asdict

from isomod.report.markdown_text import escaped, table
from isomod.report.text import count
from isomod.results import Grade, Score

_LIGHTS = {Grade.RED: "🔴", Grade.AMBER: "🟠", Grade.GREEN: "🟢"}


def grade_words(score: Score) -> str:
    return score.grade.replace("-", " ") + (", blocking" if score.blocking else "")


def grade_details(score: Score) -> str:
    parts = [count(score.findings, "finding") if score.findings else None, score.note]
    if score.examples_grade:
        apart = count(score.examples_findings, "finding")
        parts.append(f"in examples, docs and tests: {score.examples_grade}, {apart}")
    return "; ".join(filter(None, parts))


def scorecard_json(scorecard: Sequence[Score]) -> list[dict[str, object]]:
    return [asdict(score) for score in scorecard]


def scorecard_markdown(scorecard: Sequence[Score]) -> str:
    rows = [
        (escaped(score.category), grade_markdown(score), escaped(grade_details(score)))
        for score in scorecard
    ]
    return table(("Category", "Grade", "Details"), rows)


def grade_markdown(score: Score) -> str:
    words = f"**{grade_words(score)}**" if score.blocking else grade_words(score)
    return f"{_LIGHTS.get(score.grade, '⚪')} {words}"
