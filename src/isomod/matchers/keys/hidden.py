"""Keys that a function draws from without being given them."""

import ast
from dataclasses import dataclass

from isomod.analysis.hints import Hint, comments_near, is_test_or_benchmark
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Action, KeyUse, words
from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Value, qualified_name, refers_to
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import (
    Def,
    FunctionNode,
    is_literal,
    last_name,
    root_name,
    walk_all,
)
from isomod.matchers.keys.calls import random_function
from isomod.matchers.keys.flow import flow_of
from isomod.matchers.keys.uses import Use
from isomod.matchers.keys.values import Fresh, Input, derivation

_SHAPE_ONLY = words("len eval_shape zeros_like ones_like tree_structure init init_with_output")
# A comparison with a number this small picks out a degenerate input.
_TINY = 1e-4


@dataclass(frozen=True)
class HiddenKey:
    """One seed or global key, with every place where the function spells it.

    It `overwrites` the variable of that name, if that held a key from the caller.
    """

    places: tuple[ast.expr, ...]
    is_global: bool
    overwrites: str | None


@remembered
def hidden_keys(function: Function) -> list[HiddenKey]:
    """In source order. What nested functions draw counts for the outermost one."""
    module = function.module
    is_outermost = isinstance(function.node, Def) and module.function(function.node) is None
    is_exempt = Hint.OWNS_THE_SEED.fits(function.name) or is_test_or_benchmark(module)
    # In a notebook, the seed of the starting weights is the experiment's own.
    if module.source.notebook and Hint.INITIALISES.fits(function.name):
        is_exempt = True
    return _find(function) if is_outermost and not is_exempt else []


@remembered
def _scopes_by_outermost(module: Module) -> dict[ast.AST, list[Scope]]:
    """Each function's own scope, and those of the functions in it."""
    found: dict[ast.AST, list[Scope]] = {}
    for node, scope in module.scopes.opened_by.items():
        if isinstance(node, FunctionNode):
            outermost = Function(module, node)
            while holder := module.function(outermost.node):
                outermost = holder
            found.setdefault(outermost.node, []).append(scope)
    return found


def _find(function: Function) -> list[HiddenKey]:
    module = function.module
    scopes = _scopes_by_outermost(module)[function.node]
    if not any(flow_of(module, scope).uses for scope in scopes):
        return []
    inside = set(walk_all(function.body))
    places: dict[str, dict[ast.expr, None]] = {}
    for scope in scopes:
        for use in flow_of(module, scope).uses:
            # A helper that hands out subkeys of a global stream hides the key as a draw does.
            advances_global = getattr(use.argument, "id", None) in scope.declared
            if (use.innermost.is_split and not advances_global) or _is_fallback(use):
                continue
            for place in _sources(function, use, inside):
                places.setdefault(ast.unparse(place), {})[place] = None
    keys = []
    for spellings in places.values():
        ordered = sorted(spellings, key=lambda node: (node.lineno, node.col_offset))
        lost = next(filter(None, (_overwritten(module, place) for place in ordered)), None)
        keys.append(HiddenKey(tuple(ordered), not isinstance(ordered[0], ast.Call), lost))
    return sorted(keys, key=lambda key: (key.places[0].lineno, key.places[0].col_offset))


def _overwritten(module: Module, place: ast.expr) -> str | None:
    match module.parent(place):
        case ast.Assign(targets=[ast.Name() as target]) if not any(branches_before(module, place)):
            is_parameter = any(isinstance(found, ast.arg) for found in module.bindings(target))
            return target.id if is_parameter else None
    return None


def _sources(function: Function, use: Use, inside: set[ast.AST]) -> list[ast.expr]:
    module, chain = function.module, derivation(use.key)
    source = chain[-1]
    if (
        isinstance(source, Input)
        and source.scope is not None
        and source.scope.node is function.node
    ):
        # A nested function draws from a variable of this one.
        bindings = source.scope.bindings.get(source.name, [])
        values = flow_of(module, function.scope).values
        if bindings and bindings[0] in values:
            chain = derivation(values[bindings[0]])
            source = chain[-1]
    if isinstance(source, Fresh) and source.node in inside and source.node is not None:
        seed = source.node
        is_wanted = _is_literal_seed(module, seed) and not _only_breaks_ties(use)
        is_wanted = is_wanted and not Hint.FIXES_SEED_ON_PURPOSE.fits(comments_near(module, seed))
        return [seed] if is_wanted and _reaches_result(function, use.call) else []
    if not isinstance(source, Input) or source.scope is not module.scopes.top:
        return []
    reads = [read for read in module.reads(module.scopes.top, source.name) if read in inside]
    spelled = (_whole_global(module, read) for read in reads)
    values = flow_of(module, module.frame(use.call)).values
    found = [node for node in spelled if node is not None]
    drawn = {ast.unparse(n) for n in found if n in values and derivation(values[n])[-1] == source}
    # `settings.KEY` and `settings.RATE` share a source, and only the chain tells them apart.
    exact = {ast.unparse(node) for node in found if values.get(node) in chain}
    return [node for node in found if ast.unparse(node) in (exact or drawn)]


def _only_breaks_ties(use: Use) -> bool:
    """A permutation that is applied and then undone, as by `.at[order].set`."""
    module = use.module
    match module.parent(use.call):
        case ast.Assign(targets=[ast.Name() as order]) if owner := module.owner(order):
            holders = [module.parent(read) for read in module.reads(owner, order.id)]
            undoes = {
                last_name(h.value) == "at" if isinstance(h, ast.Subscript) else None
                for h in holders
            }
            return random_function(module, use.call.func) == "permutation" and undoes == {
                True,
                False,
            }
    return False


def _whole_global(module: Module, read: ast.Name) -> ast.expr | None:
    """`settings.KEYS[0]` for its `settings`. None for a function, or for a library's object."""
    node: ast.expr = read
    while isinstance(parent := module.parent(node), ast.Attribute | ast.Subscript):
        if parent.value is not node or not is_literal(getattr(parent, "slice", ast.Constant(0))):
            break
        node = parent
    return None if isinstance(refers_to(module, node), Function | Class | Module | str) else node


def _is_literal_seed(module: Module, call: ast.Call) -> bool:
    seeds = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "seed")]
    if about(qualified_name(module, call.func)).key_use is not KeyUse.SEED or len(seeds) != 1:
        return False
    return _is_fixed(module, seeds[0])


def _is_fixed(module: Module, node: ast.expr) -> bool:
    """A literal, or a variable that starts as one."""
    if isinstance(node, ast.BinOp):
        return _is_fixed(module, node.left) and _is_fixed(module, node.right)
    if isinstance(node, ast.Name) and module.owner(node) is module.scopes.top:
        values = [module.assigned_value(b) for b in module.bindings(node) if not module.function(b)]
        if values and all(value and is_literal(value) for value in values):
            return True
    constant = refers_to(module, node)
    return is_literal(constant.node if isinstance(constant, Value) else node)


def _is_fallback(use: Use) -> bool:
    """Whether the draw stands in for a key that the caller left out."""
    module = use.module
    scope = module.frame(use.call)
    uses = flow_of(module, scope).uses
    given = {found.name for u in uses if isinstance(found := derivation(u.key)[-1], Input)}
    return any(
        isinstance(test, ast.Compare)
        and isinstance(test.ops[0], ast.Is if outcome else ast.IsNot)
        and getattr(root_name(test.left), "id", None) in given
        for test, outcome in use.guards
    )


def _reaches_result(function: Function, draw: ast.Call) -> bool:
    """Whether values, and not only shapes, flow into what is returned or constructed."""
    module = function.module
    pending: list[ast.AST] = [draw]
    seen = set(pending)
    while pending:
        statement = _carried_to(module, pending.pop())
        if statement is None:
            continue
        holder = module.function(statement)
        names: list[ast.Name] = []
        reads: list[ast.Name] = []
        if isinstance(statement, ast.Return) or isinstance(
            getattr(statement, "value", None), ast.Yield
        ):
            if holder is None or holder == function:
                return True
            reads = module.reads(module.scope(holder.node), holder.name)
        else:
            names = _written(statement)
        for name in names:
            if function.name == "__init__" and module.bindings(name) == [function.receiver]:
                return True
            owner = module.owner(name)
            reads += module.reads(owner, name.id) if owner and owner.parent else []
        pending += [read for read in reads if read not in seen]
        seen.update(reads)
    return False


def _carried_to(module: Module, node: ast.AST) -> ast.stmt | None:
    """The statement that a value flows into, unless only its shape does."""
    for parent in module.ancestors(node):
        if isinstance(parent, ast.stmt):
            return parent
        if isinstance(parent, ast.Attribute) and about_member(parent.attr).is_metadata:
            return None
        if isinstance(parent, ast.Call):
            name = last_name(parent.func)
            if (
                name in _SHAPE_ONLY
                and parent.func is not node
                and len(parent.args) + len(parent.keywords) > (name == "init")
            ):
                return None
            if name == "where" and node in parent.args[1:2] and _is_degenerate(parent.args[0]):
                return None
        node = parent
    return None


def _is_degenerate(test: ast.expr) -> bool:
    """There any vector will do, and a fixed one keeps the function deterministic."""
    match test:
        case ast.Compare(
            ops=[ast.Lt() | ast.LtE()], comparators=[ast.Constant(value=float(bound))]
        ):
            return 0 < bound <= _TINY
    return False


def _written(statement: ast.stmt) -> list[ast.Name]:
    targets: list[ast.expr] = []
    match statement:
        case ast.Assign():
            targets = statement.targets
        case ast.AugAssign() | ast.AnnAssign() | ast.For():
            targets = [statement.target]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=receiver, attr=method))):
            targets = [receiver] if about_member(method).action is Action.MUTATE else []
    while any(isinstance(target, ast.Tuple | ast.List) for target in targets):
        targets = [inner for target in targets for inner in getattr(target, "elts", [target])]
    return [name for target in targets if (name := root_name(target))]
