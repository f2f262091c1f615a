"""The text of the helpers, with only the parts that their sites use.

In a template, a line that ends in `#: a b&-c` is kept if there is a part `a`, or a `b` and no `c`.
"""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template

from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def
from isomod.analysis.model.transforms import ROW_HELPER, Transform
from isomod.matchers.sharding.pmap_options import (
    DONATED,
    OPTIONS,
    STATIC,
    Options,
    is_immutable,
    options_by_use,
)
from isomod.matchers.sharding.pmap_sites import PmapSite

ROWS, GRID = ROW_HELPER, "map_grid"
FILE_NAME = f"{ROWS}.py"
IMPORTS = ("import functools", "import jax", "from jax.experimental import multihost_utils as mh")
# A name that may be None, a function that may be wrapped again, and an option such as a list.
NAMELESS, REMADE, UNHASHABLE = TRAITS = "nameless", "remade", "unhashable"

# Options of pmap, and traits.
Parts = frozenset[str]

_DEFAULTS = {"in_axes": "0", "out_axes": "0", STATIC: "()", "devices": "None", DONATED: "()"}


def parts_for(sites: Iterable[PmapSite]) -> Parts:
    parts: set[str] = set()
    for site in sites:
        for use, options in zip(site.uses, options_by_use(site), strict=True):
            parts |= options.keys() & {*OPTIONS}
            parts |= {NAMELESS} if _may_be_nameless(options) else set()
            parts |= {REMADE} if _may_be_remade(use) else set()
            values = (found.value for name, found in options.items() if name in OPTIONS)
            parts |= set() if all(map(is_immutable, values)) else {UNHASHABLE}
    return frozenset(parts)


@cache
def helper_code(name: str, parts: Parts, unnamed_axis: str) -> str:
    options = [option for option in OPTIONS if option in parts]
    is_static, has_in, has_out = (part in parts for part in (STATIC, "in_axes", "out_axes"))
    tags = {*parts, *["static"] * is_static}
    if REMADE in parts:
        tags.add("keyed" if UNHASHABLE in parts else "cached")
    lines = []
    for line in Path(__file__).with_name(f"{name}.py.in").read_text("utf-8").splitlines():
        code, _, wanted = line.partition("  #: ")
        options_met = (all(_holds(t, tags) for t in option.split("&")) for option in wanted.split())
        if not wanted or any(options_met):
            lines.append(f"{code}\n")
    return Template("".join(lines)).substitute(
        unnamed=f'"{unnamed_axis}"',
        options="".join(f", {option}={_DEFAULTS[option]}" for option in options),
        option_names="".join(f", {option}" for option in options),
        keys=", count" * has_in + ", fixed" * is_static,
        donation=f", {DONATED}=donated" * (DONATED in parts),
        in_specs="in_specs" if has_in else "spec",
        out_specs="out_specs" if has_out else "spec",
        local_in="each(spec_for, axes)" if has_in else "spec",
        local_out="each(spec_for, out_axes)" if has_out else "spec",
    )


def _holds(tag: str, tags: set[str]) -> bool:
    return tag[1:] not in tags if tag.startswith("-") else tag in tags


def _may_be_nameless(options: Options) -> bool:
    axis = options.get("axis_name")
    # An instance can override what its class says.
    return axis is not None and (
        not isinstance(axis.value, str) or isinstance(axis.node, ast.Attribute)
    )


def _may_be_remade(use: Transform) -> bool:
    """pmap compiles a function once however often it wraps it, unless the function is new."""
    module, target = use.module, use.target
    if isinstance(target, Def | ast.Lambda | ast.Call):
        return False
    function = function_of(module, target)
    is_new = function and module.contains(module.frame(use.node).node, function.node)
    return bool(module.loops(use.node) or (module.function(use.node) and not is_new))
