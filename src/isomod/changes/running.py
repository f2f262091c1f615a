"""Runs a trial in a copy of either version."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.changes.pairing import Pairing
from isomod.changes.parts import Kind
from isomod.changes.probes import Probes, probed_side
from isomod.project.revision import Revision
from isomod.rewrite import Calls, Rewrite
from isomod.verify.rig import Rig
from isomod.verify.runner import Runner, _Launch
from isomod.verify.runs import Run
from isomod.verify.sides import Numbered, Side, region_key
from isomod.verify.trial import Trial
from isomod.verify.workspace import RUNTIME_PACKAGE

# Contents that differ from those on disk. None stands for a file that the version does not have.
Files = Mapping[Path, bytes | None]


class VersionRunner(Runner):
    def __init__(
        self, pairing: Pairing, rig: Rig, folder: Path, *, is_new: bool, files: Files
    ) -> None:
        self._version = pairing.new if is_new else pairing.old
        super().__init__(self._version, lambda _: Revision(), rig, folder)
        self._is_new, self._files = is_new, files
        moves = pairing.moves.items() if is_new else ()
        self._former_names = {new.name: old.name for old, new in moves}
        self._probes = Probes({}, (), ())

    def observe(self, trial: Trial, probes: Probes, *, wide: bool = False) -> Run:
        self._probes = probes
        return self.run(trial, as_rewrites(probes), applied=[] if self._is_new else None, wide=wide)

    def side(self, observed: Numbered, applied: Sequence[Rewrite] | None) -> Side:
        return probed_side(self._version, self._probes)

    def _launch(self, launch: _Launch, changed: dict[int, dict[str, str]]) -> Run:
        sites = self._probes.sites.items()
        awaited = [region_key(n) for n, site in sites if site.old.kind is Kind.FUNCTION]
        # Tests end by themselves, and any of them may be the one that takes a changed branch.
        if not launch.is_command or re.search(r"pytest|unittest|_test\b|\btest_", launch.command):
            awaited = ["the end"]
        config = {**launch.config, "awaited": awaited, "former names": self._former_names}
        files = {**self._files, **launch.files}
        return super()._launch(replace(launch, config=config, files=files), changed)

    def _environment(self, launch: _Launch) -> dict[str, str]:
        environment = super()._environment(launch)
        plugins = filter(None, [f"{RUNTIME_PACKAGE}.seeding", environment.get("PYTEST_PLUGINS")])
        return {**environment, "PYTEST_PLUGINS": ",".join(plugins)}


def as_rewrites(probes: Probes) -> dict[int, Rewrite]:
    """The sites as the runner and the judge take them."""
    return {
        number: Rewrite(
            edits=(),
            regions=(Calls(site.old.module.span(site.old.node)),),
            explanation="",
            measure_next="",
        )
        for number, site in probes.sites.items()
    }
