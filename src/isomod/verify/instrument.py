"""Adds probes to a copy of a module's tree."""

import ast
from collections.abc import Callable
from typing import Any

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Comprehension,
    Def,
    blocks_of,
    children_of,
    is_docstring,
    walk_executed,
    walk_tree,
)
from isomod.rewrite import Span
from isomod.verify.workspace import RUNTIME_PACKAGE

PROBES = "isomod_probes_"
_DESCRIPTORS = ("staticmethod", "classmethod", "property")


class Unobservable(Exception):
    """A region does not line up with the code."""


def statements_in(module: Module, span: Span) -> list[ast.stmt]:
    """The outermost statements of one block that lie inside a span."""
    found = [node for node in module.outermost_in(span) if isinstance(node, ast.stmt)]
    block = module.block(found[0]) if found else []
    return [statement for statement in found if statement in block]


def overlaps(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


class Instrumenter:
    """Finds nodes by the positions that they had, so probes can be added in any order."""

    def __init__(self, module: Module) -> None:
        self.source = module.source
        self.tree = module.source.parse()
        self._module = module
        self._twin = dict(zip(ast.walk(module.tree), ast.walk(self.tree), strict=True))
        self._parents = {
            child: node for node in walk_tree(self.tree) for child in children_of(node)
        }
        self._wrappers: set[ast.AST] = set()
        self._regions: list[tuple[str, list[ast.AST]]] = []
        self._dropped: set[ast.AST] = set()
        self._marks: list[tuple[str, ast.AST]] = []
        self._exchanges: dict[ast.AST, Callable[[ast.stmt], ast.stmt]] = {}

    def drop(self, statements: list[ast.stmt]) -> None:
        """Leaves statements out, with the probes inside them."""
        # A `pass` in a docstring's place would come before a `__future__` import.
        self._dropped |= {self._twin[node] for node in statements if not must_come_first(node)}

    def observe_statements(self, key: str, span: Span) -> None:
        statements = statements_in(self._module, span)
        if not statements:
            raise Unobservable("the observed statements cannot be found in the rewritten code")
        self._regions.append((key, [self._twin[statement] for statement in statements]))

    def observe_calls(self, key: str, span: Span) -> None:
        # A rewrite may have put statements above the function.
        made = (s for s in statements_in(self._module, span) if isinstance(s, Def))
        node = self._twin[next(made, None) or self._outermost(span)]
        if isinstance(node, Def):
            self._decorate(node, f"(lambda function: {PROBES}.watched({key!r}, function))")
        elif isinstance(node, ast.expr):
            self._wrap(node, f"{PROBES}.watched({key!r})")
        else:
            raise Unobservable("the observed function cannot be found in the rewritten code")

    def remember_calls(self, definition: ast.stmt) -> None:
        twin = self._twin[definition]
        if isinstance(twin, ast.Assign):
            self._wrap(twin.value, f"{PROBES}.entry()")
        elif isinstance(twin, Def):
            self._decorate(twin, f"{PROBES}.entry")

    def replay_calls(
        self, definition: Def, name: str, owners: list[int], *, is_outermost: bool
    ) -> None:
        twin, decorator = self._twin[definition], f"{PROBES}.replayable({name!r}, {owners})"
        assert isinstance(twin, Def)
        if is_outermost:
            self._decorate(twin, decorator)
        else:
            twin.decorator_list.append(_expression(decorator))

    def count_passes(self, key: str, span: Span) -> None:
        loop = self._twin[self._outermost(span)]
        if isinstance(loop, Comprehension):
            self._wrap(loop.generators[0].iter, f"{PROBES}.counted({key!r})")
        elif isinstance(loop, ast.For | ast.AsyncFor | ast.While):
            loop.body.insert(0, _statement(f"{PROBES}.loop_passes({key!r})"))
            self._insert_above(loop, f"{PROBES}.loop_begins({key!r})")

    def mark(self, fact: str, node: ast.stmt | ast.expr) -> None:
        twin = self._twin[node]
        if isinstance(twin, ast.expr):
            self._wrap(twin, f"{PROBES}.noting({fact!r})")
        else:
            self._marks.append((fact, twin))

    def wrap(self, node: ast.expr, call: str) -> None:
        """Makes an expression the last argument of a call."""
        twin = self._twin[node]
        assert isinstance(twin, ast.expr)
        self._wrap(twin, call)

    def run_before(self, statement: ast.stmt, code: str) -> None:
        self._insert_above(self._twin[statement], code)

    def exchange(self, statement: ast.stmt, change: Callable[[ast.stmt], ast.stmt]) -> None:
        """Puts what `change` makes of a statement, probes and all, in its place."""
        self._exchanges[self._twin[statement]] = change

    def finish(self, support: str) -> ast.Module:
        """The tree with all probes. `support` is the folder that holds the runtime."""
        for fact, statement in dict.fromkeys(self._marks):
            if statement not in self._dropped:
                self._insert_above(statement, f"{PROBES}.note({fact!r})")
        for number, (key, statements) in enumerate(self._regions):
            self._enclose(key, f"isomod_region_{number}_", statements)
        for block in [block for node in walk_tree(self.tree) for block in blocks_of(node)]:
            block[:] = [ast.Pass() if node in self._dropped else node for node in block]
            block[:] = [self._exchanges.get(node, lambda same: same)(node) for node in block]
        body = self.tree.body
        start = next((n for n, node in enumerate(body) if not must_come_first(node)), len(body))
        body[start:start] = ast.parse(
            f"__import__('sys').path.append({support!r})\n"
            f"import {RUNTIME_PACKAGE}.probes as {PROBES}"
        ).body
        return ast.fix_missing_locations(self.tree)

    def _outermost(self, span: Span) -> ast.AST:
        for node in self._module.nodes_at(span):
            if isinstance(node, ast.stmt | ast.expr) and not isinstance(node, ast.Expr):
                if span.holds(self._module.span(node)):
                    return node
        raise Unobservable("the observed code cannot be found")

    def _block_of(self, statement: ast.AST) -> list[Any]:
        return next(block for block in blocks_of(self._parents[statement]) if statement in block)

    def _insert_above(self, statement: ast.AST, code: str) -> None:
        block, probe = self._block_of(statement), _statement(code)
        block.insert(block.index(statement), probe)

    def _with_wrappers(self, statement: ast.AST) -> dict[ast.AST, ast.AST]:
        """A statement, and the regions' `with` blocks around it, each by its parent."""
        found = {self._parents[statement]: statement}
        while (statement := self._parents[statement]) in self._wrappers:
            found[self._parents[statement]] = statement
        return found

    def _enclose(self, key: str, name: str, statements: list[ast.AST]) -> None:
        starts, ends = map(self._with_wrappers, (statements[0], statements[-1]))
        holder = next(parent for parent in starts if parent in ends)
        block = self._block_of(starts[holder])
        first, last = block.index(starts[holder]), block.index(ends[holder])
        wrapper = _statement(f"with {PROBES}.Region({key!r}) as {name}: pass")
        assert isinstance(wrapper, ast.With)
        wrapper.body = block[first : last + 1]
        block[first : last + 1] = [wrapper]
        self._wrappers.add(wrapper)
        self._parents |= {wrapper: holder, **dict.fromkeys(wrapper.body, wrapper)}
        for node in list(walk_executed(wrapper.body)):
            if isinstance(node, ast.Return) and node.value is not None:
                node.value = ast.Call(_expression(f"{name}.gives"), [node.value], [])

    def _wrap(self, node: ast.expr, call: str) -> None:
        wrapper = _expression(call)
        assert isinstance(wrapper, ast.Call)
        parent = self._parents[node]
        for name, value in ast.iter_fields(parent):
            if value is node:
                setattr(parent, name, wrapper)
            elif isinstance(value, list) and node in value:
                value[value.index(node)] = wrapper
        wrapper.args.append(node)
        self._parents |= {wrapper: parent, node: wrapper}

    def _decorate(self, function: Def, decorator: str) -> None:
        outer = [node for node in function.decorator_list if ast.unparse(node) in _DESCRIPTORS]
        function.decorator_list.insert(len(outer), _expression(decorator))


def must_come_first(node: ast.stmt) -> bool:
    return is_docstring(node) or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _statement(code: str) -> ast.stmt:
    return ast.parse(code).body[0]


def _expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body
