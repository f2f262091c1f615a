"""Reads pmap's options, and writes its axes as partition specs."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, Value, base_classes, qualified_name, refers_to
from isomod.analysis.model.syntax import all_parameters, brief, last_name, parameter_defaults
from isomod.rewrite import Declined

RENAMED = {
    "in_axes": "in_specs",
    "out_axes": "out_specs",
    "static_broadcasted_argnums": "static_argnums",
}
_KEPT = ("fun", "axis_name", "donate_argnums", "devices")
_WITHOUT_COUNTERPART = {
    "backend": "`backend` has no counterpart; pass `devices=jax.devices(backend)` instead",
    "axis_size": "`axis_size` has no counterpart, since the mesh follows the arguments",
}


class Unknown:
    """The type of `UNKNOWN`, a value that only a run could tell."""


UNKNOWN = Unknown()


@dataclass(frozen=True)
class Option:
    """`argument` is the keyword, or the value itself where it is passed by position."""

    module: Module
    argument: ast.keyword | ast.expr

    @property
    def node(self) -> ast.expr:
        return self.argument.value if isinstance(self.argument, ast.keyword) else self.argument

    @property
    def value(self) -> object:
        return constant_value(self.module, self.node)


Options = dict[str, Option]


def options_of(module: Module, call: ast.Call) -> Options:
    """For `pmap(f, ...)` and `partial(pmap, ...)` alike."""
    if any(isinstance(argument, ast.Starred) for argument in call.args) or len(call.args) > 2:
        raise Declined("its positional arguments cannot be read")
    options = {"axis_name": Option(module, call.args[1])} if call.args[1:] else {}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise Declined(f"the options in {brief(keyword)} cannot be read")
        if keyword.arg not in (*_KEPT, *RENAMED):
            reason = _WITHOUT_COUNTERPART.get(keyword.arg)
            raise Declined(reason or f"`{keyword.arg}` is not an option of the current pmap")
        options[keyword.arg] = Option(module, keyword)
    return options


def constant_value(module: Module, node: ast.expr, hops: int = 4) -> object:
    """A literal, or a variable that is assigned one once, or else `UNKNOWN`."""
    match node:
        case ast.Name() | ast.Attribute() if hops:
            found = refers_to(module, node)
            if isinstance(found, Value):
                return constant_value(found.module, found.node, hops - 1)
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


def require_string(axis: Option) -> None:
    """`P(None)` would replicate what pmap, given no name, still splits."""
    module, node = axis.module, axis.node
    if not isinstance(node, ast.Constant | ast.Name | ast.Attribute) or any(
        isinstance(part, ast.Call) for part in ast.walk(node)
    ):
        raise Declined(f"the specs would repeat the axis name {brief(node)}; put it in a variable")
    # An instance can override what its class says.
    if isinstance(axis.value, str) and not isinstance(node, ast.Attribute):
        return
    if not isinstance(axis.value, str | Unknown | None):
        raise Declined(f"the axis name {brief(node)} is not a string")
    declarations = list(_declarations(module, last_name(node) or ""))
    code = re.escape(ast.unparse(node))
    is_tested = re.search(rf"\b{code} is (not )?None|\bif (not )?{code}\b", module.source.text)
    is_optional = any(re.search(r"\b(None|Optional)\b", ast.unparse(d)) for d in declarations)
    is_optional |= axis.value is None
    is_declared = isinstance(axis.value, str) or any(
        ast.unparse(found) == "str" or isinstance(constant_value(module, found), str)
        for found in declarations
    )
    if is_tested or is_optional or not (is_declared or _names_a_collective(module, node)):
        raise Declined(f"the axis name {brief(node)} may be None, and a mesh axis needs a name")


@dataclass
class SpecWriter:
    """`spec` spells PartitionSpec and `axis` its name. `inlined` notes the variables it read."""

    spec: str
    axis: str
    inlined: list[ast.Name] = field(default_factory=list)

    def of_value(self, axes: object) -> str:
        match axes:
            case None:
                return f"{self.spec}()"
            case int() if type(axes) is int and axes >= 0:
                return f"{self.spec}({'None, ' * axes}{self.axis})"
            case tuple():
                return f"({', '.join(map(self.of_value, axes))}{',' * (len(axes) == 1)})"
            case list():
                return f"[{', '.join(map(self.of_value, axes))}]"
            case dict():
                return f"{{{', '.join(f'{k!r}: {self.of_value(v)}' for k, v in axes.items())}}}"
        raise Declined(f"a spec cannot state the axis {axes!r}; count it from the front")

    def of_code(self, module: Module, node: ast.expr) -> str:
        """Keeps the layout and the comments of the containers."""
        parts = _axes_within(module, node)
        if parts is None:
            return self.of_value(self._leaf(module, node))
        text, span = module.source.text, module.span(node)
        pieces, done = [], span.start
        for part in sorted(parts, key=lambda part: module.span(part).start):
            pieces += [text[done : module.span(part).start], self.of_code(module, part)]
            done = module.span(part).end
        return "".join([*pieces, text[done : span.end]])

    def _leaf(self, module: Module, node: ast.expr) -> object:
        value = constant_value(module, node)
        # An attribute can be overridden, and a dict can be changed through another read.
        if isinstance(node, ast.Name) and (scope := module.owner(node)):
            is_private = len(module.reads(scope, node.id)) == 1 and module.only_value(node)
            value = value if is_private or _is_immutable(value) else UNKNOWN
            self.inlined.append(node)
        elif isinstance(node, ast.Attribute):
            is_global = isinstance(refers_to(module, node.value), Module)
            value = value if is_global and _is_immutable(value) else UNKNOWN
        if value is UNKNOWN:
            raise Declined(f"the axes {brief(node)} are computed, so no spec can be written")
        return value


def _axes_within(module: Module, node: ast.expr) -> list[ast.expr] | None:
    """The parts of a container that are axes themselves. None for anything else."""
    match node:
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Dict(values=items):
            return items
        case ast.Starred(value=inner):
            return [inner]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BinOp(left=ast.Tuple() as items, op=ast.Mult()):
            return [items]
        case ast.BinOp(op=ast.Mult(), right=ast.Tuple() as items):
            return [items]
        case ast.BinOp(op=ast.Add()) if any(isinstance(n, ast.Tuple) for n in ast.walk(node)):
            return [node.left, node.right]
        case ast.Call(func=callee):
            made = refers_to(module, callee)
            # Other classes may keep an integer as metadata and not as a leaf.
            if (made == "builtins.dict" and not node.args) or (
                isinstance(made, Class) and "typing.NamedTuple" in base_classes(made)
            ):
                fields = made.node.body if isinstance(made, Class) else []
                if not any(isinstance(f, ast.AnnAssign) and f.value for f in fields):
                    return [*node.args, *(keyword.value for keyword in node.keywords)]
    return None


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return not isinstance(value, list | dict)


def _declarations(module: Module, name: str) -> Iterator[ast.expr]:
    """The annotations, defaults and assigned values of everything in a module with that name."""
    for function in module.nodes(ast.FunctionDef):
        for parameter in all_parameters(function):
            if parameter.arg == name.lstrip("_") or parameter.arg == name:
                default = parameter_defaults(function).get(parameter.arg)
                yield from filter(None, (parameter.annotation, default))
    for annotated in module.nodes(ast.AnnAssign):
        if last_name(annotated.target) == name:
            yield from filter(None, (annotated.annotation, annotated.value))
    for assignment in module.nodes(ast.Assign):
        if name in map(last_name, assignment.targets):
            yield assignment.value


def _names_a_collective(module: Module, axis: ast.expr) -> bool:
    return any(
        last_name(argument) == last_name(axis)
        for call in module.nodes(ast.Call)
        for argument in (*call.args, *(keyword.value for keyword in call.keywords))
        if (qualified_name(module, call.func) or "").startswith("jax.lax.")
    )
