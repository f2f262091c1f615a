"""From two versions to a verdict on each thing that differs between them."""

import ast
import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.syntax import walk_all
from isomod.changes.claims import Claim, Claims
from isomod.changes.differences import Change, find_changes
from isomod.changes.evidence import ChangeSearch
from isomod.changes.fingerprints import Fingerprints
from isomod.changes.judging import Judge
from isomod.changes.loading import Loading, loadings
from isomod.changes.outcomes import Judged, unverified
from isomod.changes.pairing import Pairing
from isomod.changes.parts import Kind
from isomod.changes.probes import Probes
from isomod.changes.programs import Programs
from isomod.project.scratch import scratch_folder
from isomod.results import Verdict, Verification
from isomod.verify.interpreter import describe_interpreter, find_interpreter
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner
from isomod.verify.workspace import Files


def compare_versions(
    pairing: Pairing,
    progress: Callable[[str], None],
    *,
    old_files: Files | None = None,
    has_unobserved: bool = False,
    failures: list[str] | None = None,
) -> list[Judged]:
    """`old_files` are the old contents of files that are not Python.

    `has_unobserved` says that the versions differ in more than `pairing` holds. `failures` gains
    the `--run` commands that fail on the new version.
    """
    prints = Fingerprints(pairing)
    changes = find_changes(pairing, prints)
    about = Claims(pairing, prints).about
    claims = [about(change) for change in changes if change.part.kind is not Kind.IMPORT]
    loads = list(loadings(pairing, prints, changes))
    runnable = [claim for claim in claims if claim.sites and not claim.obstacle]
    judge = _judge(pairing, runnable, loads, has_unobserved or any(c.obstacle for c in claims))
    with scratch_folder() as folder:

        @functools.cache
        def search() -> ChangeSearch:
            environment = _run_environment(pairing, spans_devices=bool(judge.spanning_devices))
            runners = (
                Runner(pairing.old, environment, folder),
                Runner(pairing.new, environment, folder),
            )
            programs = Programs(pairing, prints)
            found = ChangeSearch(pairing, runners, old_files or {}, programs, judge, progress)
            found.settle(runnable)
            if failures is not None:
                failures.extend(found.failures())
            return found

        outcomes = [_outcome(claim, search) for claim in claims]
        loaded = [_loading_outcome(loading, search) for loading in loads]
    # That a file loads goes without saying where its functions have run.
    run = {found.path for found in outcomes if found.verification.evidence}
    return outcomes + [o for o in loaded if not (o.verification.passed and o.path in run)]


def _judge(
    pairing: Pairing, claims: list[Claim], loads: list[Loading], has_unobserved: bool
) -> Judge:
    sites = list(dict.fromkeys(s for claim in claims for s in [*claim.sites, *claim.helpers]))
    lines = list(dict.fromkeys(line for claim in claims for line in claim.lines))
    spanning = [site for claim in claims if claim.spans_devices for site in claim.sites]
    return Judge(
        probes=Probes(dict(enumerate(sites)), lines, loads),
        own_attributes=set(_own_attributes(pairing, [claim.change for claim in claims])),
        spanning_devices=set(map(sites.index, spanning)),
        has_unobserved=has_unobserved,
    )


def _own_attributes(pairing: Pairing, changes: Collection[Change]) -> Iterator[str]:
    for part in (part for change in changes for part in change.sides):
        other = pairing.old if pairing.is_new(part) else pairing.new
        for node in walk_all(part.code):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                is_known = next(other.modules_matching(rf"[.'\"]{node.attr}\b"), None)
                # Code outside the project may read a public attribute that is gone.
                if not is_known and (pairing.is_new(part) or node.attr.startswith("_")):
                    yield node.attr


def _run_environment(pairing: Pairing, *, spans_devices: bool) -> RunEnvironment:
    settings = pairing.new.settings
    python = find_interpreter(pairing.new.root, settings)
    old = settings.before_python and describe_interpreter(settings.before_python, settings)
    return RunEnvironment(old or python, python, spans_devices and python.accelerators < 2)


def _outcome(claim: Claim, search: Callable[[], ChangeSearch]) -> Judged:
    change, part = claim.change, claim.change.part
    if claim.obstacle:
        verification = unverified(claim.obstacle)
    elif claim.sites:
        verification = search().verdict_on(claim)
    else:
        reason = "the code is the same but for names and annotations"
        verification = Verification(
            verdict=Verdict.IDENTICAL,
            reason=reason if change.is_same else "nothing used it",
            notes=tuple(claim.notes),
        )
    if change.old and change.is_moved:
        origin = f"it was `{change.old.name}` in {change.old.module.path.name}"
        verification = replace(verification, notes=(origin, *verification.notes))
    place = part.module.source.place(part.module.source.line_start(part.node.lineno))
    return Judged(
        path=part.module.path,
        name=part.name,
        line=place.line,
        cell=place.cell,
        status=_status(change),
        verification=verification,
        relies_on=frozenset(module.path for module, _ in reach_of(part.module, part.code).parts),
    )


def _status(change: Change) -> str:
    if change.old and change.new:
        return "moved" if change.is_moved else "changed"
    return "added" if change.new else "removed"


def _loading_outcome(loading: Loading, search: Callable[[], ChangeSearch]) -> Judged:
    if loading.obstacle:
        verification = unverified(loading.obstacle)
    else:
        verification = search().verdict_on_loading(loading)
    return Judged(path=loading.path, name="imports and definitions", verification=verification)
