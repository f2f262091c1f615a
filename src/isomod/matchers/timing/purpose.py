"""What a duration is for, as far as names, comments and its uses tell."""

import ast

from isomod.analysis.hints import Hint, comments_near, path_in_project
from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import Def, children_of, last_name, walk_all
from isomod.matchers.timing.clocks import is_timing_magic, timed_callable
from isomod.matchers.timing.queue import Interval, Work


def is_benchmark(module: Module, interval: Interval) -> bool:
    """Whether the code runs for the sake of the duration, so that a wait costs nobody anything."""
    if exists_only_to_measure(module, interval):
        return True
    names = [node.name for node in module.ancestors(interval.node) if isinstance(node, Def)]
    if Hint.BENCHMARK.fits(path_in_project(module), *names):
        return True
    # `time_train_step` measures, where `train_with_timing` trains.
    name = names[0] if names else ""
    is_measuring = Hint.MEASURES_TIME.fits(name) and not Hint.TRAINS.fits(*names)
    return is_measuring or Hint.MEASURES_TIME.fits(name.strip("_").partition("_")[0])


def exists_only_to_measure(module: Module, interval: Interval) -> bool:
    """Whether the code uses `timeit` or throws its results away, whatever its names say."""
    if isinstance(call := interval.node, ast.Call):
        if timed_callable(module, call) or is_timing_magic(call):
            return True
    heavy = [work for work in interval.work if work.is_heavy] or interval.work[-1:]
    return all(_is_thrown_away(module, work) for work in heavy)


def _is_thrown_away(module: Module, work: Work) -> bool:
    """A result that is only waited for, or fed to the call that made it."""
    site, statement = work.site, module.statement(work.site)
    if [ast.unparse(target) for target in getattr(statement, "targets", [])] == ["_"]:
        return True
    # A helper or an NNX step may be called for what it changes.
    if site is not work.node or (work.compiled and work.compiled.changes_arguments):
        return False
    if isinstance(statement, ast.Expr):
        return statement.value is site or is_wait(statement)
    targets = [n for n in walk_all(getattr(statement, "targets", [])) if isinstance(n, ast.expr)]
    if not targets or not all(isinstance(node, ast.Name | ast.Tuple) for node in targets):
        return False
    return all(
        is_wait(module.statement(read))
        for target in targets
        if isinstance(target, ast.Name)
        for read in _reads_of(module, target)
        if not module.contains(statement, read)
    )


def is_wait(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and last_name(call.func) == "block_until_ready"


def _reads_of(module: Module, target: ast.Name) -> list[ast.Name]:
    owner = module.owner(target)
    reads = module.reads(owner, target.id) if owner else []
    return [read for read in reads if target in reaching_bindings(module, read)]


def duration_uses(module: Module, interval: Interval) -> list[ast.expr]:
    """The expression that makes a duration, and the reads of the variables that it goes into."""
    uses = [interval.node]
    for use in uses:
        statement = module.statement(use)
        target = getattr(statement, "target", None) or next(
            iter(getattr(statement, "targets", [])), None
        )
        match statement:
            case ast.Expr(value=ast.Call(func=ast.Attribute(ast.Name() as samples, "append"))):
                owner = module.owner(samples)
                reads = module.reads(owner, samples.id) if owner else []
                uses += [read for read in reads if read not in uses and read is not samples]
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() if isinstance(target, ast.Name):
                uses += [read for read in _reads_of(module, target) if read not in uses]
    return uses


def is_deadline(module: Module, interval: Interval) -> bool:
    """A duration that is only compared with a limit measures nothing."""
    uses = duration_uses(module, interval)
    read = [u for u in uses if not isinstance(module.statement(u), ast.Assign | ast.AugAssign)]
    return bool(read) and all(
        isinstance(statement := module.statement(use), ast.If | ast.While)
        and module.contains(statement.test, use)
        for use in read
    )


def is_counted(loop: ast.AST) -> bool:
    """A loop over sizes or candidates compiles anew on each pass, unlike a counted one."""
    items = getattr(next(iter(getattr(loop, "generators", [loop]))), "iter", None)
    return items is None or "range(" in ast.unparse(items)


def is_progress_report(module: Module, interval: Interval) -> bool:
    """A duration over many passes of a loop. The host cannot run far enough ahead to spoil it."""
    start, stop = interval.start.node, interval.stop.node
    for loop in module.loops(stop)[:1]:
        spans_passes = not module.contains(loop, start) or _tests(module, start, loop)
        is_now_and_then = _tests(module, stop, loop) or not module.contains(loop, start)
        return bool(spans_passes and is_now_and_then) and not runs_once(module, stop, loop)
    return False


def runs_once(module: Module, node: ast.AST, loop: ast.AST) -> bool:
    """Whether a node is under a test such as `step == first_step`."""
    return any(
        isinstance(test, ast.Compare)
        and isinstance(test.left, ast.Name)
        and type(test.ops[0]) is ast.Eq
        for test in _tests(module, node, loop)
    )


def _tests(module: Module, node: ast.AST, loop: ast.AST) -> list[ast.expr]:
    branches = (outer for outer in module.ancestors(node) if isinstance(outer, ast.If))
    return [branch.test for branch in branches if module.contains(loop, branch)]


def labels(module: Module, interval: Interval) -> str:
    """What the code calls a duration: its variables, the text printed with it, and its comments."""
    parts = [
        comments_near(module, node, lines_above=1) for node in (interval.start.node, interval.node)
    ]
    uses = duration_uses(module, interval)
    for use in [interval.start.node, interval.stop.node, *uses[:1]]:
        parts += [ast.unparse(node) for node in getattr(module.statement(use), "targets", [])]
    for loop in module.loops(interval.node)[:1]:
        names = getattr(getattr(loop, "iter", None), "elts", [])
        parts += [str(name.value) for name in names if isinstance(name, ast.Constant)]
    for use in uses[:2]:
        parts += _caption(module, use)
    return " ".join(parts)


def _caption(module: Module, use: ast.expr) -> list[str]:
    """The text that stands nearest before a value in a message or a dict."""
    statement = module.statement(use)
    for outer in (use, *module.ancestors(use)):
        parent = module.parent(outer)
        if outer is statement or parent is None:
            break
        if isinstance(parent, ast.keyword):
            return [parent.arg or ""]
        if isinstance(parent, ast.Dict) and outer in parent.values:
            return [ast.unparse(parent.keys[parent.values.index(outer)] or outer)]
        siblings = list(children_of(parent))
        before = walk_all(siblings[: siblings.index(outer)])
        texts = [
            n.value for n in before if isinstance(n, ast.Constant) and isinstance(n.value, str)
        ]
        if texts:
            return texts[-1:]
    return []


def description(module: Module, interval: Interval) -> str:
    """The name and the summary of the function that measures."""
    function = module.function(interval.node)
    if function is None or not isinstance(function.node, Def):
        return ""
    summary = (ast.get_docstring(function.node) or "").partition("\n")[0]
    return f"{function.name} {summary}"
