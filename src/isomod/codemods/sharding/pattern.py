"""The patterns for a site that cannot run: its options around a generated body."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import NamedTuple

from isomod.codemods.sharding.helper_code import FILE_NAME, GRID, ROWS
from isomod.codemods.sharding.step_code import StepCode
from isomod.matchers.sharding.pmap_options import (
    DONATED,
    STATIC,
    UNKNOWN,
    Options,
    argument_numbers,
)
from isomod.rewrite import Layout, Pattern

_MADE_UP_AXIS = "axis"
# Any other order than the default shows whether the list is respected.
_MADE_UP_DEVICES = "jax.local_devices()[::-1]"


class _Programs(NamedTuple):
    before: str
    after: str
    label: str


def pattern_for(uses: Sequence[Options], helper_code: str) -> Pattern | None:
    """None where an option's value is known only to a run."""
    programs = list(filter(None, map(_with_helper, uses)))
    return _pattern(programs, helper_code) if len(programs) == len(uses) else None


def native_pattern(steps: Sequence[StepCode]) -> Pattern:
    return _pattern(list(map(_native, steps)))


def grid_pattern(helper_code: str) -> Pattern:
    """A nested pmap no longer runs, so two `vmap`s with its axis names stand in for it."""
    template = _template("grid_pattern")
    nested = 'jax.vmap(jax.vmap(body, axis_name="inner"), axis_name="outer")'
    before = template.substitute(imports="", site=nested)
    after = template.substitute(imports=_import_of(GRID), site=f'{GRID}(body, ("outer", "inner"))')
    return _pattern([_Programs(before, after, "two `vmap`s, for nested pmaps")], helper_code)


def _pattern(programs: Sequence[_Programs], helper_code: str | None = None) -> Pattern:
    before, after, labels = map(list, zip(*dict.fromkeys(programs), strict=True))
    return Pattern(
        label=f"a generated body in {' and '.join(labels)}",
        before=_joined(before),
        after=_joined(after),
        files=((FILE_NAME, helper_code),) if helper_code else (),
    )


def _native(step: StepCode) -> _Programs:
    code = replace(step, spell=lambda dotted: dotted, axis="AXIS", mesh="mesh")
    layouts = [[str(how) for how in side] for side in (code.arguments, code.results)]
    names, results = ([f"x{n}" for n in range(len(side))] for side in layouts)
    axes = tuple(None if how in (Layout.SHARED, Layout.STATIC) else 0 for how in code.arguments)
    static = tuple(n for n, how in enumerate(code.arguments) if how is Layout.STATIC)
    sites = (
        f"step = jax.pmap(body, AXIS, in_axes={axes}, {STATIC}={static})",
        code.wrapper("step", names, f"body({', '.join(names)})", results),
    )
    before, after = (
        _template("native_pattern").substitute(settings=repr(("axis", *layouts, n)), site=site)
        for n, site in enumerate(sites)
    )
    return _Programs(before, after, f"`pmap(body, in_axes={axes})` and its specs")


def _with_helper(options: Options) -> _Programs | None:
    values = {name: found.value for name, found in options.items()}
    made_up = []
    if values.get("axis_name") is UNKNOWN:
        values["axis_name"] = _MADE_UP_AXIS
        made_up.append("axis name")
    if has_devices := values.pop("devices", None) is not None:
        made_up.append("device list")
    static, donated = argument_numbers(options, STATIC), argument_numbers(options, DONATED)
    if static is None or donated is None or any(value is UNKNOWN for value in values.values()):
        return None
    in_axes = values.get("in_axes", 0)
    least = len(in_axes) if isinstance(in_axes, tuple) else len(static) + 2
    count = max([least, *(number + 1 for number in static)])
    if not isinstance(in_axes, tuple):
        count = max([count, *(number + 1 for number in donated)])
    codes = {name: repr(value) for name, value in sorted(values.items())}
    codes |= {"devices": _MADE_UP_DEVICES} if has_devices else {}
    template = _template("pattern")
    settings = repr((values.get("axis_name"), in_axes, values.get("out_axes", 0), static, count))
    caveat = f" (with a made-up {' and '.join(made_up)})" if made_up else ""
    return _Programs(
        template.substitute(imports="", settings=settings, site=_call("jax.pmap", codes)),
        template.substitute(imports=_import_of(ROWS), settings=settings, site=_call(ROWS, codes)),
        f"`{_call('pmap', codes)}`{caveat}",
    )


def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.py.in").read_text("utf-8"))


def _import_of(helper: str) -> str:
    return f"from {Path(FILE_NAME).stem} import {helper}"


def _call(callee: str, options: dict[str, str]) -> str:
    return f"{callee}({', '.join(['body', *(f'{name}={code}' for name, code in options.items())])})"


def _joined(programs: list[str]) -> str:
    """An alias can be used with several sets of options, and each needs globals of its own."""
    if len(programs) == 1:
        return programs[0]
    return (
        f"PROGRAMS = {programs!r}\n\n\n"
        "def cases():\n"
        "    scopes = [{} for _ in PROGRAMS]\n"
        "    for program, scope in zip(PROGRAMS, scopes):\n"
        "        exec(program, scope)\n"
        "    return [case for scope in scopes for case in scope['cases']()]\n"
    )
