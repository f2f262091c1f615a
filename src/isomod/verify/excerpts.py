"""Recorded inputs, short enough to print."""

from collections.abc import Mapping

from isomod.verify.runs import Leaf, type_of
from isomod.verify.runtime.values import values_of

_LEAVES_SHOWN = 8
_ELEMENTS_SHOWN = 16
_CHARACTERS_SHOWN = 60


def excerpts(leaves: Mapping[str, Leaf]) -> tuple[str, ...]:
    values = [
        f"{path} = {_excerpt(leaf)}"
        for path, leaf in leaves.items()
        if ("data" in leaf or "literal" in leaf) and not path.endswith(".keys()")
    ]
    more = [f"and {len(values) - _LEAVES_SHOWN} more"] if len(values) > _LEAVES_SHOWN else []
    return (*values[:_LEAVES_SHOWN], *more)


def _excerpt(leaf: Leaf) -> str:
    if "data" not in leaf:
        return str(leaf["text"])[:_CHARACTERS_SHOWN]
    if leaf.get("is_summary"):
        return type_of(leaf)
    values = values_of(leaf)
    shown = values[:_ELEMENTS_SHOWN]
    text = ", ".join([*map(str, shown), *(["..."] if len(shown) < len(values) else [])])
    return text if leaf["kind"] == "Python number" else f"{type_of(leaf)} [{text}]"
