"""The report as one page. It has no script, and loads nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files

from isomod.migration import summary
from isomod.migration.markup import Markup, prose, tag
from isomod.migration.records import BatchReport, Fate, Outcome, Site
from isomod.report.scorecard import grade_details, grade_words
from isomod.report.text import count
from isomod.results import Score, Verdict

_HEAD = Markup(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_LINE_CLASSES = {"+++ ": "file", "--- ": "file", "@@": "hunk", "+": "added", "-": "removed"}
_VERDICT_COLOURS = {
    Verdict.PATTERN_ONLY: "amber",
    Verdict.UNVERIFIED: "amber",
    Verdict.DIFFERS: "red",
}
_SEVERITY_COLOURS = {"error": "red", "warning": "amber"}


def html_report(report: BatchReport) -> str:
    outcomes, title = report.repositories, summary.title(report)
    style = Markup(files(__package__).joinpath("report.css").read_text(encoding="utf-8"))
    body = tag(
        "body",
        tag("h1", title),
        tag("p", summary.headline(outcomes), class_="lead"),
        *_overview(outcomes),
        *(tag("section", *_repository(o), id=f"r{o.position}") for o in outcomes),
        *_totals(outcomes),
    )
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _overview(outcomes: Sequence[Outcome]) -> Iterator[Markup]:
    results = [
        (
            _link(outcome),
            tag(
                "div",
                *(tag("p", *prose(line)) for line in summary.achievements(outcome)),
                tag(
                    "p",
                    summary.result_of(outcome),
                    class_="failed" if outcome.failures else "quiet",
                ),
            ),
            str(len(outcome.left)),
        )
        for outcome in outcomes
    ]
    yield _table(("Repository", "Result", "Left"), results)
    if blocked := [(o, line) for o in outcomes for line in summary.blockers(o)]:
        yield tag("h2", "Blockers")
        yield from (tag("p", _link(o), ": ", *prose(line), class_="box red") for o, line in blocked)
    if steps := summary.next_steps(outcomes):
        rows = [
            (tag("span", *prose(found.step)), str(found.rewrites), ", ".join(found.repositories))
            for found in steps
        ]
        yield tag("h2", "Next steps")
        yield _table(("Step", "Rewrites waiting", "Repositories"), rows)
        yield tag("p", summary.STEPS_CAVEAT, class_="quiet")


def _link(outcome: Outcome) -> Markup:
    return tag("a", outcome.name, href=f"#r{outcome.position}")


def _totals(outcomes: Sequence[Outcome]) -> Iterator[Markup]:
    header, totals = summary.totals_table(outcomes)
    if totals:
        yield tag("section", tag("h2", "Totals by rule"), _table(header, totals))


def _repository(outcome: Outcome) -> Iterator[Markup]:
    yield tag("h2", outcome.name)
    yield _facts({k: [tag("code", text)] for k, text in summary.whereabouts(outcome).items()})
    yield from (tag("p", *prose(note), class_="box") for note in outcome.notes)
    if outcome.commits:
        yield tag("h3", "Commits")
    for commit in outcome.commits:
        label = [tag("code", commit.hash[:12]), f" {commit.rule}"]
        yield _group(label, count(len(commit.rewrites), "rewrite"), commit.rewrites, open="")
    if outcome.left:
        yield tag("h3", "What is left")
    for heading, sites in summary.left_by_step(outcome):
        yield _group(prose(heading), count(len(sites), "finding"), sites)
    if outcome.errors:
        yield tag("h3", "Errors")
        items = [tag("li", tag("code", e.path), ": ", *prose(e.message)) for e in outcome.errors]
        yield tag("ul", *items)
    if pairs := summary.scores(outcome):
        rows = [(old.category, _score(old), _score(new)) for old, new in pairs]
        table = tag("article", _table(("Category", "Before", "After"), rows))
        yield tag("details", tag("summary", "Scorecard"), table)


def _group(label: Sequence[str], size: str, sites: Sequence[Site], **attributes: str) -> Markup:
    heading = tag("summary", *label, " ", tag("span", size, class_="quiet"))
    return tag("details", heading, *map(_site, sites), **attributes)


def _site(site: Site) -> Markup:
    badges = [tag("code", site.place, class_="place"), f" {site.rule} "]
    if site.fate is not Fate.COMMITTED:
        badges += [_badge(site.severity, _SEVERITY_COLOURS.get(site.severity, "")), " "]
    if site.verdict:
        badges.append(_badge(site.verdict, _VERDICT_COLOURS.get(site.verdict, "green")))
    return tag(
        "article",
        tag("p", *badges),
        tag("p", *prose(site.message)),
        _diff(site.diff) if site.diff else tag("pre", tag("span", site.source_line.strip())),
        _facts({label: prose(text) for label, text in summary.site_rows(site).items()}),
    )


def _diff(diff: str) -> Markup:
    lines = []
    for line in diff.removesuffix("\n").split("\n"):
        kind = next((kind for start, kind in _LINE_CLASSES.items() if line.startswith(start)), "")
        lines.append(tag("span", line.removesuffix("\r") + "\n", class_=kind))
    return tag("pre", *lines)


def _score(score: Score) -> Markup:
    details = tag("span", grade_details(score), class_="quiet")
    return tag("span", _badge(grade_words(score), score.grade), " ", details)


def _badge(text: str, colour: str) -> Markup:
    return tag("span", text, class_=f"badge {colour}")


def _facts(rows: Mapping[str, Sequence[str]]) -> Markup:
    pairs = ((tag("dt", label), tag("dd", *content)) for label, content in rows.items())
    return tag("dl", *(element for pair in pairs for element in pair))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scrolls")
