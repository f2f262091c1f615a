"""The dtypes that code spells out, and whether a project turns 64-bit types on."""

import ast
import re

from isomod.analysis.library import about
from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name, qualified_name
from isomod.analysis.model.syntax import argument, is_literal, last_name
from isomod.analysis.origins.walk import origins
from isomod.project.discovery import source_files

HALF = words("float16 bfloat16 half")
WIDE = words("float64 double complex128 cdouble")

_MAX_DEPTH = 6
_X64 = r"(?i)x64"
_TURNED_OFF = re.compile(r"""(?i)enable_x64['"]\]?\s*[,=]\s*['"]?(false|0)""")
_SETTINGS = (".toml", ".cfg", ".ini", ".env", ".sh", ".yml", ".yaml", "Dockerfile", "Makefile")


def dtype_argument(module: Module, call: ast.Call) -> ast.expr | None:
    """What names the dtype of a call's result, in JAX's functions and any `astype` method."""
    name = qualified_name(module, call.func)
    if name is None:
        return argument(call, 0, "dtype") if last_name(call.func) == "astype" else None
    if name.startswith("jax.numpy.") and name.rpartition(".")[2] in HALF | WIDE:
        return call.func
    if parameters := about(name).dtype:
        return argument(call, *parameters[0])
    makes_arrays = name.startswith(
        ("jax.numpy.", "jax.random.", "jax.nn.", "flax.linen.", "flax.nnx.")
    )
    keywords = (keyword.value for keyword in call.keywords if keyword.arg == "dtype")
    return next(keywords, None) if makes_arrays and not name.endswith("info") else None


def dtype_named(module: Module, node: ast.expr) -> str | None:
    """Such as "float64", if all that the expression may come from agree."""
    names = set()
    for origin in origins(module, node):
        text = getattr(origin.node, "value", None)
        dotted = qualified_name(origin.module, origin.node) or ""
        is_type = dotted.startswith(("jax.numpy.", "numpy."))
        names.add(dotted.rpartition(".")[2] if is_type else text if isinstance(text, str) else None)
    return names.pop() if len(names) == 1 else None


def half_dtype(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> str | None:
    """The half-precision dtype of a JAX array, if all that it may come from agree."""
    found = {_half(o.module, o.node, depth - 1) for o in (origins(module, node) if depth else ())}
    return found.pop() if len(found) == 1 else None


def _half(module: Module, node: ast.AST, depth: int) -> str | None:
    match node:
        case ast.Call(func=callee):
            if given := dtype_argument(module, node):
                return name if (name := dtype_named(module, given)) in HALF else None
            if about(dotted := qualified_name(module, callee)).keeps_float_dtype and node.args:
                return half_dtype(module, node.args[0], depth)
            if not dotted and isinstance(callee, ast.Attribute):
                is_kept = about(f"jax.numpy.{callee.attr}").keeps_float_dtype and not node.keywords
                return half_dtype(module, callee.value, depth) if is_kept else None
        case ast.Subscript(value=whole) | ast.UnaryOp(operand=whole):
            return half_dtype(module, whole, depth)
        case ast.BinOp(left=left, right=right):
            # Python numbers take on the dtype of the array.
            found = {
                half_dtype(module, side, depth) for side in (left, right) if not is_literal(side)
            }
            return found.pop() if len(found) == 1 else None
        case ast.Name(ctx=ast.Store()) if isinstance(loop := module.parent(node), ast.For):
            return half_dtype(module, loop.iter, depth)
    return None


@remembered
def may_have_x64(module: Module) -> bool:
    """Any mention counts, except in a script that shares no code with the rest of the project."""
    codebase = module.codebase
    for other in codebase.modules_matching(_X64):
        if re.search(_X64, _TURNED_OFF.sub("", other.source.text)):
            if other is module or not _stands_alone(other):
                return True
    for path in source_files(codebase.root, codebase.root, _SETTINGS):
        try:
            if b"enable_x64" in path.read_bytes().lower():
                return True
        except OSError:
            continue
    return False


def _stands_alone(module: Module) -> bool:
    codebase, stem = module.codebase, module.path.stem
    for alias in module.nodes(ast.alias):
        dotted = imported_name(module, alias)
        if dotted.startswith(".") or codebase.imported_by(module, dotted.partition(".")[0]):
            return False
    importers = codebase.modules_matching(rf"(?m)^\s*(from|import) .*\b{re.escape(stem)}\b")
    return stem not in ("__init__", "conftest", "sitecustomize") and not any(importers)
