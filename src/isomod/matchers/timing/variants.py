"""Whether two calls of one compiled function surely need different programs."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.syntax import brief
from isomod.analysis.origins.constants import integers, shape_of
from isomod.analysis.origins.steps import Origin


@dataclass(frozen=True)
class Variant:
    """A call's arguments, by position or keyword. Of one that has none, nothing is known."""

    arguments: tuple[tuple[int | str, Origin], ...] = ()
    static: frozenset[int | str] = frozenset()

    def difference(self, earlier: "Variant") -> str | None:
        """Such as "`x[:8]` has another shape than `x`"."""
        before = dict(earlier.arguments)
        for place, new in self.arguments:
            if (old := before.get(place)) and ast.dump(old.node) != ast.dump(new.node):
                is_static = place in self.static
                if _has_other_value(old, new) if is_static else _has_other_shape(old, new):
                    what = "static value" if is_static else "shape"
                    return f"{brief(old.node)} has another {what} than {brief(new.node)}"
        return None


def _has_other_value(old: Origin, new: Origin) -> bool:
    """A number that is written out for a warm-up is not what an option happens to be."""
    if isinstance(old.node, ast.Constant) and isinstance(new.node, ast.Constant):
        return True
    before, after = integers(old.module, old.node), integers(new.module, new.node)
    return None not in before and before.isdisjoint(after)


def _has_other_shape(old: Origin, new: Origin) -> bool:
    match old.node:
        case ast.Subscript(whole, ast.Slice(upper=ast.Constant() | ast.Name())):
            return ast.dump(whole) == ast.dump(new.node)
    before, after = shape_of(old.module, old.node), shape_of(new.module, new.node)
    if before is None or after is None:
        return False
    sizes = zip(before, after, strict=False)
    return len(before) != len(after) or any(a and b and a != b for a, b in sizes)
