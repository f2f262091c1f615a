"""What the verifier does for a repair, whose original cannot serve as the reference."""

import functools
from collections.abc import Collection, Hashable
from dataclasses import replace

from isomod.codemods.repairs.references.alignment import aligned
from isomod.codemods.repairs.references.eager import check_eager
from isomod.codemods.repairs.references.extremes import check_extremes
from isomod.codemods.repairs.references.probes import reference_setup, runs_eagerly
from isomod.rewrite import Rewrite
from isomod.verify.checks import Check, CheckContext, Results
from isomod.verify.judge import Runs
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered


class _ReferenceCheck(Check):
    def kind_of(self, rewrite: Rewrite) -> Hashable:
        return runs_eagerly(rewrite), not rewrite.reference

    def prepared(self, setup: Setup, observed: Numbered, under_way: Collection[Rewrite]) -> Setup:
        own = reference_setup(observed, under_way)
        return replace(own, probes=(*setup.probes, *own.probes), replays=setup.replays)

    def aligned(self, runs: Runs, observed: Numbered) -> Runs:
        if not any(rewrite.reference for rewrite in observed.values()):
            return runs
        return runs.amended(functools.partial(aligned, rewrites=observed))

    def amended(self, results: Results, context: CheckContext) -> Results:
        return check_extremes(check_eager(results, context), context)


REFERENCE_CHECK = _ReferenceCheck()
