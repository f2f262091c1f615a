"""Cuts a module into the parts that are compared one by one."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def, is_docstring, is_main_guard, last_name
from isomod.analysis.model.transforms import wrapped_by

TOP_LEVEL = "top-level code"
MAIN_BLOCK = "the __main__ block"

Key = tuple[Path, str, str]


class Kind(Enum):
    FUNCTION = auto()
    CLASS = auto()
    VARIABLE = auto()
    IMPORT = auto()
    SCRIPT = auto()


@dataclass(frozen=True, eq=False)
class Part:
    """A function may be a `def` or `name = transform(f)`. A class is what its members leave over.

    `name` is dotted for members. `variant` tells apart the parts that share one.
    """

    module: Module
    kind: Kind
    name: str
    statements: tuple[ast.stmt, ...]
    variant: str = ""
    alias: ast.alias | None = None

    @property
    def key(self) -> Key:
        return self.module.path, self.name, self.variant

    @property
    def node(self) -> ast.stmt:
        return self.statements[0]

    @property
    def holder(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def word(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_private(self) -> bool:
        return self.word.startswith("_") and not self.word.endswith("__")

    @property
    def value(self) -> ast.expr | None:
        return self.node.value if isinstance(self.node, ast.Assign | ast.AnnAssign) else None

    @property
    def code(self) -> list[ast.AST]:
        if self.alias:
            return [self.alias]
        if self.kind is Kind.CLASS and isinstance(node := self.node, ast.ClassDef):
            return [*node.decorator_list, *node.bases, *node.keywords, *self.statements[1:]]
        return list(self.statements)


@remembered
def parts_of(module: Module) -> dict[Key, Part]:
    found, script, main = list[Part](), list[ast.stmt](), list[ast.stmt]()
    for node in module.tree.body:
        if isinstance(node, ast.If) and is_main_guard(node) and not node.orelse and not main:
            main += node.body
        elif imports := list(_imports(module, node)):
            found += imports
        elif named := list(_named(module, node, "")):
            found += named
        elif not is_inert(node):
            script.append(node)
    for name, statements in {TOP_LEVEL: script, MAIN_BLOCK: main}.items():
        found += [Part(module, Kind.SCRIPT, name, tuple(statements))] if statements else []
    # Counted from the end, since the last definition of a name is the one that stays.
    seen, numbered = Counter[Key](), []
    for part in reversed(found):
        numbered.append(replace(part, variant=part.variant + "'" * seen[part.key]))
        seen[part.key] += 1
    return {part.key: part for part in reversed(numbered)}


def is_inert(node: ast.AST) -> bool:
    return isinstance(node, ast.Pass) or is_docstring(node)


def _imports(module: Module, node: ast.stmt) -> Iterator[Part]:
    is_for_types = isinstance(node, ast.If) and last_name(node.test) == "TYPE_CHECKING"
    block = node.body if isinstance(node, ast.If) and is_for_types and not node.orelse else [node]
    imports = [found for found in block if isinstance(found, ast.Import | ast.ImportFrom)]
    for statement in imports if len(imports) == len(block) else ():
        for alias in statement.names:
            alone = type(statement)(**{**dict(ast.iter_fields(statement)), "names": [alias]})
            variant = ast.unparse(alone) + (" for types" if is_for_types else "")
            yield Part(module, Kind.IMPORT, bound_name(alias) or "", (statement,), variant, alias)


def _named(module: Module, node: ast.stmt, prefix: str) -> Iterator[Part]:
    if isinstance(node, Def):
        roles = [role for found in node.decorator_list if (role := last_name(found))]
        variant = "".join(role for role in roles if role in ("setter", "deleter"))
        yield Part(module, Kind.FUNCTION, prefix + node.name, (node,), variant)
    elif isinstance(node, ast.ClassDef):
        rest: list[ast.stmt] = []
        members: list[Part] = []
        for child in node.body:
            named = list(_named(module, child, f"{prefix}{node.name}."))
            members += named
            rest += [] if named or is_inert(child) else [child]
        yield Part(module, Kind.CLASS, prefix + node.name, (node, *rest))
        yield from members
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        target, *others = node.targets if isinstance(node, ast.Assign) else [node.target]
        if isinstance(target, ast.Name) and not others and _is_set_once(module, target):
            value = node.value
            is_function = isinstance(value, ast.Lambda) or (value and wrapped_by(module, value))
            kind = Kind.FUNCTION if is_function and not prefix else Kind.VARIABLE
            yield Part(module, kind, prefix + target.id, (node,))


def _is_set_once(module: Module, name: ast.Name) -> bool:
    """Assignments that functions make with `global` do not count."""
    frame = module.frame(name)
    return sum(module.frame(binding) is frame for binding in module.bindings(name)) == 1
