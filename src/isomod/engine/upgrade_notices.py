"""What an upgrade means besides its rewrites: pins that it has outgrown, and new random numbers."""

import re
from collections.abc import Iterator, Sequence

from isomod.analysis.model.codebase import Codebase
from isomod.matchers.legacy.stack import Stack, target_of, version_text
from isomod.matchers.legacy.table import Api
from isomod.project.environment import LIBRARIES, Version, parse_version
from isomod.project.patch import display_path
from isomod.project.pins import Pin, pins

_NEW_KEYS = (0, 5, 0)
_NEW_INITIAL_VALUES = (0, 6, 0)
_DRAWS = r"jax\.random|from jax import .*\brandom\b"


def notices_of(codebase: Codebase, replaced: Sequence[Api]) -> Iterator[str]:
    if replaced:
        yield from _outgrown_pins(codebase, replaced)
        yield from _random_numbers(codebase, replaced)


def _outgrown_pins(codebase: Codebase, replaced: Sequence[Api]) -> Iterator[str]:
    target = target_of(codebase)
    for name in ("jax", "jaxlib", *LIBRARIES):
        library = "jax" if name == "jaxlib" else name
        known = (a.since or a.deprecated or a.removed for a in replaced if a.library == library)
        needed = min(max(filter(None, known), default=(0, 0, 0)), target[library])
        # JAX has its own demands on NumPy and SciPy.
        floor = Stack(target.jax)[library] if name in ("numpy", "scipy") else (0, 0, 0)
        is_bound = any(needed) or any(floor) or library == "jax"
        for pin in pins(codebase.root, name) if is_bound and name != "python" else ():
            admits_target = version_text(target[library]) in pin.allowed
            if not pin.is_locked and (not admits_target or _lowest(pin) < needed):
                least = max(needed, floor)
                least = least if any(least) and not pin.is_exact else target[library]
                bound = f"{'==' if pin.is_exact else '>='}{version_text(least)}"
                yield (
                    f"{display_path(pin.path)}:{pin.line} asks for `{name}{pin.written}`, which "
                    f"the rewritten code has outgrown; write `{name}{bound}`"
                )


def _lowest(pin: Pin) -> Version:
    bounds = (clause.version for clause in pin.allowed if clause.operator[0] in ">=~")
    return max(map(parse_version, bounds), default=(0, 0, 0))


def _random_numbers(codebase: Codebase, replaced: Sequence[Api]) -> Iterator[str]:
    target = target_of(codebase)

    def is_older(library: str, release: Version) -> bool:
        is_shown = any(
            a.library == library and a.removed and a.removed <= release for a in replaced
        )
        bounded = any(version_text(release) not in p.allowed for p in pins(codebase.root, library))
        return target[library] >= release and (is_shown or bounded)

    is_set = codebase.files_matching(r"(?i)jax_threefry_partitionable")
    if is_older("jax", _NEW_KEYS) and codebase.files_matching(_DRAWS) and not is_set:
        yield (
            "this code is older than JAX 0.5, from which on a key gives other numbers; to keep "
            "seeded results, set `JAX_THREEFRY_PARTITIONABLE=0`"
        )
    if is_older("flax", _NEW_INITIAL_VALUES) and codebase.files_matching(re.escape(".init(")):
        yield (
            "this code is older than Flax 0.6, whose `init` gives other parameters for the same "
            "key; to keep seeded results, start from a checkpoint of the old environment"
        )
