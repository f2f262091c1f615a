"""The report in GitHub's Markdown."""

from collections.abc import Iterator, Sequence

from isomod.migration import summary
from isomod.migration.records import BatchReport, Outcome, Site
from isomod.report.markdown_text import code, escaped, fenced, prose, table
from isomod.report.scorecard import grade_details, grade_markdown
from isomod.report.text import count
from isomod.results import Score


def markdown_report(report: BatchReport) -> str:
    outcomes = report.repositories
    blocks = [f"# {summary.title(report)}", summary.headline(outcomes), *_overview(outcomes)]
    blocks += [block for outcome in outcomes for block in _repository(outcome)]
    blocks += _totals(outcomes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _overview(outcomes: Sequence[Outcome]) -> Iterator[str]:
    def result(outcome: Outcome) -> str:
        return "<br>".join([*map(prose, summary.achievements(outcome)), summary.result_of(outcome)])

    results = [(code(o.name), result(o), str(len(o.left))) for o in outcomes]
    yield table(("Repository", "Result", "Left"), results)
    if blocked := [(o, line) for o in outcomes for line in summary.blockers(o)]:
        yield "## Blockers"
        yield "\n".join(f"- {code(o.name)}: {prose(line)}" for o, line in blocked)
    if steps := summary.next_steps(outcomes):
        rows = [
            (prose(found.step), str(found.rewrites), ", ".join(map(code, found.repositories)))
            for found in steps
        ]
        yield "## Next steps"
        yield table(("Step", "Rewrites waiting", "Repositories"), rows)
        yield summary.STEPS_CAVEAT


def _totals(outcomes: Sequence[Outcome]) -> Iterator[str]:
    header, totals = summary.totals_table(outcomes)
    if totals:
        yield "## Totals by rule"
        yield table(header, [[escaped(cell) for cell in row] for row in totals])


def _repository(outcome: Outcome) -> Iterator[str]:
    yield f"## {code(outcome.name)}"
    facts = summary.whereabouts(outcome)
    yield "\n".join(f"- {label}: {code(text)}" for label, text in facts.items())
    yield from (f"**Note:** {prose(note)}" for note in outcome.notes)
    for commit in outcome.commits:
        yield f"### Commit {code(commit.hash[:12])}: {escaped(commit.rule)}"
        for site in commit.rewrites:
            yield f"{code(site.place)}: {prose(site.message)}"
            yield fenced(site.diff or "", "diff")
            yield "\n".join(f"- {prose(k)}: {prose(text)}" for k, text in site.details.items())
    for heading, sites in summary.left_by_step(outcome):
        yield f"### {prose(heading)} ({count(len(sites), 'finding')} left)"
        yield "\n".join(map(_left, sites))
    if outcome.errors:
        yield "### Errors"
        yield "\n".join(f"- {code(e.path)}: {prose(e.message)}" for e in outcome.errors)
    if pairs := summary.scores(outcome):
        rows = [(escaped(old.category), _score(old), _score(new)) for old, new in pairs]
        yield "### Scorecard"
        yield table(("Category", "Before", "After"), rows)


def _score(score: Score) -> str:
    details = grade_details(score)
    return grade_markdown(score) + (f" ({escaped(details)})" if details else "")


def _left(site: Site) -> str:
    rows = summary.site_rows(site)
    lines = [f"- {code(site.place)} {escaped(site.rule)}: {prose(site.message)}"]
    shown = ("Left because", "Verdict", "What to do")
    lines += [f"  - {label}: {prose(rows[label])}" for label in shown if label in rows]
    return "\n".join(lines)
