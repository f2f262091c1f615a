"""Code reduced to what it means, so that equal fingerprints need no run.

Layout, comments and docstrings are gone, and each global name stands for what it leads to.
"""

import ast
from collections.abc import Hashable, Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Def
from isomod.analysis.model.transforms import transforms
from isomod.changes.origins import Origin, Place, lookup, origin
from isomod.changes.pairing import Pairing
from isomod.changes.parts import Kind, Part, is_inert

BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
Clause = ast.stmt | ast.ExceptHandler | ast.match_case

_IGNORE_ANNOTATIONS = frozenset(
    {"builtins.staticmethod", "builtins.classmethod", "builtins.property", "abc.abstractmethod"}
    | {"functools.cache", "functools.lru_cache", "functools.cached_property", "flax.linen.compact"}
)
_FIELD_MARKERS = ("ClassVar", "InitVar", "KW_ONLY")


class Fingerprints:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing

    def of_part(self, part: Part) -> Hashable:
        module, node = part.module, part.node
        if isinstance(node, Def) and part.kind is Kind.FUNCTION:
            return type(node).__name__, self.of(module, [node.decorator_list, node.args, node.body])
        if part.name == "__all__" and (names := _strings(part.value)) is not None:
            return frozenset(self._named(module, lookup(module, name)) for name in names)
        if part.kind in (Kind.FUNCTION, Kind.VARIABLE):
            return self.of(module, part.value)
        if part.alias:
            return self.meaning(module, part.alias)
        return self.of(module, part.code)

    def of(self, module: Module, node: object) -> Hashable:
        if isinstance(node, list):
            return tuple(self.of(module, item) for item in node if not is_inert(item))
        if not isinstance(node, ast.AST):
            return type(node).__name__, repr(node)
        if isinstance(node, ast.Name | ast.Attribute) and (found := self.meaning(module, node)):
            return found
        return type(node), *(self.of(module, value) for _, value in _fields(module, node))

    def of_header(self, module: Module, clause: Clause) -> Hashable:
        """A statement without the statements under it."""
        fields = (value for name, value in _fields(module, clause) if name not in BLOCKS)
        return type(clause).__name__, *(self.of(module, value) for value in fields)

    def meaning(self, module: Module, node: ast.AST) -> Hashable:
        found = origin(module, node)
        if found == Place(module.path, "__doc__"):
            return found, ast.get_docstring(module.tree)
        return found and self._named(module, found)

    def _named(self, module: Module, found: Origin) -> Hashable:
        if isinstance(found, Place) and found.name:
            # Else a use of a name that is gone would look unchanged.
            if found.name not in module.codebase.module(found.path).scopes.top.bindings:
                return "unbound", found
        is_new = module.codebase is self._pairing.new
        return self._pairing.in_old_terms(found) if is_new else found


def _strings(node: ast.AST | None) -> list[str] | None:
    if not isinstance(node, ast.List | ast.Tuple):
        return None
    values = [item.value for item in node.elts if isinstance(item, ast.Constant)]
    return list(map(str, values)) if len(values) == len(node.elts) else None


def fields_of(cls: Part) -> list[tuple[str, bool, list[str]]]:
    """What a dataclass would make its parameters of: names, whether optional, and markers."""
    assert isinstance(cls.node, ast.ClassDef)
    return [
        (ast.unparse(node.target), node.value is not None, _markers(node.annotation))
        for node in cls.node.body
        if isinstance(node, ast.AnnAssign)
    ]


def _markers(annotation: ast.expr) -> list[str]:
    return [marker for marker in _FIELD_MARKERS if marker in ast.unparse(annotation)]


def _fields(module: Module, node: ast.AST) -> Iterator[tuple[str, object]]:
    for name, value in ast.iter_fields(node):
        if name in ("ctx", "kind", "type_comment", "returns"):
            continue
        if name != "annotation" or _is_annotation_read(module, node):
            yield name, value


def _is_annotation_read(module: Module, node: ast.AST) -> bool:
    """A decorator may check or dispatch on annotations."""
    holder = next((up for up in module.ancestors(node) if isinstance(up, Def | ast.ClassDef)), None)
    if not isinstance(node, ast.arg):
        return isinstance(holder, ast.ClassDef)
    return any(
        decorator not in transforms(module)
        and qualified_name(module, getattr(decorator, "func", decorator)) not in _IGNORE_ANNOTATIONS
        for decorator in (holder.decorator_list if holder else [])
    )
