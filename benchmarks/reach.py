"""Counts how far the fixes get on real repositories, and runs their tests before and after.

Usage: python benchmarks/reach.py REPO... [--output DIR] [--jobs N] [--tests SECONDS]

REPO is as for `isomod migrate`, which this runs: best a manifest that names each repository's
interpreters. So it runs their code, and leaves a branch in each. With `--tests`, up to six test
files that use a changed module run on both ends of that branch, each for at most so many seconds.
"""

import argparse
import ast
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from isomod import Settings, Verdict, all_rules
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.names import refers_to
from isomod.migration.manifest import read_batch
from isomod.migration.records import BatchReport, Fate, Outcome, Site
from isomod.migration.storage import read_versioned
from isomod.project.environment import locate_python
from isomod.project.scratch import scratch_folder
from isomod.verify.interpreter import child_environment
from isomod.verify.process import Limits, run_limited

PASSING = (Verdict.IDENTICAL, Verdict.CLOSE, Verdict.PATTERN_ONLY, Verdict.KEYS_ONLY)
EVIDENCE = ("command", "example", "generated", "pattern")
# Reasons that can only be given once a test or an example has run the site.
RAN = re.compile(
    r"(`pytest|the example|`python)[^;]*(two passes|only once|same values|two devices|changed line"
    r"|nonzero result|` at the site)|disagrees with itself|repeats no key"
)
TEST_RESULT = re.compile(r"(?m)^(\S+::.+?)(?: <- \S+)? (PASSED|FAILED|ERROR)\b")
REASONS_SHOWN = 8
MOST_TEST_FILES = 6


def was_reached(site: Site) -> bool:
    return site.evidence in ("command", "example") or bool(
        RAN.search(site.details.get("Verdict", ""))
    )


def print_counts(sites: list[Site]) -> None:
    columns = ["Rule", "Findings", "Offered", *EVIDENCE, "unverified", "differs", "Written"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    rules = {rule: [s for s in sites if s.rule == rule] for rule in sorted({s.rule for s in sites})}
    for rule, own in {**rules, "All": sites}.items():
        passed = Counter(site.evidence for site in own if site.verdict in PASSING)
        verdicts = Counter(site.verdict for site in own if site.verdict)
        row = [rule, len(own), verdicts.total(), *(passed[kind] for kind in EVIDENCE)]
        row += [verdicts[Verdict.UNVERIFIED], verdicts[Verdict.DIFFERS]]
        row += [sum(site.fate is Fate.COMMITTED for site in own)]
        print(f"| {' | '.join(map(str, row))} |")
    offered = [site for site in sites if site.verdict]
    print("\nVerdicts:", dict(Counter(str(site.verdict) for site in offered)))
    for name, group in {"offered": offered, "reached": [*filter(was_reached, offered)]}.items():
        print(f"Passing, of those {name}: {sum(s.verdict in PASSING for s in group)}/{len(group)}")


def print_reasons(title: str, sites: list[Site]) -> None:
    print(f"\n{title}:")
    kinds = Counter(
        re.sub(r"`[^`]*`|\S+\.(py|ipynb)|\d+", "_", site.step or site.why or "") for site in sites
    )
    for reason, count in kinds.most_common(REASONS_SHOWN):
        print(f"{count:5} {reason[:140]}")


def git(outcome: Outcome, *arguments: str) -> str:
    command = ["git", "-C", str(outcome.location), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tests_using(root: Path, changed: set[Path]) -> list[Path]:
    """Those that are named after a changed module come first."""
    codebase, found = Codebase(root), []
    for test in map(codebase.readable, codebase.files):
        if test and test.is_test and not test.source.notebook:
            names = [*test.nodes(ast.Name), *test.nodes(ast.Attribute)]
            homes = (getattr(used := refers_to(test, name), "module", used) for name in names)
            if any(getattr(home, "path", None) in changed for home in homes):
                found.append(test.path)
    found.sort(key=lambda test: not any(path.stem in test.stem for path in changed))
    return found[:MOST_TEST_FILES]


def passing_tests(outcome: Outcome, commit: str, python: str, seconds: float) -> dict[str, bool]:
    """A file that runs out of time counts with the tests that it finished."""
    changed = git(outcome, "diff", "--name-only", "-z", str(outcome.base), str(outcome.tip))
    results: dict[str, bool] = {}
    with scratch_folder() as folder:
        root, log = folder / "checkout", folder / "log"
        git(outcome, "clone", "--quiet", "--shared", "--no-checkout", ".", str(root))
        subprocess.run(["git", "-C", root, "checkout", "--quiet", commit], check=True)
        for test in tests_using(root, {root / name for name in changed.split("\0") if name}):
            options = ["-vv", "--color=no"]
            command = shlex.join([str(locate_python(python)), "-m", "pytest", *options, str(test)])
            environment = {**child_environment(Settings(), [root]), "PYTHONUNBUFFERED": "1"}
            run_limited(command, root, environment, log, Limits(seconds, folder / "never", 0))
            found = TEST_RESULT.findall(log.read_text(errors="replace"))
            results |= {name: word == "PASSED" for name, word in found}
    return results


def print_tests(outcome: Outcome, python: str, seconds: float) -> None:
    with ThreadPoolExecutor() as pool:
        ends = str(outcome.base), str(outcome.tip)
        before, after = pool.map(lambda end: passing_tests(outcome, end, python, seconds), ends)
    if not before and not after:
        print(f"{outcome.name}: no test ran", flush=True)
        return
    failing = [name for name, passed in before.items() if passed and after.get(name) is False]
    unfinished = [name for name, passed in before.items() if passed and name not in after]
    print(
        f"{outcome.name}: {sum(before.values())} of {len(before)} passed before, "
        f"{sum(after.values())} of {len(after)} after; newly failing: {failing or 'none'}; "
        f"not finished after: {unfinished or 'none'}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--output", default="isomod-migration")
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--tests", type=float)
    options = parser.parse_args()
    migrate = [sys.executable, "-m", "isomod", "migrate", *options.repositories]
    migrate += ["--output", options.output, "--jobs", options.jobs]
    if subprocess.run(migrate, stdout=sys.stderr, check=False).returncode not in (0, 1):
        sys.exit("the migration failed, so nothing was counted")
    report = read_versioned(Path(options.output, "report.json"), BatchReport)
    fixing = {rule.name for rule in all_rules() if rule.fixes != "never"}
    found = (site for outcome in report.repositories for site in (*outcome.rewrites, *outcome.left))
    sites = [site for site in found if site.rule in fixing]
    print_counts(sites)
    print_reasons("Unverified", [site for site in sites if site.verdict is Verdict.UNVERIFIED])
    print_reasons("Declined", [site for site in sites if site.fate is Fate.DECLINED])
    batch = read_batch(options.repositories, {})
    for repository, outcome in zip(batch, report.repositories, strict=True):
        if options.tests and outcome.commits:
            print_tests(outcome, repository.overrides.get("python", sys.executable), options.tests)


if __name__ == "__main__":
    main()
