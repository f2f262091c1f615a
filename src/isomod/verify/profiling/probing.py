"""Makes a copy of a module that counts its statements, and shows their values now and then.

Each expression is written twice, as `probed if <this run is looked at> else plain`, so that all
other runs pay only for a counter.
"""

import ast
import bisect
import contextlib
import copy
from dataclasses import dataclass, field
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Comprehension, Def, LoopStatement
from isomod.analysis.observed.questions import key_of
from isomod.analysis.observed.records import NodeKey
from isomod.project.parsing import SPELLING, parse, runnable_code
from isomod.project.source import is_notebook
from isomod.verify.instrument import must_come_first
from isomod.verify.workspace import RUNTIME_PACKAGE

# A leading underscore keeps them from `import *`.
_FILE, _COUNTERS, _NEXT, _LOOKED_AT = _NAMES = tuple(f"_isomod_{n}" for n in ("f", "c", "n", "l"))
_SEEN = (
    ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare
) | (ast.IfExp | ast.BoolOp | ast.Tuple | ast.List | ast.Dict | ast.ListComp | ast.DictComp)
_PROBED_FIELDS: dict[object, str] = {
    **dict.fromkeys([ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr], "value"),
    **dict.fromkeys([ast.If, ast.While], "test"),
    **dict.fromkeys([ast.For, ast.AsyncFor], "iter"),
}
# Each level of lambdas and comprehensions doubles the text.
_DEEPEST_PROBE = 3


@dataclass
class ProbedFile:
    """The lists say which node each number of the runtime stands for.

    A counter counts a statement's runs, or else those of the body of a loop or a function.
    """

    content: bytes = b""
    counters: list[tuple[NodeKey, bool]] = field(default_factory=list)
    values: list[NodeKey] = field(default_factory=list)
    calls: list[NodeKey] = field(default_factory=list)
    # The first line of each statement here, and in the module.
    lines: list[tuple[int, int]] = field(default_factory=list)

    def original_line(self, line: int) -> int:
        after = bisect.bisect_right(self.lines, line, key=lambda pair: pair[0])
        return self.lines[max(after - 1, 0)][1]


def probed_files(codebase: Codebase, support: str) -> dict[Path, ProbedFile]:
    """Those under review, without notebooks. `support` is the folder that holds the runtime."""
    paths = (p for p in codebase.checked if p.is_relative_to(codebase.root) and not is_notebook(p))
    files: dict[Path, ProbedFile] = {}
    for module in filter(None, map(codebase.readable, paths)):
        # A generated expression can be too deep to copy, and its file then runs as it is.
        with contextlib.suppress(RecursionError, SyntaxError):
            files[module.path] = probed(module, len(files), support)
    return files


def probed(module: Module, number: int, support: str) -> ProbedFile:
    tree, prober = module.source.parse(), _Prober(module)
    prober.block(tree.body)
    header = (
        f"{support!r} in __import__('sys').path or __import__('sys').path.append({support!r})\n"
        f"{', '.join(_NAMES)} = __import__('{RUNTIME_PACKAGE}.profiler.meter', fromlist=['_'])"
        f".probes_for({number}, {len(prober.file.counters)})"
    )
    _insert(tree.body, ast.parse(header).body)
    originals = [getattr(node, "lineno", 1) for node in _statements(tree)]
    shebang = module.source.line(1) if module.source.text.startswith("#!") else ""
    text = f"{shebang}\n{runnable_code(ast.fix_missing_locations(tree))}\n"
    starts = [_first_line(node) for node in _statements(parse(text))]
    prober.file.content, prober.file.lines = (
        text.encode(),
        list(zip(starts, originals, strict=True)),
    )
    return prober.file


class _Prober:
    def __init__(self, module: Module) -> None:
        self.file, self._module = ProbedFile(), module
        self._numbers: dict[tuple[int, object], int] = {}
        self._library_calls = {
            key_of(module, call)
            for call in module.nodes(ast.Call)
            if (qualified_name(module, call.func) or "").startswith(("builtins.", "jax.", "numpy."))
        }

    def block(self, statements: list[ast.stmt], *, is_class: bool = False) -> None:
        """A class's own statements are left alone, since its metaclass may watch their names."""
        for statement in statements:
            if not is_class and not must_come_first(statement):
                self._statement(statement)
            self._blocks_in(statement)
            if isinstance(statement, Def | LoopStatement):
                self._count_body(statement)

    def _blocks_in(self, node: ast.AST) -> None:
        for name in ("body", "orelse", "finalbody"):
            self.block(getattr(node, name, []), is_class=isinstance(node, ast.ClassDef))
        for clause in [*getattr(node, "handlers", []), *getattr(node, "cases", [])]:
            self._blocks_in(clause)

    def _statement(self, statement: ast.stmt) -> None:
        name = _PROBED_FIELDS.get(type(statement), "")
        if (value := getattr(statement, name, None)) is None:
            return
        target = statement.target if isinstance(statement, ast.AugAssign) else None
        before = [target] if isinstance(target, ast.Name) else []
        gate = self._gate(statement, before, is_body=False)
        setattr(statement, name, self._either(gate, value, 0))

    def _count_body(self, node: Def | LoopStatement) -> None:
        bound = node.args if isinstance(node, Def) else getattr(node, "target", None)
        counting = ast.Expr(self._gate(node, _variables(bound), is_body=True))
        _insert(node.body, [ast.copy_location(counting, node)])

    def _gate(
        self, node: ast.stmt | ast.expr, shown: list[ast.Name] | list[ast.arg], *, is_body: bool
    ) -> ast.expr:
        """Counts a run. If it is looked at, shows some variables and is true."""
        counter = self._number(self.file.counters, (key_of(self._module, node), is_body))
        looks = "".join(
            f", {_FILE}.see({self._value(one)}, {one.arg if isinstance(one, ast.arg) else one.id})"
            for one in shown
        )
        count = f"{_NEXT}({_COUNTERS}[{counter}]) in {_LOOKED_AT}"
        return _expression(f"{count} and {_FILE}.look({counter}{looks})")

    def _either(self, gate: ast.expr, node: ast.expr, depth: int) -> ast.expr:
        watched = self._rebuilt(copy.deepcopy(node), depth, is_watched=True)
        return ast.IfExp(gate, watched, self._rebuilt(node, depth, is_watched=False))

    def _rebuilt(self, node: ast.expr, depth: int, *, is_watched: bool) -> ast.expr:
        if hasattr(node, SPELLING):
            return node
        if isinstance(node, ast.Lambda | Comprehension):
            self._scope(node, depth, is_watched=is_watched)
        else:
            for name, child in ast.iter_fields(node):
                setattr(node, name, self._rebuilt_field(child, depth, is_watched=is_watched))
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        # A tuple with a slice in it can stand only between brackets.
        has_slice = any(isinstance(part, ast.Slice) for part in getattr(node, "elts", ()))
        if not is_watched or not isinstance(node, _SEEN) or not is_read or has_slice:
            return node
        number = self._value(node)
        return _probe("see", number, self._kept(node) if isinstance(node, ast.Call) else node)

    def _rebuilt_field(self, child: object, depth: int, *, is_watched: bool) -> object:
        if isinstance(child, list):
            return [self._rebuilt_field(item, depth, is_watched=is_watched) for item in child]
        if isinstance(child, ast.keyword):
            child.value = self._rebuilt(child.value, depth, is_watched=is_watched)
        if isinstance(child, ast.expr):
            return self._rebuilt(child, depth, is_watched=is_watched)
        return child

    def _scope(self, node: ast.Lambda | Comprehension, depth: int, *, is_watched: bool) -> None:
        if isinstance(node, ast.Lambda):
            name, shown = "body", _variables(node.args)
        else:
            name = "key" if isinstance(node, ast.DictComp) else "elt"
            shown = [found for clause in node.generators for found in _variables(clause.target)]  # type: ignore[assignment]
            first = node.generators[0]
            first.iter = self._rebuilt(first.iter, depth, is_watched=is_watched)
        if depth < _DEEPEST_PROBE:
            gate = self._gate(node, shown, is_body=True)
            setattr(node, name, self._either(gate, getattr(node, name), depth + 1))

    def _kept(self, call: ast.Call) -> ast.expr:
        """Lets the runtime keep the callee and the arguments, for a trial trace."""
        if (key := key_of(self._module, call)) in self._library_calls:
            return call
        number = self._number(self.file.calls, key)
        given = _probe("positional", number, *call.args)
        given.keywords = call.keywords
        keywords = [ast.keyword(None, _expression(f"{_FILE}.keywords()"))]
        made = ast.Call(_probe("callee", number, call.func), [ast.Starred(given)], keywords)
        return _probe("result", number, made)

    def _value(self, node: ast.expr | ast.arg) -> int:
        return self._number(self.file.values, key_of(self._module, node))

    def _number(self, table: list[NodeKey] | list[tuple[NodeKey, bool]], entry: object) -> int:
        number = self._numbers.setdefault((id(table), entry), len(table))
        if number == len(table):
            table.append(entry)  # type: ignore[arg-type]
        return number


def _variables(bound: ast.AST | None) -> list[ast.Name] | list[ast.arg]:
    """The parameters of a function, or the names in a loop's target."""
    if isinstance(bound, ast.arguments):
        return [node for node in ast.iter_child_nodes(bound) if isinstance(node, ast.arg)]
    names = (node for node in ast.walk(bound or ast.Pass()) if isinstance(node, ast.Name))
    return [name for name in names if isinstance(name.ctx, ast.Store)]


def _insert(block: list[ast.stmt], statements: list[ast.stmt]) -> None:
    start = next((n for n, node in enumerate(block) if not must_come_first(node)), len(block))
    block[start:start] = statements


def _statements(node: ast.AST) -> list[ast.stmt]:
    """In the order of the text."""
    found: list[ast.stmt] = [node] if isinstance(node, ast.stmt) else []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            found += _statements(child)
    return found


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])


def _probe(method: str, number: int, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(_FILE), method)
    return ast.Call(function, [ast.Constant(number), *arguments], [])


def _expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body
