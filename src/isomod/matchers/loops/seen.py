"""What a run of the user's command tells the symbolic run. Each answer is an assumption."""

import ast
import re
from collections.abc import Iterable, Sequence

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library import about
from isomod.analysis.library.actions import KeyUse
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import brief
from isomod.analysis.observed.questions import assume, callee_of, held_by
from isomod.analysis.observed.records import Form, Held
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops.values import ARRAY, TREE, Symbol, container

_ARRAYS = frozenset({Form.JAX_ARRAY, Form.NUMPY_ARRAY})
_NARROW = re.compile(r"(b?float16|u?int(8|16)|float8\w*)\b")


def arrays_seen(module: Module, node: ast.expr) -> Symbol | None:
    """For an expression that gave only JAX arrays, alone or in pytrees."""
    symbols = {_symbol(held) for held in held_by(module, node)}
    return (symbols.pop() if len(symbols) == 1 else TREE) if symbols and all(symbols) else None


def _symbol(held: Held) -> Symbol | None:
    if held.form is Form.JAX_ARRAY:
        return ARRAY
    if held.type == "builtins.tuple" and held.parts:
        return container([_symbol(part) or Symbol(traced=True) for part in held.parts])
    if held.type == "builtins.dict" and not held.is_sorted:
        return Symbol(Kind.TREE, traced=True, is_dict=True) if held.form is Form.TREE else None
    is_model = "equinox" in held.libraries and Form.JAX_ARRAY in held.leaf_forms
    return TREE if held.form is Form.TREE or is_model else None


def is_numpy(module: Module, node: ast.expr | ast.arg) -> bool:
    return any(held.form is Form.NUMPY_ARRAY for held in held_by(module, node))


def is_narrow_numpy(module: Module, node: ast.expr | ast.arg) -> bool:
    """NumPy's float32 computes as JAX's does, so it loses nothing by becoming a tracer."""
    seen = held_by(module, node)
    if not is_numpy(module, node) or any(
        h.form not in _ARRAYS or h.dtype != "float32" for h in seen
    ):
        return False
    assume(module, node, f"{label(node)} is an array of float32")
    return True


def plain_callee(module: Module, node: ast.expr) -> Function | None:
    """The project's function that a parameter or a field held, with nothing wrapped around it."""
    function = callee_of(module, node)
    if function is None or function.receiver or any(h.is_wrapped for h in held_by(module, node)):
        return None
    assume(module, node, f"{brief(node)} is `{function.name}`, or as free of effects")
    return function


def ran_compiled(module: Module, call: ast.Call) -> bool:
    seen = held_by(module, call.func)
    return bool(seen) and all(held.is_compiled for held in seen)


def keeps_its_type(module: Module, uses: Iterable[ast.Name]) -> bool:
    """Whether a variable had the same shapes and dtypes at all of these places, on every pass."""
    uses = list(uses)
    seen = [held for use in uses for held in held_by(module, use)]
    types = {(held.form, held.shape, held.dtype, held.leaves) for held in seen}
    if len(types) != 1 or seen[0].form not in (Form.JAX_ARRAY, Form.TREE):
        return False
    assume(module, uses[0], f"`{uses[0].id}` keeps its shape and dtype from the start")
    return True


def has_wide_arrays(module: Module, nodes: Iterable[ast.AST]) -> bool:
    """Whether it ran, and with no dtype that a 32-bit counter would promote."""
    expressions = [node for node in nodes if isinstance(node, ast.expr)]
    seen = [held for node in expressions for held in held_by(module, node)]
    dtypes = [dtype for held in seen for dtype in (held.dtype, *held.leaves) if dtype]
    if not dtypes or any(map(_NARROW.match, dtypes)):
        return False
    assume(module, expressions[0], "its arrays have at least 32 bits")
    return True


def has_default_keys(module: Module, code: Sequence[ast.AST]) -> bool:
    """Whether the keys that the code was seen to make or use were all of JAX's default type."""
    keys = [
        held
        for home, call in reach_of(module, code).nodes()
        if isinstance(call, ast.Call) and call.args
        if (use := about(qualified_name(home, call.func)).key_use)
        for held in held_by(home, call if use is KeyUse.SEED else call.args[0])
    ]
    if not keys or not all(
        h.dtype == "key<fry>" or ((h.shape or ())[-1:] == (2,) and h.dtype == "uint32")
        for h in keys
    ):
        return False
    assume(module, code[0], "its keys are of the default type, which `vmap` draws the same from")
    return True


def label(node: ast.expr | ast.arg) -> str:
    return f"`{node.arg}`" if isinstance(node, ast.arg) else brief(node)
