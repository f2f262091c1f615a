"""Macros and attributes that only decorate a declaration, and that a parser trips over."""

import re
from collections.abc import Iterator, Mapping, Sequence

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.reading.directives import Macro
from isomod.cuda_rewrites.reading.text import Range, closing_bracket

Macros = Mapping[str, Sequence[Macro]]

_KEYWORDS = frozenset(
    {"__device__", "__host__", "__global__", "__forceinline__", "__noinline__", "__inline__"}
    | {"inline", "static", "constexpr", "extern", "__restrict__", "__grid_constant__"}
)
_ATTRIBUTES = (
    r"(?:__attribute__|__declspec|__align__|__launch_bounds__|__cluster_dims__|__maxnreg__|_Pragma)"
)
_MOST_EXPANSIONS = 8


def decorations(code: str, macros: Macros) -> Iterator[Range]:
    for found in re.finditer(rf"\b{_ATTRIBUTES}\s*(?=\()", code):
        if end := closing_bracket(code, found.end()):
            yield found.start(), end
    verdicts: dict[str, bool] = {"__grid_constant__": True}
    for word in re.finditer(r"(?<![\w.>:])[A-Za-z_]\w*(?=\s+[A-Za-z_:~\[])", code):
        name = word.group()
        if name not in verdicts:
            verdicts[name] = name not in _KEYWORDS and _is_decoration(name, macros)
        if verdicts[name]:
            yield word.span()


def expansions(name: str, macros: Macros, depth: int = _MOST_EXPANSIONS) -> set[str]:
    """The words that a name can stand for, under any of its definitions."""
    definitions = [macro for macro in macros.get(name, ()) if macro.parameters is None]
    if name in _KEYWORDS or not definitions or depth == 0:
        return {name}
    bodies = (re.sub(rf'{_ATTRIBUTES}\s*\(.*\)|\[\[.*\]\]|"C"', "", m.body) for m in definitions)
    words = {word for body in bodies for word in re.findall(r"\w+|\S", body)}
    return {part for word in words for part in expansions(word, macros, depth - 1)}


def always_expands_to(
    name: str, wanted: set[str], macros: Macros, depth: int = _MOST_EXPANSIONS
) -> bool:
    """Whether each definition of a name holds one of the wanted words."""
    if name in wanted or name not in macros or depth == 0:
        return name in wanted
    return all(
        any(always_expands_to(w, wanted, macros, depth - 1) for w in re.findall(r"\w+", macro.body))
        for macro in macros[name]
    )


def _is_decoration(name: str, macros: Macros) -> bool:
    if name in macros:
        return expansions(name, macros) <= _KEYWORDS
    return Hint.DECORATES.fits(name)
