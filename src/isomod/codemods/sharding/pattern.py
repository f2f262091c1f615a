"""The pattern for a site that cannot run: its options around a generated body."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from isomod.codemods.sharding.helper import FILE_NAME, NAME
from isomod.codemods.sharding.options import RENAMED, UNKNOWN, Options, SpecWriter
from isomod.rewrite import Pattern

_MADE_UP_AXIS = "axis"
# Any other order than the default shows whether the list is respected.
_MADE_UP_DEVICES = "jax.local_devices()[::-1]"


@dataclass(frozen=True)
class _Programs:
    before: str
    after: str
    label: str


def pattern_for(uses: Sequence[Options], unnamed_axis: str, helper_code: str) -> Pattern | None:
    """None where an option's value is known only to a run."""
    found = list(dict.fromkeys(_programs(options, unnamed_axis) for options in uses))
    programs = list(filter(None, found))
    if len(programs) < len(found):
        return None
    return Pattern(
        label=f"a generated body in {' and '.join(program.label for program in programs)}",
        before=_joined([program.before for program in programs]),
        after=_joined([program.after for program in programs]),
        files=((FILE_NAME, helper_code),),
    )


def argument_numbers(value: object) -> tuple[int, ...] | None:
    numbers = tuple(value) if isinstance(value, tuple | list | set) else (value,)
    integers = tuple(number for number in numbers if isinstance(number, int))
    return integers if len(integers) == len(numbers) else None


def _programs(options: Options, unnamed_axis: str) -> _Programs | None:
    values = {name: found.value for name, found in options.items() if name != "fun"}
    made_up = []
    if values.get("axis_name") is UNKNOWN:
        values["axis_name"] = _MADE_UP_AXIS
        made_up.append("axis name")
    if has_devices := values.pop("devices", None) is not None:
        made_up.append("device list")
    static = argument_numbers(values.get("static_broadcasted_argnums", ()))
    donated = argument_numbers(values.get("donate_argnums", ()))
    if static is None or donated is None or any(value is UNKNOWN for value in values.values()):
        return None
    axis, in_axes, out_axes = (
        values.get("axis_name"),
        values.get("in_axes", 0),
        values.get("out_axes", 0),
    )
    least = len(in_axes) if isinstance(in_axes, tuple) else len(static) + 2
    count = max([least, *(number + 1 for number in static)])
    if not isinstance(in_axes, tuple):
        count = max([count, *(number + 1 for number in donated)])

    old = {name: repr(value) for name, value in sorted(values.items())}
    old |= {"devices": _MADE_UP_DEVICES} if has_devices else {}
    specs = SpecWriter("jax.P", repr(unnamed_axis if axis is None else axis))
    new = {RENAMED.get(name, name): code for name, code in old.items()} | {
        "axis_name": specs.axis,
        "in_specs": specs.of_value(in_axes),
        "out_specs": specs.of_value(out_axes),
    }
    template = Template(Path(__file__).with_name("pattern.py.in").read_text("utf-8"))
    settings = repr((axis, in_axes, out_axes, static, count))
    imports = f"from {Path(FILE_NAME).stem} import {NAME}"
    caveat = f" (with a made-up {' and '.join(made_up)})" if made_up else ""
    return _Programs(
        template.substitute(imports="", settings=settings, site=_call("jax.pmap", old)),
        template.substitute(imports=imports, settings=settings, site=_call(NAME, new)),
        f"`{_call('pmap', old)}`{caveat}",
    )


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
