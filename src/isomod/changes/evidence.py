"""Runs trials until each claim is settled, or there is nothing left to try."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from isomod.changes.claims import Claim, Site
from isomod.changes.judging import Judge
from isomod.changes.lines import Line
from isomod.changes.loading import Loading
from isomod.changes.pairing import Pairing
from isomod.changes.probes import Probes, loaded_fact, probed_side
from isomod.changes.programs import Programs, loading_trials
from isomod.results import Alert, Verdict, Verification
from isomod.verify.inputs.entries import Entry, definitions
from isomod.verify.inputs.tests import trials_from_tests
from isomod.verify.runner import Runner
from isomod.verify.runs import Run, error_of
from isomod.verify.search import MakesRuns, Original, Search, unverified_for
from isomod.verify.setup import Setup
from isomod.verify.trial import Program, Trial
from isomod.verify.workspace import Files

_DEFINITIONS_TRIED = 5


class ChangeSearch(Search[Site]):
    """`runners` are those of the old and the new version. `old_files` are not Python."""

    def __init__(
        self,
        pairing: Pairing,
        runners: tuple[Runner, Runner],
        old_files: Files,
        programs: Programs,
        judge: Judge,
        progress: Callable[[str], None],
    ) -> None:
        names = {site: f"`{site.new.name}`" for site in judge.probes.sites.values()}
        super().__init__(runners[0], names, progress)
        self._pairing, self._runners, self._old_files = pairing, runners, old_files
        self._programs, self._judge, self._probes = programs, judge, judge.probes
        self._numbers = {site: number for number, site in self._probes.sites.items()}
        self._uses_tests = not self._settings.run and self._environment.before.has_pytest
        self._trials: dict[Site, Iterator[Trial]] = {}
        self._covered: set[Line] = set()
        # Of each command that has been tried, why it gave no verdict on a site.
        self._unreached_by: dict[str, dict[Site, str]] = {}
        self._facts: dict[str, Trial] = {}
        # Each command's run on the new version, or else on the old one.
        self._latest: dict[object, tuple[Run, bool]] = {}

    def settle(self, claims: Sequence[Claim]) -> None:
        for command in self._commands():
            self._try(command, list(self._numbers))
        for claim in claims:
            for site in [*claim.sites, *claim.helpers]:
                if site not in self._trials:
                    self._trials[site] = self._programs.trials(
                        site, self._obstacles[site], with_tests=self._uses_tests
                    )
                while self._needs(claim, site) and (trial := next(self._trials[site], None)):
                    self._try(trial, [site])
                self._searched.add(site)

    def failures(self) -> Iterator[str]:
        for trial in self._commands():
            run, is_new = self._latest[trial.action]
            if error_of(run.exit) and not is_new:
                run = self._run(trial, Probes({}, (), ()), True)
            if error_of(run.exit):
                self._progress(Alert(f"on the new version, {trial.label} {run.trouble}"))
                yield f"{trial.label} {run.trouble}"

    def verdict_on(self, claim: Claim) -> Verification:
        sites = [*claim.sites, *claim.helpers]
        for site in claim.sites:
            if wrong := self._difference(site):
                return replace(wrong, reason=_through(claim, site) + str(wrong.reason))
        for site in claim.sites:
            if not self._results[site]:
                return unverified_for(
                    self._obstacles[site], self._steps[site], _through(claim, site)
                )
        if missing := self._missing(claim):
            return unverified_for([f"no compared call {missing[0].need}"])
        passes = [found for site in sites for found in self._results[site] if found.passed]
        errors = [found.largest_error or 0.0 for found in passes]
        worst = max(passes, key=lambda found: found.verdict is Verdict.CLOSE)
        users = [f"`{site.new.name}`" for site in claim.sites if _through(claim, site)]
        notes = [f"compared through {', '.join(users)}"] if users else []
        notes += [note for found in passes for note in found.notes] + self._environment_notes()
        return replace(
            worst,
            largest_error=max(errors),
            source=", ".join(dict.fromkeys(str(found.source) for found in passes)),
            records=sum(found.records for found in passes),
            slower=any(found.slower for found in passes),
            notes=tuple(dict.fromkeys([*notes, *claim.notes])),
        )

    def verdict_on_loading(self, loading: Loading) -> Verification:
        module, reasons = loading.module, list[str]()
        assert module is not None
        fact = loaded_fact(self._probes.loadings.index(loading))
        entries = (Entry(module, node) for node in definitions(module)[:_DEFINITIONS_TRIED])
        tests = (trial for entry in entries for trial in trials_from_tests(entry))
        trials = itertools.chain(
            loading_trials(module, loading.statements, reasons),
            itertools.islice(tests, int(self._uses_tests)),
        )
        while fact not in self._facts and (trial := next(trials, None)):
            self._progress(trial.label)
            run = self._run(trial, replace(self._probes, sites={}, lines=()), True)
            self._facts |= dict.fromkeys(run.facts - set(self._facts), trial)
            if fact not in run.facts:
                reason = f"{trial.label} {run.trouble or 'stopped early'}"
                if run.trouble and self._loaded_before(trial):
                    return Verification(verdict=Verdict.DIFFERS, reason=reason)
                reasons.append(reason)
        if found := self._facts.get(fact):
            return Verification(
                verdict=Verdict.IDENTICAL,
                reason="the file still loads",
                evidence=found.evidence,
                source=found.label,
            )
        return unverified_for(reasons)

    def _loaded_before(self, trial: Trial) -> bool:
        if isinstance(program := trial.action, Program):
            module = self._pairing.old.readable(program.path)
            imports = [n for n in module.tree.body if hasattr(n, "names")] if module else []
            if not module or (found := next(loading_trials(module, imports, []), None)) is None:
                return False
            trial = found
        return not self._run(trial, Probes({}, (), ()), False).trouble

    def _needs(self, claim: Claim, site: Site) -> bool:
        if any(map(self._difference, claim.sites)):
            return False
        return bool(self._missing(claim)) or (site in claim.sites and not self._results[site])

    def _missing(self, claim: Claim) -> list[Line]:
        return [line for line in claim.lines if line not in self._covered]

    def _difference(self, site: Site) -> Verification | None:
        return next((found for found in self._results[site] if not found.passed), None)

    def _try(self, trial: Trial, sites: Collection[Site]) -> None:
        if not isinstance(command := trial.action, str):
            self._attempt(trial, sites)
            return
        if command not in self._unreached_by:
            # A command's inputs are real for each site that it reaches.
            self._attempt(trial, list(self._numbers))
        unreached = self._unreached_by[command]
        for site in (site for site in sites if site in unreached):
            self._obstacles[site].append(unreached[site])

    def _original_side(self, trial: Trial, subjects: Collection[Site]) -> MakesRuns:
        is_search = isinstance(trial.action, Program) and trial.action.targets
        alone = Probes({self._numbers[site]: site for site in subjects}, (), ())
        return functools.partial(self._run, trial, alone if is_search else self._probes, False)

    def _compare(self, trial: Trial, subjects: Collection[Site], original: Original) -> None:
        wanted, before = {self._numbers[site] for site in subjects}, original.run
        judged, latest = {}, before
        if any(record.owner in wanted for record in before.records):
            self._tell(f"running the new version with {trial.label}", subjects)
            moved = self._programs.in_new_terms(trial)
            runs = original.against(functools.partial(self._run, moved, self._probes, True))
            self._facts |= dict.fromkeys(runs.after.facts - set(self._facts), trial)
            judged, latest = self._judge.judged(trial, runs, wanted), runs.after
        for number, found in judged.items():
            result = self._on_device(found.verification, trial, original)
            if self._note(self._probes.sites[number], result):
                self._covered.update(found.lines)
        trouble = before.trouble or (before.failure and f"failed with {before.failure}")
        reason = f"{trial.label} {trouble or 'never reached it'}"
        unreached = {site: reason for site in subjects if self._numbers[site] not in judged}
        if isinstance(trial.action, str):
            self._unreached_by.setdefault(trial.action, unreached)
            self._latest[trial.action] = latest, latest is not before
        else:
            for site in unreached:
                self._obstacles[site].append(reason)

    def _run(
        self,
        trial: Trial,
        probes: Probes,
        is_new: bool,
        *,
        wide: bool = False,
        inputs_of: Run | None = None,
    ) -> Run:
        version = self._pairing.new if is_new else self._pairing.old
        side = probed_side(version, probes, {} if is_new else self._old_files, is_new=is_new)
        moves = self._pairing.moves.items() if is_new else ()
        setup = Setup(config={"former names": {n.name: o.name for o, n in moves}}, replays=True)
        return self._runners[is_new].run(trial, side, setup, wide=wide, inputs_of=inputs_of)


def _through(claim: Claim, site: Site) -> str:
    return "" if site.new is claim.change.new else f"in its user `{site.new.name}`, "
