"""The ways in which code measures time."""

import ast
import re

from isomod.analysis.library import about
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, member, qualified_name, refers_to
from isomod.analysis.model.syntax import Def, argument, is_docstring, last_name, walk_all
from isomod.analysis.values.runnables import runnables
from isomod.project.notebooks.placeholders import MAGIC

_SHORT_METHOD = 4
_TIMING_MAGIC = re.compile(r"(^|%)time(it)?\b")


def reads_clock(module: Module, node: ast.AST | None, hops: int = 1) -> bool:
    """A call of a clock, or of a function that does nothing but return one's reading."""
    if not isinstance(node, ast.Call) or node.args:
        return False
    called = refers_to(module, node.func)
    if isinstance(called, Function) and hops:
        body = [statement for statement in called.body if not is_docstring(statement)]
        result = body[0].value if body and isinstance(body[0], ast.Return) else body[:1] and body[0]
        return isinstance(result, ast.Call) and reads_clock(called.module, result, hops - 1)
    return isinstance(called, str) and about(called).tells_time


def presses_stopwatch(module: Module, call: ast.Call) -> bool:
    """A call such as `watch.start()`, of a short method that reads the clock."""
    if last_name(call.func) not in _stopwatch_names(module.codebase):
        return False
    methods = (found.function for found in runnables(module, call.func) if found.function)
    return any(method.node in _stopwatch_methods(method.module) for method in methods)


@remembered
def _stopwatch_names(codebase: Codebase) -> set[str]:
    timing = (
        module
        for clock in ("time", "timeit", "datetime")
        for module in codebase.modules_naming(clock, rf"(import|from) [\w, ]*\b{clock}\b")
    )
    return {method.name for module in timing for method in _stopwatch_methods(module)}


@remembered
def _stopwatch_methods(module: Module) -> set[Def]:
    clocks = (call for call in module.nodes(ast.Call) if reads_clock(module, call))
    holders = (node for call in clocks for node in module.ancestors(call) if isinstance(node, Def))
    return {n for n in holders if len(n.body) <= _SHORT_METHOD and Function(module, n).receiver}


def timed_callable(module: Module, call: ast.Call) -> ast.expr | None:
    """`f` in `timeit.timeit(f)`, `timeit.repeat(f)` and `timeit.Timer(f).timeit()`."""
    if "timeit" not in module.source.words:
        return None
    if qualified_name(module, call.func) in ("timeit.timeit", "timeit.repeat"):
        return argument(call, 0, "stmt")
    if isinstance(call.func, ast.Attribute) and call.func.attr in ("timeit", "repeat", "autorange"):
        timer = call.func.value
        timer = (module.only_value(timer) or timer) if isinstance(timer, ast.Name) else timer
        if isinstance(timer, ast.Call) and qualified_name(module, timer.func) == "timeit.Timer":
            return argument(timer, 0, "stmt")
    return None


def is_timing_magic(node: ast.AST) -> bool:
    """In a notebook, the code of `%time`, `%timeit` and `%%timeit` is read as a `with` block."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str(text)), *_]):
            return name == MAGIC and bool(_TIMING_MAGIC.search(text))
    return False


def is_stopwatch(module: Module, manager: ast.expr) -> bool:
    """A context manager that reads the clock at both ends, and waits for nothing."""
    if is_timing_magic(manager):
        return True
    made = refers_to(module, manager.func) if isinstance(manager, ast.Call) else None
    parts = [made]
    if isinstance(made, Class):
        parts = [member(made, "__enter__"), member(made, "__exit__")]
    calls = [
        (part.module, node)
        for part in parts
        if isinstance(part, Function)
        for node in walk_all(part.body)
        if isinstance(node, ast.Call)
    ]
    names = " ".join(last_name(call.func) or "" for _, call in calls)
    may_wait = any(word in names for word in ("block", "sync", "wait", "device_get"))
    return sum(reads_clock(home, call) for home, call in calls) >= 2 and not may_wait
