"""Turns the original into its reference, and watches what the checks need to know."""

import ast
import functools
import re
from collections.abc import Iterable

from isomod.analysis.model.names import qualified_name
from isomod.project.parsing import parse_expression
from isomod.rewrite import Eager, Formula, InPlace, Rewrite, Stable
from isomod.verify.instrument import PROBES, Unobservable
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered, Side, region_key

_RUNTIME = f"{PROBES}.references"


def runs_eagerly(rewrite: Rewrite) -> bool:
    return isinstance(rewrite.reference, Eager | InPlace)


def reference_setup(observed: Numbered, under_way: Iterable[Rewrite]) -> Setup:
    """The observed rewrites all run eagerly, or none does."""
    if not any(map(runs_eagerly, observed.values())):
        return Setup(probes=(_watch_formulas,))
    # A function gets past its first item assignment only if the others work too.
    updates = [found.reference for found in under_way if isinstance(found.reference, InPlace)]
    return Setup(
        probes=(functools.partial(_write_in_place, updates), _watch_decisions, _unroll_vmap),
        without_jit=True,
        config={"branches": any(isinstance(r.reference, Eager) for r in observed.values())},
    )


def formula_key(number: int, position: int) -> str:
    return f"{number}/formula {position}"


def _write_in_place(
    updates: list[InPlace], side: Side, observed: Numbered, applied: list[Rewrite]
) -> None:
    keys = {rewrite.reference: region_key(number) for number, rewrite in observed.items()}
    repaired = {rewrite.reference for rewrite in applied}
    for update in dict.fromkeys(updates):
        if key := keys.get(update):
            # One side changes the array and the other the variable, which must end up the same.
            plan = side.regions[key]
            plan["reads"] = [name for name in plan["reads"] if name != update.variable]
            plan["writes"] = [*plan["writes"], update.variable]
        if update not in repaired:
            statement = side.node_at(update.statement, ast.stmt)
            change = functools.partial(_as_in_numpy, update, key or "")
            side.instrumenter(update.statement.path).exchange(statement, change)


def _as_in_numpy(update: InPlace, key: str, statement: ast.stmt) -> ast.stmt:
    name, shared = update.variable, f"shared={not update.is_private}"
    if isinstance(statement, ast.Expr):
        result = ast.unparse(statement.value)
        call = f"overwritten({name}, {result}, {shared})"
    elif isinstance(statement, ast.Assign | ast.AugAssign):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        assert isinstance(target, ast.Subscript)
        index = ast.unparse(ast.Subscript(ast.Name(f"{_RUNTIME}.INDEX"), target.slice))
        operation = type(statement.op).__name__ if isinstance(statement, ast.AugAssign) else None
        value = ast.unparse(statement.value)
        call = f"assigned({key!r}, {name}, {index}, ({value}), {operation!r}, {shared})"
    else:
        raise Unobservable("the update cannot be found")
    return ast.parse(f"{name} = {_RUNTIME}.{call}").body[0]


def _watch_decisions(side: Side, observed: Numbered, applied: list[Rewrite]) -> None:
    for number, rewrite in observed.items():
        if not isinstance(rewrite.reference, Eager):
            continue
        key = region_key(number)
        if applied and key in side.regions:
            side.regions[key]["with_jit"] = True
        for position, span in enumerate(() if applied else rewrite.reference.decisions):
            probe = f"{_RUNTIME}.decided({key!r}, {position})"
            side.instrumenter(span.path).wrap(side.node_at(span, ast.expr), probe)


def _unroll_vmap(side: Side, observed: Numbered, _applied: list[Rewrite]) -> None:
    """Turning jit off makes Python loops of `scan` and its like, but `vmap` goes on tracing."""
    homes = {rewrite.regions[0].span.path for rewrite in observed.values()}
    stems = "|".join(re.escape(path.stem) for path in homes)
    users = side.codebase.modules_matching(rf"(?s)\A(?=.*\bvmap\b)(?=.*\b({stems})\b)")
    for module in {*users, *map(side.codebase.module, homes)}:
        if module.path.is_relative_to(side.codebase.root):
            for node in module.nodes(ast.Name) + module.nodes(ast.Attribute):
                if isinstance(node.ctx, ast.Load) and qualified_name(module, node) == "jax.vmap":
                    side.instrumenter(module.path).wrap(node, f"{_RUNTIME}.unrolled()")


def _watch_formulas(side: Side, observed: Numbered, applied: list[Rewrite]) -> None:
    for number, rewrite in observed.items():
        formulas = rewrite.reference.formulas if isinstance(rewrite.reference, Stable) else ()
        for position, formula in enumerate(formulas):
            site = "" if applied else region_key(number)
            _watch_formula(side, formula, formula_key(number, position), site)


def _watch_formula(side: Side, formula: Formula, key: str, site: str) -> None:
    """`site` is the region's key on the original side, and empty on the other."""
    instrumenter = side.instrumenter(formula.expression.path)
    expression = side.node_at(formula.expression, ast.expr)
    if site:
        operands = [side.node_at(span, ast.expr) for span in formula.operands]
        function = formula.original
    else:
        call = expression.value if isinstance(expression, ast.Subscript) else expression
        operands, function = _as_function(call, formula)
    for position, operand in enumerate(operands):
        instrumenter.wrap(operand, f"{PROBES}.operand({key!r}, {position})")
    instrumenter.wrap(expression, f"{PROBES}.stressed({key!r}, {site!r}, {function})")


def _as_function(expression: ast.expr, formula: Formula) -> tuple[list[ast.expr], str]:
    """Where the operands are in the code that will be written, and that code as their function."""
    shapes = [ast.dump(parse_expression(text)) for text in formula.new_operands]
    names = [f"isomod_operand_{position}_" for position in range(len(shapes))]

    class Abstraction(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            shape = ast.dump(node)
            if shape not in shapes:
                return self.generic_visit(node)
            name = ast.Name(names[shapes.index(shape)])
            return ast.UnaryOp(ast.USub(), name) if formula.is_negated else name

    nodes = {ast.dump(node): node for node in ast.walk(expression) if isinstance(node, ast.expr)}
    if not all(shape in nodes for shape in shapes):
        raise Unobservable("an operand cannot be found in the rewritten formula")
    body = Abstraction().visit(ast.parse(ast.unparse(expression), mode="eval").body)
    return [nodes[shape] for shape in shapes], f"lambda {', '.join(names)}: {ast.unparse(body)}"
