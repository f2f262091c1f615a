"""Which parts use which."""

import ast
import re
from collections import defaultdict

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, lineage
from isomod.analysis.model.syntax import walk_all
from isomod.changes.origins import Place, origin
from isomod.changes.parts import Kind, Part, parts_of
from isomod.changes.versions import Version

# A place, or the bare name of a member.
_Index = dict[Place | str, list[ast.AST]]


def mentions(user: Part, used: Part) -> list[ast.AST]:
    """A member is known by its name alone, since the types of most objects are not."""
    index = _indexes(user.module)
    if user not in index:
        index[user] = _index(user)
    target = used.word if used.holder else Place(used.module.path, used.name)
    return [] if user is used else index[user].get(target, [])


def users_of(part: Part) -> list[Part]:
    version = part.module.codebase
    assert isinstance(version, Version)
    modules = version.code_matching(rf"\b{re.escape(part.word)}\b")
    # A plain word, such as `update`, is also the name of many other things.
    if part.holder and "_" not in part.word:
        modules = [module for module in modules if _knows_class(module, part)]
    return [
        user for module in modules for user in parts_of(module).values() if mentions(user, part)
    ]


def class_of(member: Part) -> Part | None:
    parts = parts_of(member.module).values()
    return next((p for p in parts if p.node is member.module.parent(member.node)), None)


def members_of(cls: Part) -> list[Part]:
    parts = parts_of(cls.module).values()
    return [part for part in parts if part.holder == cls.name and part.kind is Kind.FUNCTION]


def _knows_class(module: Module, member: Part) -> bool:
    node = member.module.parent(member.node)
    assert isinstance(node, ast.ClassDef)
    family = lineage(Class(member.module, node))
    return any(re.search(rf"\b{cls.node.name}\b", module.source.text) for cls in family)


@remembered
def _indexes(_: Module) -> dict[Part, _Index]:
    return {}


def _index(part: Part) -> _Index:
    module, index = part.module, defaultdict[Place | str, list[ast.AST]](list)
    for node in walk_all(part.code):
        if isinstance(node, ast.Name) and module.parent(node) is part.node:
            if isinstance(node.ctx, ast.Store) and part.kind is not Kind.SCRIPT:
                continue
        if isinstance(node, ast.Name | ast.Attribute | ast.alias):
            targets: set[Place | str] = set()
            if isinstance(found := origin(module, node), Place):
                targets.add(found)
            if isinstance(node, ast.Attribute) and found is None:
                targets.add(node.attr)
            elif isinstance(node, ast.Name) and (owner := module.owner(node)):
                if owner is module.scopes.top:
                    targets.add(Place(module.path, node.id))
                elif isinstance(owner.node, ast.ClassDef):
                    targets.add(node.id)
            for target in targets:
                index[target].append(node)
    return dict(index)
