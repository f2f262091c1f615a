"""Reads the options of a pmap."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Value, refers_to
from isomod.analysis.model.syntax import brief
from isomod.matchers.sharding.pmap_sites import PmapSite
from isomod.rewrite import Declined

STATIC, DONATED = "static_broadcasted_argnums", "donate_argnums"
# In the order of pmap's signature.
OPTIONS = ("in_axes", "out_axes", STATIC, "devices", DONATED)
_WITHOUT_COUNTERPART = {
    "backend": "`backend` has no counterpart; pass `devices=jax.devices(backend)` instead",
    "axis_size": "`axis_size` has no counterpart, since the mesh follows the arguments",
}


class Unknown:
    """The type of `UNKNOWN`, a value that only a run could tell."""


UNKNOWN = Unknown()


@dataclass(frozen=True)
class Option:
    module: Module
    node: ast.expr

    @property
    def value(self) -> object:
        return constant_value(self.module, self.node)


Options = dict[str, Option]


def options_by_use(site: PmapSite) -> list[Options]:
    """For each of `site.uses`, with those of its alias. Raises `Declined` for unknown ones."""
    shared = _options_of(site.module, site.call) if site.call else {}
    return [
        shared | _options_of(use.module, use.node)
        if isinstance(use.node, ast.Call) and use.node is not site.node
        else shared
        for use in site.uses
    ]


def _options_of(module: Module, call: ast.Call) -> Options:
    """For `pmap(f, ...)` and `partial(pmap, ...)` alike."""
    if any(isinstance(argument, ast.Starred) for argument in call.args) or len(call.args) > 2:
        raise Declined("its positional arguments cannot be read")
    options = {"axis_name": Option(module, call.args[1])} if call.args[1:] else {}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise Declined(f"the options in {brief(keyword)} cannot be read")
        if keyword.arg not in ("fun", "axis_name", *OPTIONS):
            reason = _WITHOUT_COUNTERPART.get(keyword.arg)
            raise Declined(reason or f"`{keyword.arg}` is not an option of the current pmap")
        if keyword.arg != "fun":
            options[keyword.arg] = Option(module, keyword.value)
    return options


def value_of_option(options: Options, name: str, default: object = None) -> object:
    return options[name].value if name in options else default


def argument_numbers(options: Options, name: str) -> tuple[int, ...] | None:
    """None where only a run could tell them."""
    value = value_of_option(options, name, ())
    numbers = tuple(value) if isinstance(value, tuple | list | set) else (value,)
    integers = tuple(number for number in numbers if isinstance(number, int))
    return integers if len(integers) == len(numbers) else None


def constant_value(module: Module, node: ast.expr, hops: int = 4) -> object:
    """A literal, or a variable that is assigned an immutable one once, or else `UNKNOWN`."""
    match node:
        case ast.Name() | ast.Attribute() if hops:
            found = refers_to(module, node)
            if isinstance(found, Value):
                value = constant_value(found.module, found.node, hops - 1)
                return value if is_immutable(value) else UNKNOWN
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            match constant_value(module, node.left, hops), constant_value(module, node.right, hops):
                case tuple() as left, tuple() as right if isinstance(node.op, ast.Add):
                    return left + right
                case (tuple() as items, int(times)) | (int(times), tuple() as items):
                    return items * times
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNKNOWN


def is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(is_immutable, value))
    return not isinstance(value, list | dict | set | Unknown)
