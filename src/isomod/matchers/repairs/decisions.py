"""The places where Python needs the truth of a traced value."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import walk_all, walk_tree
from isomod.analysis.values import Fact, facts_of
from isomod.matchers.boundary.sureness import surest

_CONTAINER_METHODS = words("items keys values get pop update append extend unfreeze setdefault")
_TAKES_CONTAINERS = words("dict list tuple zip enumerate", "builtins.")
_PRIMITIVES = words("cond switch while_loop select", "jax.lax.")
_COLLECTIONS = ast.List | ast.Tuple | ast.Set
_DISPLAYS = _COLLECTIONS | ast.Dict
_GENERATORS = ast.GeneratorExp | ast.ListComp

Decider = ast.stmt | ast.expr


@dataclass(frozen=True)
class Decision:
    """`node` decides on `value`, by means of `word`: a keyword, an operator or a builtin."""

    node: Decider
    word: str
    value: ast.expr
    fact: Fact


@remembered
def traced_decisions(module: Module) -> dict[ast.AST, Decision]:
    """One for each statement or expression, however many traced parts its test has."""
    found: dict[ast.AST, Decision] = {}
    for node, word, tests in _deciders(module):
        for value in (part for test in tests for part in operands_of(test)):
            if node not in found and (fact := abstract_fact(module, value)):
                found[node] = Decision(node, word, value, fact)
    return {
        node: decision
        for node, decision in found.items()
        if not any(outer in found for outer in _testers(module, node))
        and not _is_eager_fallback(module, decision)
    }


def operands_of(test: ast.expr) -> Iterator[ast.expr]:
    """The values whose truth makes up that of a test."""
    if isinstance(test, ast.BoolOp):
        for part in test.values:
            yield from operands_of(part)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from operands_of(test.operand)
    else:
        yield test


def abstract_fact(module: Module, value: ast.expr) -> Fact | None:
    """A run in which a value is one tracer, and not a pytree whose emptiness is being tested."""
    facts = [fact for fact in facts_of(module, value) if fact.is_abstract]
    if array := surest(fact for fact in facts if fact.is_array):
        return array
    return surest(facts) if facts and not _may_be_container(module, value) else None


def _deciders(module: Module) -> Iterator[tuple[Decider, str, list[ast.expr]]]:
    yield from ((node, "if", [node.test]) for node in module.nodes(ast.If))
    yield from ((node, "if", [node.test]) for node in module.nodes(ast.IfExp))
    yield from ((node, "while", [node.test]) for node in module.nodes(ast.While))
    yield from ((node, "assert", [node.test]) for node in module.nodes(ast.Assert))
    for generator in module.nodes(ast.comprehension):
        yield from ((test, "if", [test]) for test in generator.ifs)
    for logic in module.nodes(ast.BoolOp):
        if not isinstance(logic.values[-1], _DISPLAYS):
            yield logic, type(logic.op).__name__.lower(), logic.values[:-1]
    for negation in module.nodes(ast.UnaryOp):
        if isinstance(negation.op, ast.Not):
            yield negation, "not", [negation.operand]
    for match in module.nodes(ast.Match):
        if any(_is_number_pattern(case.pattern) for case in match.cases):
            yield match, "match", [match.subject]
    yield from _comparisons(module)
    yield from _builtins(module)


def _comparisons(module: Module) -> Iterator[tuple[Decider, str, list[ast.expr]]]:
    for node in module.nodes(ast.Compare):
        operator, last = node.ops[0], node.comparators[0]
        if len(node.ops) > 1:
            yield node, "a chained comparison", [node]
        elif isinstance(operator, ast.In | ast.NotIn) and isinstance(last, _COLLECTIONS):
            if any(_is_number(item) for item in last.elts):
                yield node, "in", [node.left]


def _builtins(module: Module) -> Iterator[tuple[Decider, str, list[ast.expr]]]:
    for call in module.nodes(ast.Call):
        name = getattr(call.func, "id", "")
        if name not in ("bool", "any", "all", "min", "max", "sorted") or not call.args:
            continue
        if call.keywords or qualified_name(module, call.func) != f"builtins.{name}":
            continue
        first = call.args[0]
        if name == "bool" or len(call.args) > 1:
            yield call, name, call.args
        elif isinstance(first, _GENERATORS):
            yield call, name, [first.elt]
        elif isinstance(first, _COLLECTIONS):
            yield call, name, first.elts
        elif any(fact.is_array for fact in facts_of(module, first)):
            yield call, name, [first]


def _testers(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    """What holds a node as a part of its own test."""
    while (parent := module.parent(node)) is not None:
        is_logic = isinstance(parent, ast.BoolOp) or isinstance(getattr(parent, "op", 0), ast.Not)
        if not is_logic and getattr(parent, "test", None) is not node:
            return
        yield (node := parent)


def _is_eager_fallback(module: Module, decision: Decision) -> bool:
    """Whether a switch chooses between this and JAX's own control flow on the same values."""
    names = {node.id for node in walk_tree(decision.value) if isinstance(node, ast.Name)}
    inner: ast.AST = decision.node
    for outer in module.ancestors(inner):
        if isinstance(outer, ast.If) and isinstance(inner, ast.stmt):
            block = module.block(outer)
            following = block[block.index(outer) + 1 :] if always_returns(outer.body) else []
            other = (outer.orelse or following) if inner in outer.body else outer.body
            for call in walk_all(other):
                if isinstance(call, ast.Call) and qualified_name(module, call.func) in _PRIMITIVES:
                    if names & {getattr(node, "id", None) for node in walk_all(call.args[:1])}:
                        return True
        inner = outer
    return False


def always_returns(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return always_returns(last.body) and always_returns(last.orelse)
    return isinstance(last, ast.Return)


def _may_be_container(module: Module, value: ast.expr) -> bool:
    """A plain variable counts as one leaf, unless its function treats it as a dict or a list."""
    owner = module.owner(value) if isinstance(value, ast.Name) else None
    if not isinstance(value, ast.Name) or owner is None:
        return False
    for read in module.reads(owner, value.id):
        match use := module.parent(read):
            case ast.Attribute(attr=name) if name in _CONTAINER_METHODS:
                return True
            case ast.Subscript(value=whole) if whole is read:
                return True
            case ast.For() | ast.comprehension(iter=ast.Name()) | ast.Starred():
                return True
            case ast.keyword(arg=None) | ast.Compare(ops=[ast.In() | ast.NotIn()]):
                if getattr(use, "left", None) is not read:
                    return True
            case ast.Call(func=callee):
                called = qualified_name(module, callee) or ""
                if called in _TAKES_CONTAINERS or called.startswith("jax.tree"):
                    return True
    return False


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_number_pattern(pattern: ast.pattern) -> bool:
    parts = pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]
    return any(isinstance(part, ast.MatchValue) and _is_number(part.value) for part in parts)
