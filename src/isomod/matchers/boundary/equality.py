"""How the instances of a project's class are hashed and compared."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import is_literal
from isomod.analysis.values import value_of
from isomod.analysis.values.classes import member
from isomod.analysis.values.domain import Cls


def equality(cls: Cls) -> str:
    """How instances compare: by "identity", by "fields", "unhashable", or in some "other" way."""
    marks = cls.marks - {"builtins.object", "abc.ABC"}
    if marks == {"typing.NamedTuple"}:
        return "fields"
    if member(cls.lineage, "__hash__") or marks - {"dataclasses.dataclass"}:
        return "other"
    options = {
        keyword.arg: ast.unparse(keyword.value)
        for owner in reversed(cls.lineage)
        for decorator in owner.node.decorator_list
        for keyword in getattr(decorator, "keywords", [])
        if is_literal(keyword.value)
    }
    if not marks and any(owner.node.decorator_list for owner in cls.lineage):
        return "other"
    if member(cls.lineage, "__eq__") or (marks and options.get("eq") != "False"):
        is_hashed = "True" in (options.get("frozen"), options.get("unsafe_hash"))
        return "fields" if is_hashed else "unhashable"
    return "identity"


def compared_fields(module: Module, node: ast.AST) -> list[ast.expr]:
    """The arguments of a call that makes a frozen dataclass or a named tuple."""
    if not isinstance(node, ast.Call):
        return []
    made = value_of(module, node.func).value
    if not isinstance(made, Cls) or equality(made) != "fields":
        return []
    # These can convert a field, or leave it out of the comparison.
    is_plain = not re.search(r"__post_init__|__init__|(compare|hash)=False", ast.unparse(made.node))
    return [*node.args, *(keyword.value for keyword in node.keywords)] if is_plain else []
