"""Adds probes to a copy of a module's tree."""

import ast
from collections.abc import Callable, Iterator

from isomod.analysis.model.module import Module, span_of
from isomod.analysis.model.syntax import Comprehension, Def, blocks_of, is_docstring, walk_executed
from isomod.project.source import Source
from isomod.rewrite import Span
from isomod.verify.workspace import RUNTIME_PACKAGE

PROBES = "isomod_probes_"
_DESCRIPTORS = ("staticmethod", "classmethod", "property")


class Unobservable(Exception):
    """A region does not line up with the code."""


def statements_in(source: Source, tree: ast.AST, span: Span) -> list[ast.stmt]:
    """The outermost statements of one block that lie inside a span."""
    level = [tree]
    while level:
        for node in level:
            for block in blocks_of(node):
                if found := [s for s in block if _is_within(span_of(source, s), span)]:
                    return found
        level = [
            child
            for node in level
            for child in ast.iter_child_nodes(node)
            if isinstance(child, ast.ExceptHandler | ast.match_case)
            or (isinstance(child, ast.stmt) and overlaps(span_of(source, child), span))
        ]
    return []


def overlaps(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


class Instrumenter:
    """Finds nodes by the positions that they had, so probes can be added in any order."""

    def __init__(self, module: Module) -> None:
        self.source = module.source
        self.tree = module.source.parse()
        self._pristine = module.tree
        self._twin = dict(zip(ast.walk(module.tree), ast.walk(self.tree), strict=True))
        self._regions: list[tuple[str, list[ast.AST]]] = []
        self._dropped: list[ast.AST] = []
        self._marks: list[tuple[str, ast.AST]] = []
        self._exchanges: dict[ast.AST, Callable[[ast.stmt], ast.stmt]] = {}

    def drop(self, statements: list[ast.stmt]) -> None:
        """Leaves statements out, with the probes inside them."""
        # A `pass` in a docstring's place would come before a `__future__` import.
        self._dropped += [self._twin[node] for node in statements if not must_come_first(node)]

    def observe_statements(self, key: str, span: Span) -> None:
        statements = statements_in(self.source, self._pristine, span)
        if not statements:
            raise Unobservable("the observed statements cannot be found in the rewritten code")
        self._regions.append((key, [self._twin[statement] for statement in statements]))

    def observe_calls(self, key: str, span: Span) -> None:
        # A rewrite may have put statements above the function.
        made = (s for s in statements_in(self.source, self._pristine, span) if isinstance(s, Def))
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
        for block in list(self._blocks()):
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
        for node in ast.walk(self._pristine):
            if isinstance(node, ast.stmt | ast.expr) and not isinstance(node, ast.Expr):
                if _is_within(span_of(self.source, node), span):
                    return node
        raise Unobservable("the observed code cannot be found")

    def _blocks(self) -> Iterator[list[ast.stmt]]:
        return (block for node in ast.walk(self.tree) for block in blocks_of(node))

    def _insert_above(self, statement: ast.AST, code: str) -> None:
        block = next(block for block in self._blocks() if statement in block)
        block.insert(list[ast.AST](block).index(statement), _statement(code))

    def _enclose(self, key: str, name: str, statements: list[ast.AST]) -> None:
        # Earlier regions may have moved some of the statements into `with` blocks of their own.
        def holds(block: list[ast.stmt], target: ast.AST) -> list[int]:
            return [n for n, node in enumerate(block) if target in _unwrapped(node)]

        block = [b for b in self._blocks() if holds(b, statements[0]) and holds(b, statements[-1])][
            -1
        ]
        first, last = holds(block, statements[0])[0], holds(block, statements[-1])[0]
        wrapper = _statement(f"with {PROBES}.Region({key!r}) as {name}: pass")
        assert isinstance(wrapper, ast.With)
        wrapper.body = block[first : last + 1]
        block[first : last + 1] = [wrapper]
        for node in list(walk_executed(wrapper.body)):
            if isinstance(node, ast.Return) and node.value is not None:
                node.value = ast.Call(_expression(f"{name}.gives"), [node.value], [])

    def _wrap(self, node: ast.expr, call: str) -> None:
        wrapper = _expression(call)
        assert isinstance(wrapper, ast.Call)
        for parent in ast.walk(self.tree):
            for name, value in ast.iter_fields(parent):
                if value is node:
                    setattr(parent, name, wrapper)
                elif isinstance(value, list) and node in value:
                    value[value.index(node)] = wrapper
        wrapper.args.append(node)

    def _decorate(self, function: Def, decorator: str) -> None:
        outer = [node for node in function.decorator_list if ast.unparse(node) in _DESCRIPTORS]
        function.decorator_list.insert(len(outer), _expression(decorator))


def _unwrapped(node: ast.stmt) -> list[ast.AST]:
    if isinstance(node, ast.With) and PROBES in ast.unparse(node.items[0]):
        return [node, *(found for child in node.body for found in _unwrapped(child))]
    return [node]


def must_come_first(node: ast.stmt) -> bool:
    return is_docstring(node) or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _is_within(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _statement(code: str) -> ast.stmt:
    return ast.parse(code).body[0]


def _expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body
