"""Grades each category of rules, and never calls one green that had nothing to look at."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.analysis.hints import Hint
from isomod.engine.rules import Rule, all_rules, selected_rules
from isomod.engine.scope import Scope
from isomod.engine.targets import Targets
from isomod.project.settings import Settings
from isomod.project.source import UnreadableSource
from isomod.results import Finding, Grade, Report, Score, Severity

_BLOCKING = ("purity", "randomness", "static", "benchmarks")
_BEYOND_REVIEW = (
    "which stream or rank owns a buffer, most indices that depend on data, races within a warp, or "
    "sizes that the code does not show"
)
# What a file must hold for a language's rules, and then a category's, to have a subject.
_LANGUAGES = {
    "python": (
        "JAX code",
        r"(?m)^[ \t]*(import|from)\b[^#\n]*\b(jax|flax|equinox|haiku|optax|jnp)\b",
    ),
    "cuda": ("CUDA code", r"__global__|__device__|<<<|\b(cuda|hip)[A-Z_]\w+"),
}
_SUBJECTS = {
    "randomness": ("random keys", r"random\b|PRNG|[rR]ngs?\b"),
    "loops": ("loops", r"\bfor\b[^\n]*\bin\b|\bwhile\b|\b(scan|fori_loop|while_loop)\("),
    "benchmarks": (
        "timing code",
        r"\b(time|perf_counter|monotonic|process_time|timer|default_timer|now)(_ns)?\(|timeit",
    ),
    "sharding": (
        "code for several devices",
        r"pmap|pjit|shard|Sharding|Mesh|mesh|PartitionSpec|axis_name|axis_index"
        r"|\b(psum|pmean|pmax|pmin|ppermute|all_gather|all_to_all)\b",
    ),
    "cuda-device": ("device code", r"__global__|__device__"),
}


def graded(report: Report, projects: Targets, settings: Settings, scope: Scope) -> Report:
    """The report with its scorecard, and with word of what `scope` left out."""
    errors, notices = scope.errors_among(report.errors), (*report.notices, *scope.notices)
    report = replace(report, errors=errors, notices=notices)
    selected = selected_rules(settings)
    texts = functools.partial(_texts, projects, scope)
    left = [found for found in report.findings if not (found.fix and found.fix.applied)]
    roots = [found.root for found in projects.python] + [found.root for found in projects.cuda]
    scores = []
    for category in _categories():
        rules = [rule for rule in all_rules() if rule.category == category]
        ran = [rule for rule in rules if rule in selected]
        names = {rule.name for rule in rules}
        findings = [found for found in left if found.rule in names]
        if not ran:
            scores.append(Score(category=category, grade=Grade.NOT_CHECKED, note=_why_not(rules)))
        elif not findings and (absent := _absent_subject(category, ran, texts)):
            # What could not be read may well hold the subject.
            grade = Grade.NOT_CHECKED if report.errors else Grade.NOT_APPLICABLE
            where = " in the files that could be checked" if report.errors else ""
            scores.append(Score(category=category, grade=grade, note=f"no {absent}{where}"))
        else:
            skipped = [rule for rule in rules if rule.is_default and rule not in ran]
            hidden = sum(found.rule in names for found in scope.hidden)
            scores.append(_score(category, findings, roots, _gaps(skipped, hidden, report)))
    if any(rule.category == "cuda-device" for rule in selected) and any(texts("cuda")):
        scores.append(
            Score(category="cuda-protocols", grade=Grade.NOT_CHECKED, note=_BEYOND_REVIEW)
        )
        is_clean = not any(found.rule.startswith("cuda-") for found in left)
        off = [r.name for r in all_rules() if r.category == "cuda-device" and r not in selected]
        notice = f"the review of device code does not check {_BEYOND_REVIEW}"
        notice += f". It ran without {', '.join(off)}" * bool(off)
        report = replace(report, notices=(*report.notices, *[notice] * is_clean))
    return replace(report, scorecard=tuple(scores))


def _categories() -> list[str]:
    """Those that can block come first, and each language stays together."""
    rules = sorted(all_rules(), key=lambda rule: (rule.language != "python", rule.category))
    names = list(dict.fromkeys(rule.category for rule in rules))
    return [name for name in _BLOCKING if name in names] + [n for n in names if n not in _BLOCKING]


def _score(
    category: str, findings: Sequence[Finding], roots: Sequence[Path], note: str | None
) -> Score:
    apart = [found for found in findings if _is_example(found.path, roots)]
    own = [found for found in findings if not _is_example(found.path, roots)]
    return Score(
        category=category,
        grade=_grade(own),
        blocking=_grade(own) is Grade.RED and category in _BLOCKING,
        findings=len(own),
        note=note,
        examples_grade=_grade(apart) if apart else None,
        examples_findings=len(apart),
    )


def _grade(findings: Sequence[Finding]) -> Grade:
    is_red = any(found.severity is Severity.ERROR for found in findings)
    return Grade.RED if is_red else Grade.AMBER if findings else Grade.GREEN


def _is_example(path: Path, roots: Sequence[Path]) -> bool:
    """The folders above the outermost project say nothing of it."""
    inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
    longest = max(inside, key=lambda found: len(found.parts), default=Path(path.name))
    return Hint.SHOWS_OR_TESTS.fits(longest.as_posix())


def _why_not(rules: Sequence[Rule]) -> str:
    is_default = any(rule.is_default for rule in rules)
    return "not selected" if is_default else "off unless selected"


def _gaps(skipped: Sequence[Rule], hidden: int, report: Report) -> str | None:
    gaps = [f"without {', '.join(rule.name for rule in skipped)}"] if skipped else []
    gaps += [f"{hidden} older left out"] if hidden else []
    gaps += ["some files could not be checked"] if report.errors else []
    return "; ".join(gaps) or None


def _absent_subject(
    category: str, rules: Sequence[Rule], texts: Callable[[str], Iterator[str]]
) -> str | None:
    languages = sorted({rule.language for rule in rules})
    if not any(text for language in languages for text in texts(language)):
        return " or ".join(_LANGUAGES[language][0] for language in languages)
    subject, pattern = _SUBJECTS.get(category, ("", ""))
    relevant = (text for language in languages for text in texts(language))
    return None if any(re.search(pattern, text) for text in relevant) else subject


def _texts(projects: Targets, scope: Scope, language: str) -> Iterator[str]:
    for project in projects.python if language == "python" else projects.cuda:
        for path in filter(scope.covers, project.checked):
            with contextlib.suppress(UnreadableSource):
                if re.search(_LANGUAGES[language][1], text := project.source(path).text):
                    yield text
