"""The totals and the wording that every format of the report shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from isomod.migration.records import BatchReport, Fate, Outcome, Site
from isomod.report.text import count
from isomod.report.upgrade import BLOCKER
from isomod.results import Evidence, Score, Verdict

FATE_HEADINGS = {
    Fate.COMMITTED: "Committed",
    Fate.HELD_BACK: "Held back",
    Fate.DECLINED: "Declined",
    Fate.NOT_TRIED: "Not tried",
    Fate.NO_FIX: "No fix",
}
STEPS_CAVEAT = "A rewrite counts under its first obstacle. It may meet another once that is gone."
_FOR_A_PERSON = {
    Fate.HELD_BACK: "By hand: the rewrite did not pass",
    Fate.DECLINED: "By hand: the rewrite was declined",
    Fate.NOT_TRIED: "By hand: the rule crashed",
    Fate.NO_FIX: "By hand: the rule has no fix",
}


@dataclass(frozen=True)
class Total:
    rule: str
    fate: Fate
    verdict: Verdict | None
    evidence: Evidence | None
    count: int


@dataclass(frozen=True)
class NextStep:
    step: str
    rewrites: int
    repositories: list[str]


def totals(outcomes: Iterable[Outcome]) -> list[Total]:
    sites = (site for o in outcomes for site in (*(o.rewrites if o.tip else ()), *o.left))
    counts = Counter((site.rule, site.fate, site.verdict, site.evidence) for site in sites)
    ranks = [*Fate, *Verdict, *Evidence, None]
    found = [Total(*key, number) for key, number in counts.items()]
    return sorted(found, key=lambda t: (t.rule, *map(ranks.index, (t.fate, t.verdict, t.evidence))))


def totals_table(outcomes: Iterable[Outcome]) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each rule. A fate that nothing met gets no column."""
    found = totals(outcomes)
    fates = [fate for fate in Fate if any(total.fate is fate for total in found)]
    cells = defaultdict(list)
    for total in found:
        words = (str(total.count), total.verdict, total.evidence and f"({total.evidence})")
        cells[total.rule, total.fate].append(" ".join(filter(None, words)))
    rules = dict.fromkeys(total.rule for total in found)
    rows = [[rule, *(", ".join(cells[rule, fate]) for fate in fates)] for rule in rules]
    return ["Rule", *(FATE_HEADINGS[fate] for fate in fates)], rows


def next_steps(outcomes: Iterable[Outcome]) -> list[NextStep]:
    """The step that the most rewrites wait for comes first."""
    waiting = defaultdict(list)
    for outcome in outcomes:
        for site in outcome.left:
            if site.step:
                waiting[site.step].append(outcome.name)
    steps = [
        NextStep(step, len(names), list(dict.fromkeys(names))) for step, names in waiting.items()
    ]
    return sorted(steps, key=lambda found: (-found.rewrites, found.step))


def left_by_step(outcome: Outcome) -> list[tuple[str, list[Site]]]:
    """In the order of `next_steps`, and then what needs a person."""
    groups = [
        (found.step, [site for site in outcome.left if site.step == found.step])
        for found in next_steps([outcome])
    ]
    for fate, heading in _FOR_A_PERSON.items():
        groups.append((heading, [s for s in outcome.left if s.fate is fate and not s.step]))
    return [(heading, sites) for heading, sites in groups if sites]


def scores(outcome: Outcome) -> list[tuple[Score, Score]]:
    after = {score.category: score for score in outcome.after}
    return [(score, after[score.category]) for score in outcome.before if score.category in after]


def site_rows(site: Site) -> dict[str, str]:
    return {**({"Left because": site.why} if site.why else {}), **site.details}


def result_of(outcome: Outcome) -> str:
    if outcome.failures and not outcome.tip:
        return "failed"
    rewrites, commits = count(len(outcome.rewrites), "rewrite"), len(outcome.commits)
    done = f"{rewrites} in {count(commits, 'commit')}" if commits else "nothing committed"
    return f"partly failed, {done}" if outcome.failures else done


def whereabouts(outcome: Outcome) -> dict[str, str]:
    """Its values are code."""
    rows = {
        "Source": outcome.source,
        "Base": outcome.base and outcome.base[:12],
        "Branch": outcome.tip and outcome.branch,
        "Tip": outcome.tip and outcome.tip[:12],
        "In": outcome.tip and outcome.location,
    }
    return {label: text for label, text in rows.items() if text}


def title(report: BatchReport) -> str:
    shard = report.shard
    return "isomod migration" + (f", shard {shard.index} of {shard.count}" if shard else "")


def headline(outcomes: Sequence[Outcome]) -> str:
    published = [outcome for outcome in outcomes if outcome.tip]
    rewrites = sum(len(outcome.rewrites) for outcome in published)
    left = sum(len(outcome.left) for outcome in outcomes)
    failed = sum(bool(outcome.failures) for outcome in outcomes)
    noun = "repository" if len(outcomes) == 1 else "repositories"
    return (
        f"{count(rewrites, 'rewrite')} committed in {len(published)} of {len(outcomes)} {noun}, "
        f"{count(left, 'finding')} left{f', {failed} failed' if failed else ''}."
    )


def achievements(outcome: Outcome) -> list[str]:
    """How each command ends, and what it has gained."""
    return [line for line in (*outcome.outcomes, *outcome.speeds) if not line.startswith(BLOCKER)]


def blockers(outcome: Outcome) -> list[str]:
    stopped = [f"Failed: {failure}" for failure in outcome.failures]
    return stopped + [line for line in outcome.outcomes if line.startswith(BLOCKER)]
