"""Facts that are worked out once for a function, a reading or a file."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit, walk
from isomod.project.source import UnreadableSource

_Compute = TypeVar("_Compute", bound=Callable[..., Any])


def remembered(compute: _Compute) -> _Compute:
    """For a function whose first argument is a `Function`, a `Unit` or a `CppFile`.

    The result lives as long as that file's project, which a global cache would outlive.
    """

    @wraps(compute)
    def cached(owner: Function | Unit | CppFile, *rest: object) -> object:
        key: object
        if isinstance(owner, Function):
            facts, key = owner.unit.facts, (compute, owner.node.id, rest)
        else:
            facts = owner.facts if isinstance(owner, Unit) else owner.project.facts
            key = (compute, owner, rest)
        if key not in facts:
            facts[key] = compute(owner, *rest)
        return facts[key]

    return cached  # type: ignore[return-value]


@remembered
def nodes_in(function: Function, *types: str) -> list[Node]:
    """The nodes of these types in its body, in source order."""
    found = [node for kind in types for node in _by_type(function).get(kind, [])]
    return sorted(found, key=lambda node: node.start_byte)


@remembered
def names_in(file: CppFile, pattern: str) -> frozenset[str]:
    """What a pattern captures in a file's text, to tell whether the file is worth parsing."""
    return frozenset(re.findall(pattern, file.code))


def users_of(file: CppFile, name: str) -> Iterator[CppFile]:
    """The file and its includers, if they have the name. Others are read but not analysed."""
    project = file.project
    for path in project.paths:
        with suppress(UnreadableSource):
            if name in project.source(path).text and file in project.file(path).closure:
                yield project.file(path)


@remembered
def _by_type(function: Function) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    for node in walk(function.body):
        found.setdefault(node.type, []).append(node)
    return found
