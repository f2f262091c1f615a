"""How one run is made, besides its trial and its side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from isomod.rewrite import Rewrite
from isomod.verify.sides import Numbered, Side

# Takes a side, the rewrites that are observed, and those that the side has applied.
Probes = Callable[[Side, Numbered, list[Rewrite]], None]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`config` is passed to the runtime. `also_applied` are more rewrites for the rewritten side.

    With `replays`, a command's calls are varied once it has ended.
    """

    probes: tuple[Probes, ...] = ()
    without_jit: bool = False
    replays: bool = False
    config: Mapping[str, object] = field(default_factory=dict)
    also_applied: tuple[Rewrite, ...] = ()
