"""Runs trials until each claim is settled, or there is nothing left to try."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.changes.claims import Claim, Site
from isomod.changes.judging import Judge
from isomod.changes.lines import Line
from isomod.changes.loading import Loading
from isomod.changes.outcomes import unverified
from isomod.changes.probes import Probes, loaded_fact
from isomod.changes.programs import Programs, loading_trials
from isomod.changes.running import VersionRunner
from isomod.results import Evidence, Verdict, Verification
from isomod.verify.inputs.entries import Entry, definitions
from isomod.verify.inputs.tests import trials_from_tests
from isomod.verify.judge import Runs
from isomod.verify.trial import Program, Trial

_REASONS_SHOWN = 3
_DEFINITIONS_TRIED = 5


class Search:
    def __init__(
        self,
        old: VersionRunner,
        new: VersionRunner,
        programs: Programs,
        judge: Judge,
        progress: Callable[[str], None],
    ) -> None:
        self._old, self._new, self._programs, self._judge = old, new, programs, judge
        self._progress = progress
        self._probes, self._settings = judge.probes, old.codebase.settings
        self._numbers = {site: number for number, site in self._probes.sites.items()}
        self._uses_tests = not self._settings.run and old.rig.before.has_pytest
        self._results: dict[Site, list[Verification]] = defaultdict(list)
        self._obstacles: dict[Site, list[str]] = defaultdict(list)
        self._trials: dict[Site, Iterator[Trial]] = {}
        self._judged: set[tuple[str, Site]] = set()
        self._covered: set[Line] = set()
        self._commands_tried: dict[str, str | None] = {}
        self._facts: dict[str, Trial] = {}

    def settle(self, claims: Sequence[Claim]) -> None:
        for command in self._commands():
            self._attempt(command, list(self._numbers))
        for claim in claims:
            for site in [*claim.sites, *claim.helpers]:
                if site not in self._trials:
                    self._trials[site] = self._programs.trials(
                        site, self._obstacles[site], with_tests=self._uses_tests
                    )
                while self._needs(claim, site) and (trial := next(self._trials[site], None)):
                    self._attempt(trial, [site])

    def verdict_on(self, claim: Claim) -> Verification:
        sites = [*claim.sites, *claim.helpers]
        for site in claim.sites:
            if wrong := self._difference(site):
                return replace(wrong, reason=_through(claim, site) + str(wrong.reason))
        for site in claim.sites:
            if not self._results[site]:
                return _advised(self._obstacles[site], _through(claim, site))
        if missing := self._missing(claim):
            return _advised([f"no compared call {missing[0].need}"])
        passes = [found for site in sites for found in self._results[site] if found.passed]
        errors = [found.largest_error or 0.0 for found in passes]
        worst = max(passes, key=lambda found: found.verdict is Verdict.CLOSE)
        users = [f"`{site.new.name}`" for site in claim.sites if _through(claim, site)]
        notes = [f"compared through {', '.join(users)}"] if users else []
        notes += [note for found in passes for note in found.notes] + self._old.rig.notes(False)
        if stubs := self._settings.stub_imports:
            notes.append(f"stubs stood in for `{'`, `'.join(stubs)}`")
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
            run = self._new.observe(trial, replace(self._probes, sites={}, lines=()))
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
        return _advised(reasons)

    def _loaded_before(self, trial: Trial) -> bool:
        if isinstance(program := trial.action, Program):
            module = self._old.codebase.readable(program.path)
            imports = [n for n in module.tree.body if hasattr(n, "names")] if module else []
            if not module or (found := next(loading_trials(module, imports, []), None)) is None:
                return False
            trial = found
        return not self._old.observe(trial, Probes({}, (), ())).trouble

    def _commands(self) -> Iterator[Trial]:
        for command in self._settings.run:
            yield Trial(Evidence.COMMAND, f"`{command}`", command, Path.cwd())

    def _needs(self, claim: Claim, site: Site) -> bool:
        if any(map(self._difference, claim.sites)):
            return False
        return bool(self._missing(claim)) or (site in claim.sites and not self._results[site])

    def _missing(self, claim: Claim) -> list[Line]:
        return [line for line in claim.lines if line not in self._covered]

    def _difference(self, site: Site) -> Verification | None:
        return next((found for found in self._results[site] if not found.passed), None)

    def _attempt(self, trial: Trial, sites: Collection[Site]) -> None:
        if isinstance(command := trial.action, str):
            if command not in self._commands_tried:
                # A command's inputs are real for each site that it reaches.
                self._commands_tried[command] = self._compare(trial, list(self._numbers))
            trouble = self._commands_tried[command]
        elif found := self._with_recipes(trial, sites):
            trial, trouble = found, self._compare(found, sites)
        else:
            return
        for site in sites:
            if (trial.label, site) not in self._judged:
                self._obstacles[site].append(f"{trial.label} {trouble or 'never reached it'}")

    def _with_recipes(self, trial: Trial, sites: Collection[Site]) -> Trial | None:
        """The search runs apart, so that both versions then make exactly the same calls."""
        if not isinstance(trial.action, Program) or not trial.action.targets:
            return trial
        self._progress("searching for arguments")
        run = self._old.observe(trial, Probes({self._numbers[s]: s for s in sites}, (), ()))
        if found := run.messages.get("recipes"):
            program = replace(trial.action, targets=[], **found)
            return replace(trial, label=f"made-up arguments for `{found['name']}`", action=program)
        for site in sites:
            problem = run.trouble or f"did not work, beginning with {run.failure}"
            self._obstacles[site].append(f"{trial.label} {problem}")
        return None

    def _compare(self, trial: Trial, sites: Collection[Site]) -> str | None:
        """Returns what went wrong in the old version, if anything did."""
        wanted = {self._numbers[site] for site in sites}
        old = functools.partial(self._old.observe, trial, self._probes)
        new = functools.partial(self._new.observe, self._programs.in_new_terms(trial), self._probes)
        self._progress(f"running the old version with {trial.label}")
        before = old()
        if any(record.owner in wanted for record in before.records):
            self._progress(f"running the new version with {trial.label}")
            wide = functools.cache(lambda: (old(wide=True), new(wide=True)))
            runs = Runs(before, new(), functools.cache(old), wide, self._old.rig.crosses_versions)
            self._facts |= dict.fromkeys(runs.after.facts - set(self._facts), trial)
            for number, found in self._judge.judged(trial, runs, wanted).items():
                self._judged.add((trial.label, self._probes.sites[number]))
                self._note(self._probes.sites[number], found.verification, found.lines)
        return before.trouble or (before.failure and f"failed with {before.failure}")

    def _note(self, site: Site, result: Verification, lines: Collection[Line]) -> None:
        asked, used = self._settings.device, result.device
        if asked and used and asked not in used and not self._old.rig.has_virtual_devices:
            self._obstacles[site].append(f"{result.source} ran on {used}, and not on the {asked}")
        elif result.verdict is Verdict.UNVERIFIED:
            self._obstacles[site].append(str(result.reason))
        else:
            self._results[site].append(result)
            self._covered.update(lines)


def _through(claim: Claim, site: Site) -> str:
    return "" if site.new is claim.change.new else f"in its user `{site.new.name}`, "


def _advised(reasons: list[str], prefix: str = "") -> Verification:
    said = "; ".join(list(dict.fromkeys(reasons))[:_REASONS_SHOWN])
    advice = "Name a command that does with --run"
    if missing := re.search(r"No module named '(\w+)", said):
        advice = f"Install `{missing[1]}`, or pass --python or --stub-import {missing[1]}"
    return unverified(f"{prefix}{said or 'no test or example reaches it'}. {advice}")
