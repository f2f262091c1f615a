"""The targets and macros under which a site in an `#if` arm is compiled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from isomod.cuda_rewrites.analysis.device.conditions import AMD_MACROS, preprocessor
from isomod.cuda_rewrites.reading.file import CppFile

_CANDIDATES = ("sm_90", "sm_89", "sm_80", "sm_75", "sm_100", "sm_120")
_TESTED = re.compile(r"(!\s*)?defined\s*\(?\s*(\w+)")


class Selector(NamedTuple):
    """Without an `arch`, any target will do."""

    arch: str | None
    macros: tuple[str, ...]


def selectors(file: CppFile, sites: Iterable[int], targets: Sequence[str]) -> list[Selector]:
    """One for each way to reach a site that no compile for the `targets` may reach."""
    found = []
    for site in sites:
        kept = [
            t
            for t in (*targets, *_CANDIDATES)
            if preprocessor(file, t).keeps(file, site) is not False
        ]
        arch = kept[0] if kept and kept[0] not in targets else None
        macros = tuple(f"-D{name}" for name in dict.fromkeys(_wanted_macros(file, site)))
        if kept and (arch or macros):
            found.append(Selector(arch, macros))
    return list(dict.fromkeys(found))


def _wanted_macros(file: CppFile, site: int) -> Iterator[str]:
    """Those that an arm asks for, and that neither the code nor a compiler defines."""
    given = {define.partition("=")[0] for define in file.project.settings.defines}
    for arm in file.branches_at(site):
        asked = [name for sign, name in _TESTED.findall(arm.condition) if not sign]
        asked += [n for test in arm.passed_over for sign, n in _TESTED.findall(test) if sign]
        asked += [arm.condition] * arm.condition.isidentifier()
        for name in asked:
            is_free = name not in file.macros and name not in given and not name.startswith("_")
            if is_free and not re.fullmatch(AMD_MACROS, name) and not re.search("HIP|ROCM", name):
                yield name
