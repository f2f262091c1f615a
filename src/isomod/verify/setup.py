"""How one run is made, besides its trial and its side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from isomod.rewrite import Rewrite
from isomod.verify.sides import Numbered, Side

# Takes a side, the rewrites that are observed, and those that the side has applied.
Probes = Callable[[Side, Numbered, list[Rewrite]], None]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`config` goes to the runtime. `also_applied` joins the rewrites of a rewritten side."""

    probes: tuple[Probes, ...] = ()
    without_jit: bool = False
    config: Mapping[str, object] = field(default_factory=dict)
    also_applied: tuple[Rewrite, ...] = ()
