"""Turns an expression into a `Term`, through variables, macros, constants and small functions."""

import operator as python
import re
import zlib
from collections.abc import Callable
from contextlib import suppress

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import callees, space_of
from isomod.cuda_rewrites.analysis.device.control import Guard, enclosing, guards_apart
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, outer_declarations
from isomod.cuda_rewrites.analysis.device.frames import Frame, group_of, parsed, template_parameters
from isomod.cuda_rewrites.analysis.device.syntax import (
    LOOPS,
    bare,
    called_name,
    contains,
    integer,
    last_name,
    only,
    operator,
    part,
    receiver,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import Term, Varies
from isomod.cuda_rewrites.analysis.functions import Space
from isomod.cuda_rewrites.analysis.types import layout_of
from isomod.cuda_rewrites.analysis.variables import arguments_of

_DEEPEST_FRAME = 12
_MOST_CHANGES = 64
_UNARY: dict[str, Callable[..., int]] = {
    "!": python.not_,
    "not": python.not_,
    "-": python.neg,
    "~": python.inv,
    "+": python.pos,
}
_EXACT: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "umin": min,
    "umax": max,
    "__mul24": python.mul,
    "__umul24": python.mul,
}
_PURE = re.compile(r"__ld\w\w?|is(nan|inf|finite)|(f?abs|sqrt|exp|log|fmin|fmax)f?|__half2float")
_NAMES = ("identifier", "qualified_identifier", "type_identifier", "true", "false", "null")


def value(frame: Frame, node: Node | None) -> Term:
    if node is None:
        return terms.unknown("", varies=Varies.OPAQUE)
    if node not in frame.terms:
        # Stands in while it is worked out, for a macro or a constant that names itself.
        frame.terms[node] = terms.unknown(text(node), node.start_byte, Varies.OPAQUE)
        if len(list(frame.chain())) < _DEEPEST_FRAME and not node.has_error:
            # Generated code can nest deeper than Python does, and then the placeholder stays.
            with suppress(RecursionError):
                frame.terms[node] = _value(frame, bare(node)) or frame.terms[node]
    return frame.terms[node]


def truth(frame: Frame, guard: Guard) -> Term:
    """Whether a thread that comes to a guard enters its arm."""
    condition = value(frame, guard.condition)
    if guard.statement.type != "switch_statement":
        return terms.applied(bool if guard.holds else python.not_, condition)
    cases = [part(case, "value") for case in guard.statement.children[-1].named_children]
    own = part(guard.arm, "value")
    labels = [value(frame, label) for label in ([own] if own else cases) if label]
    return terms.applied(lambda key, *keys: (key in keys) == bool(own), condition, *labels)


def address(frame: Frame, target: Node) -> Term:
    target = bare(target)
    inner = part(target, "argument")
    if target.type == "subscript_expression":
        return terms.applied(python.add, value(frame, inner), value(frame, part(target, "indices")))
    if target.type == "pointer_expression":
        return value(frame, inner)
    if target.type == "field_expression" and inner:
        return value(frame, inner) if operator(target) == "->" else address(frame, inner)
    variable = frame.variable(target)
    if variable and variable.initial and variable.says("&|atomic_ref"):
        return address(frame, only(variable.initial))
    return terms.unknown(text(target)) if target.type in _NAMES else value(frame, target)


def extents(frame: Frame, node: Node) -> list[Term] | None:
    """The three sizes of a `dim3`, or of a number given for one. None if they cannot be read."""
    node = bare(node)
    variable = frame.variable(node)
    if variable and variable.says(r"\b(dim3|auto)\b"):
        return _held_extents(frame, variable, node)
    sizes = [node]
    if node.type in ("argument_list", "initializer_list", "parameter_list"):
        sizes = node.named_children
    elif node.type == "call_expression" and called_name(node) == "dim3":
        sizes = arguments_of(node)
    elif node.type == "compound_literal_expression":
        sizes = node.children[-1].named_children
    return [*(value(frame, size) for size in sizes), *[terms.constant(1)] * 3][:3]


def _held_extents(frame: Frame, variable: Declaration, use: Node) -> list[Term] | None:
    held: list[Term] | None = [terms.constant(1)] * 3
    if variable.is_parameter:
        given = frame.bound.get(variable.name)
        held = extents(frame.caller, given) if frame.caller and given else None
    elif variable.initial:
        held = None if contains(variable.initial, use) else extents(frame, variable.initial)
    for change in variable.changes:
        apart, right = guards_apart(change, use), part(change, "right")
        if change.type == "call_expression" or change.end_byte > use.start_byte or apart is None:
            continue
        axis = text(part(change, "left")).removeprefix(variable.name).lstrip(".")
        if apart or right is None or operator(change) != "=":
            held = None
        elif not axis:
            held = extents(frame, right)
        elif held:
            held = [
                value(frame, right) if a == axis else old
                for a, old in zip("xyz", held, strict=True)
            ]
    return held


def _value(frame: Frame, node: Node) -> Term | None:
    kind, inner = node.type, part(node, "argument")
    if kind == "number_literal":
        number = integer(text(node))
        return terms.unknown(text(node)) if number is None else terms.constant(number)
    if kind in (*_NAMES, "field_expression") and text(node) in terms.BUILT_INS:
        return terms.BUILT_INS[text(node)]
    if kind in _NAMES:
        return _named(frame, node)
    if kind in ("type_descriptor", "parameter_declaration"):
        return value(frame, part(node, "type"))
    if kind == "binary_expression":
        left, right = value(frame, part(node, "left")), value(frame, part(node, "right"))
        return terms.combined(operator(node), left, right)
    if kind == "unary_expression":
        return terms.applied(_UNARY.get(operator(node), python.inv), value(frame, inner))
    if kind == "conditional_expression":
        fields = ("condition", "consequence", "alternative")
        return terms.chosen(*(value(frame, part(node, field)) for field in fields))
    if kind == "sizeof_expression":
        layout = layout_of(text(node).removeprefix("sizeof").strip("( )"), None)
        size = terms.constant(layout.size if layout else 4)
        return size if layout else Term(size.at, Varies.INPUT, {text(node): size.at})
    if kind == "call_expression":
        return _returned(frame, node)
    if kind == "pointer_expression" and inner and operator(node) == "&":
        return address(frame, inner)
    if kind == "field_expression" and inner:
        field, variable = last_name(node), frame.variable(inner)
        sizes = extents(frame, inner) if variable and variable.says(r"\bdim3\b") else None
        if sizes and field in ("x", "y", "z"):
            return sizes["xyz".index(field)]
        whole = value(frame, inner)
        return terms.loaded(text(node), whole, terms.constant(zlib.crc32(field.encode())))
    if kind in ("subscript_expression", "pointer_expression"):
        return terms.loaded(text(node), address(frame, node))
    return None


def _named(frame: Frame, node: Node) -> Term | None:
    name = last_name(node)
    if variable := frame.variable(node):
        return _held(frame, variable, node)
    if frame.caller and name in frame.bound:
        return value(frame.caller, frame.bound[name])
    if frame.function and any(name in head for head in template_parameters(frame.function)):
        return _unseen_constant(frame, name)
    if macros := [m for m in frame.file.macros.get(name, ()) if m.parameters is None]:
        return value(Frame(frame.file, caller=frame), parsed(frame.file, macros[-1].body))
    outer = outer_declarations(frame.file, name)
    if len({text(found.initial) for found in outer}) == 1 and outer[0].says(r"\bconst(expr)?\b"):
        if outer[0].initial:
            return value(Frame(frame.file, caller=frame), only(outer[0].initial))
    is_fixed = node.type == "qualified_identifier" or all(d.says(r"\bconst") for d in outer)
    if is_fixed and not any(found.says("__device__|__constant__") for found in outer):
        return _unseen_constant(frame, text(node))
    return terms.unknown(text(node))


def _unseen_constant(frame: Frame, name: str) -> Term:
    """Its author chose it to suit the launch, so an example with any other value proves nothing."""
    if Hint.WARP_SIZE.fits(name):
        return terms.BUILT_INS["warpSize"]
    user = next((found.function for found in frame.chain() if found.function), None)
    is_host = user is None or space_of(user) == Space.HOST
    return terms.unknown(name) if is_host else terms.OPEN_SIZE


def _held(frame: Frame, variable: Declaration, use: Node) -> Term:
    """Replays the assignments before a use, and then those of earlier passes of a loop."""
    place = variable.declarator.start_byte
    if variable.is_shared or variable.says(r"\[|\bstatic\b(?!.*const)"):
        return terms.unknown(variable.name, place)
    assignments = sum(change.type != "call_expression" for change in variable.changes)
    # An assignment through a reference may be to memory that the whole block then reads.
    is_stored_through = assignments > 0 and not variable.is_parameter and variable.says("&")
    if assignments > _MOST_CHANGES or is_stored_through:
        return terms.unknown(variable.name, place, Varies.OPAQUE)
    if variable.is_parameter and frame.caller and variable.name in frame.bound:
        held = value(frame.caller, frame.bound[variable.name])
    elif variable.initial and not variable.is_parameter:
        held = value(frame, only(variable.initial))
    else:
        is_kernel = frame.function and space_of(frame.function) in (Space.KERNEL, Space.HOST)
        held = terms.unknown(variable.name, place, Varies.INPUT if is_kernel else Varies.OPAQUE)
    repeated = []
    for change in variable.changes:
        loop = enclosing(change, *LOOPS)
        is_update = contains(part(loop, "update"), change)
        if change.end_byte <= use.start_byte and not is_update:
            held = _after(frame, variable, change, use, held)
        elif loop and contains(loop, use) and not contains(part(loop, "body"), variable.declarator):
            repeated.append((loop, change))
    for loop, change in repeated:
        if operator(change) in ("+=", "-=", "++", "--") and not contains(change, use):
            step = value(frame, part(change, "right")) if "=" in operator(change) else None
            total = terms.applied(
                python.mul, step or terms.constant(1), terms.passes(loop.start_byte)
            )
            held = terms.combined(operator(change)[0], held, total) or held
    return held


def _after(frame: Frame, variable: Declaration, change: Node, use: Node, held: Term) -> Term:
    fresh = terms.unknown(variable.name, change.start_byte, Varies.OPAQUE)
    if change.type == "gnu_asm_output_operand":
        return terms.LANE if "%laneid" in text(enclosing(change, "gnu_asm_expression")) else fresh
    if change.type == "call_expression":
        return fresh if _is_written_by(frame, variable, change) else held
    apart = guards_apart(change, use)
    if apart is None:
        return held
    symbol, right = operator(change), part(change, "right")
    if right and text(part(change, "left")) != variable.name:
        return fresh
    given = value(frame, right) if right else terms.constant(1)
    if symbol != "=":
        given = terms.combined(symbol[:-1], held, given) or fresh
    taken = [truth(frame, guard) for guard in apart if guard.statement.type not in LOOPS]
    return terms.chosen(terms.all_of(taken), given, held)


def _is_written_by(frame: Frame, variable: Declaration, call: Node) -> bool:
    given = [text(argument) for argument in arguments_of(call)]
    if variable.says(r"\bconst(expr)?\b") or frame.function is None:
        return False
    return variable.name not in given or any(
        re.fullmatch(
            r"(?!.*\bconst\b).*[^&]&[^&]*", text(found.parameters[given.index(variable.name)])
        )
        for found in callees(frame.function, call)
    )


def _returned(frame: Frame, call: Node) -> Term | None:
    name, given, group = called_name(call), arguments_of(call), receiver(call)
    if group and frame.function:
        return _of_group(group_of(frame.function, group), name)
    if name in _EXACT and len(given) == 2:
        return terms.applied(_EXACT[name], *(value(frame, argument) for argument in given))
    if _PURE.fullmatch(name):
        return terms.loaded(text(call), *(value(frame, argument) for argument in given))
    if name in ("__lane_id", "LaneId", "get_sreg_laneid"):
        return terms.LANE
    if name in ("__shfl_sync", "__shfl") and re.search(r"(/ ?\w+|>> ?5)\)?, ?0\)$", text(call)):
        # The usual way to tell the compiler that a warp's index is the same in all its lanes.
        return value(frame, given[-2])
    if macros := [m for m in frame.file.macros.get(name, ()) if m.parameters is not None]:
        bound = dict(zip(macros[-1].parameters or (), given, strict=False))
        return value(
            Frame(frame.file, None, frame, call, bound), parsed(frame.file, macros[-1].body)
        )
    found = callees(frame.function, call) if frame.function else []
    results = nodes_in(found[0], "return_statement") if len(found) == 1 else []
    if len(results) == 1 and results[0].named_children and "__sync" not in text(found[0].body):
        return value(frame.entering(found[0], call), results[0].named_children[0])
    return None


def _of_group(kind: str | None, method: str) -> Term | None:
    first = terms.applied(python.mul, terms.BUILT_INS["blockIdx.x"], terms.BLOCK_THREADS)
    return {
        ("block", "thread_rank"): terms.RANK,
        ("block", "size"): terms.BLOCK_THREADS,
        ("block", "num_threads"): terms.BLOCK_THREADS,
        ("grid", "thread_rank"): terms.applied(python.add, first, terms.RANK),
        ("tile", "thread_rank"): terms.LANE,
        ("tile", "size"): terms.constant(32),
        ("tile", "meta_group_rank"): terms.applied(lambda rank: rank // 32, terms.RANK),
        ("tile", "meta_group_size"): terms.applied(lambda n: n // 32, terms.BLOCK_THREADS),
    }.get((kind or "", method))
