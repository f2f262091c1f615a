"""What a test says about the code under it."""

import ast
import re

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import refers_to
from isomod.analysis.model.syntax import last_name, walk_tree
from isomod.analysis.values.domain import NONE, UNKNOWN, Const, Data, Form, Value
from isomod.analysis.values.frames import Frame
from isomod.analysis.values.variables import read, write

_REVEALS_TRACING = re.compile(
    r"jax\..*(Tracer\w*|Concret\w+|is_concrete|trace_state_clean|cur_sublevel|disable_jit)$"
)
_ARRAY_TYPE = re.compile(r"\b(Array|DeviceArray|(jnp|jp|jax\.numpy)\.ndarray)\b")
_CATCHES_TRACERS = re.compile(r"(?i)tracer|concret|\b(Base)?Exception\b|TypeError|IndexError")


def truth(value: Value) -> bool | None:
    return bool(value.value) if isinstance(value, Const) else None


def asks_about_tracing(frame: Frame, test: ast.expr) -> bool:
    """Code under such a test knows what it is doing, so nothing is claimed of it."""
    return frame.trace is not None and _mentions_tracing(frame.module, test, 3)


@remembered
def _mentions_tracing(module: Module, code: ast.AST, hops: int) -> bool:
    """Looks through the variables and the project's functions that the code uses."""
    for node in walk_tree(code):
        found = refers_to(module, node) if isinstance(node, ast.Name | ast.Attribute) else None
        if isinstance(found, str) and _REVEALS_TRACING.match(found):
            return True
        if hops and isinstance(found, Function):
            if _mentions_tracing(found.module, found.node, hops - 1):
                return True
        elif hops and isinstance(node, ast.Name) and (value := module.only_value(node)):
            if _mentions_tracing(module, value, hops - 1):
                return True
    return False


def expects_tracer_errors(node: ast.Try | ast.TryStar) -> bool:
    return any(
        h.type is None or _CATCHES_TRACERS.search(ast.unparse(h.type)) for h in node.handlers
    )


def runs_eagerly(node: ast.With | ast.AsyncWith) -> bool:
    names = {last_name(getattr(item.context_expr, "func", item)) for item in node.items}
    return bool(names & {"ensure_compile_time_eval", "disable_jit", "eval_context", "suppress"})


def assume(frame: Frame, test: ast.expr, holds: bool) -> None:
    """Narrows variables to what they can be where a test came out this way."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            assume(frame, inner, not holds)
        case ast.BoolOp(op=operator, values=parts) if isinstance(operator, ast.And) == holds:
            for part in parts:
                assume(frame, part, holds)
        case ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            if isinstance(op, ast.Is) == holds and name.id in frame.scope.bindings:
                write(frame, name, NONE)
        case ast.Compare(left=ast.Call(func=ast.Name(id="type"), args=[subject])):
            _forget(frame, subject)
        case ast.Call(func=ast.Name(id="isinstance"), args=[subject, types]):
            if bool(_ARRAY_TYPE.search(ast.unparse(types))) != holds:
                _forget(frame, subject)
        case ast.Call(func=callee, args=[subject, *_]):
            called = last_name(callee) or ""
            if called in (("isscalar", "callable") if holds else ("hasattr", "is_array")):
                _forget(frame, subject)


def _forget(frame: Frame, subject: ast.expr) -> None:
    while isinstance(subject, ast.Subscript | ast.Attribute):
        subject = subject.value
    if isinstance(subject, ast.Name) and isinstance(value := read(frame, subject), Data):
        is_tree = value.form is Form.TREE
        write(frame, subject, Data(value.level, Form.PART) if is_tree else UNKNOWN)
