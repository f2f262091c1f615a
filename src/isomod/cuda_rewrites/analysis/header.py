"""What the user's own copy of MSCCL++'s `gpu_data_types.hpp` offers. Releases differ widely."""

import re
from dataclasses import dataclass
from functools import cached_property

from isomod.cuda_rewrites.analysis.functions import Function, functions
from isomod.cuda_rewrites.reading.file import CppFile

INCLUDE_NAME = "mscclpp/gpu_data_types.hpp"
NAMESPACE = "mscclpp"

_ALIAS = re.compile(r"\busing\s+(\w+)\s*=\s*(__(?:nv|hip)_\w+)\s*;")
_VECTOR = re.compile(
    r"\b(?:[A-Z_]+\(\s*(?P<defined>\w+x\d+)\s*,|using\s+(?P<aliased>\w+x\d+)\s*=\s*\w+\s*<)"
    r"\s*(?P<element>\w+)\s*,\s*(?P<lanes>\d+)\s*(?:,\s*(?P<storage>\w+)\s*)?[)>]"
)
# cuda_bf16.h declares these too.
_SYNONYMS = {"nv_bfloat16": "__nv_bfloat16", "nv_bfloat162": "__nv_bfloat162"}


@dataclass(frozen=True)
class Vector:
    """`storage` is the raw type that it wraps. Releases before 0.9 wrap none."""

    name: str
    element: str
    lanes: int
    storage: str | None

    @property
    def qualified(self) -> str:
        return f"{NAMESPACE}::{self.name}"


@dataclass(frozen=True)
class Header:
    file: CppFile

    @cached_property
    def alias_targets(self) -> dict[str, set[str]]:
        """The raw types that each alias stands for, under any `#if`."""
        found: dict[str, set[str]] = {}
        for alias, raw in _ALIAS.findall(self.file.code):
            found.setdefault(alias, set()).add(raw)
        return found

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The alias of each raw type that it always stands for on that type's platform.

        On HIP a build option decides which of two number formats an fp8 alias is, so there the raw
        name says something that the alias does not.
        """
        found = {
            raw: alias
            for alias, targets in self.alias_targets.items()
            for raw in targets
            if sum(other[:4] == raw[:4] for other in targets) == 1
        }
        return found | {short: found[raw] for short, raw in _SYNONYMS.items() if raw in found}

    @cached_property
    def vectors(self) -> dict[str, Vector]:
        found = (
            Vector(v["defined"] or v["aliased"], v["element"], int(v["lanes"]), v["storage"])
            for v in _VECTOR.finditer(self.file.code)
        )
        return {vector.name: vector for vector in found}

    @cached_property
    def helpers(self) -> dict[str, list[Function]]:
        """The free functions by name. One with an `#if` inside is there once for each reading."""
        found: dict[str, list[Function]] = {}
        for unit in self.file.units:
            for function in functions(unit):
                if function.namespace == NAMESPACE and not function.is_member:
                    found.setdefault(function.name, []).append(function)
        return found

    def advice_to_add(self, missing: str) -> str:
        return f"your {INCLUDE_NAME} has no {missing}; add it to that header, or update MSCCL++"


def header_for(file: CppFile) -> Header | None:
    """None where there is no header, and for the header and the files that it needs itself."""
    project = file.project
    path = project.locate(file.path, INCLUDE_NAME)
    found = project.readable(path) if path else None
    if found is None or file in found.closure:
        return None
    header: Header = project.facts.setdefault((Header, path), Header(found))
    return header
