"""How far the search for evidence on a batch of rewrites has got, in a form that can be stored."""

import msgspec

from isomod.results import Verification
from isomod.verify.trial import Trial


class Pass(msgspec.Struct):
    """A trial, the `rewrites` that it verified, and the `sets` of rewrites that it passed with."""

    trial: Trial
    rewrites: list[int]
    sets: list[frozenset[int]]


class Checkpoint(msgspec.Struct, kw_only=True):
    """Rewrites go by their positions in the batch. Those in `searched` have no trial left."""

    commands_tried: int
    searched: set[int]
    has_tried_patterns: bool
    results: dict[int, list[Verification]]
    obstacles: dict[int, list[str]]
    steps: dict[int, set[str]]
    passes: list[Pass]
