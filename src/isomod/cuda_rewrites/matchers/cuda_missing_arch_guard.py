"""An instruction or intrinsic is compiled for a GPU that does not have it.

The build then fails for that target, even if the kernel is never launched there. For inline PTX it
fails only in the assembler, so `nvcc -ptx` passes. The rule follows each kernel into the functions
and macros that it uses, and works out every `#if` on the way for each target.

Targets come from `--arch` or `compile_commands.json`, and a finding is then an error. With neither,
it is a warning, for the oldest target in the nearest `CMakeLists.txt`, `Makefile` or `setup.py`,
or else one warning for the whole project, for sm_80.
For a named AMD target, any inline PTX is reported.

Before:

```cuda
__global__ void broadcast(unsigned* multicast, unsigned value) {
  asm volatile("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(multicast), "r"(value));
}
```

After:

```cuda
__global__ void broadcast(unsigned* multicast, unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(multicast), "r"(value));
#else
  __trap();
#endif
}
```

Not reported: code under a macro whose value is unknown, under `if constexpr` or `NV_IF_TARGET`, and
inline functions that no kernel reaches. Where the target is a guess, nor is a file whose path or
opening comments name the newer GPU.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import (
    callees,
    definitions_named,
    reviewed_functions,
    space_of,
)
from isomod.cuda_rewrites.analysis.device.conditions import is_amd, number_of, preprocessor
from isomod.cuda_rewrites.analysis.device.control import guards
from isomod.cuda_rewrites.analysis.device.features import (
    AMD_BUILTIN,
    INTRINSICS,
    Feature,
    features_of,
    features_of_macro,
)
from isomod.cuda_rewrites.analysis.device.frames import alone, template_parameters
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, called_name, text
from isomod.cuda_rewrites.analysis.device.targets import ASSUMED, Target, targets_of
from isomod.cuda_rewrites.analysis.device.terms import Varies
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function, Space
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit, ancestors

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"__global__|__device__|KERNEL"

_DEEPEST_CALL = 6
_FAMILIES = {"ampere|a100": 80, "ada|l40s?": 89, "hopper|g?h[12]00": 90, "blackwell|g?b200": 100}


@dataclass(frozen=True)
class _Use:
    """`start` is in the checked file: the use itself, or the call of `through` that leads to it."""

    start: int
    name: str
    feature: Feature
    through: str | None = None


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    entries = [function for function in reviewed_functions(unit) if _is_compiled(function)]
    for target in targets_of(unit.file) if entries else ():
        search = _Search(unit.file, target)
        for function in entries if search.has_candidates else ():
            for use in search.uses(function, _DEEPEST_CALL):
                if not (target.guess and _is_meant_for(unit.file, use.feature, target)):
                    yield _match(unit, use, target)


def _is_compiled(function: Function) -> bool:
    """A kernel, or a function that is there to be called from other files."""
    if space_of(function) == Space.KERNEL:
        return True
    unit = function.unit
    head = unit.code[function.start : function.declarator.start_byte]
    is_plain = re.fullmatch(r"\s*__device__(?!.*(inline|static|constexpr))[^{}]*", head, re.DOTALL)
    is_top = not any(parent.type == "field_declaration_list" for parent in ancestors(function.node))
    if not (is_plain and is_top and unit.file.path.suffix in (".cu", ".hip")):
        return False
    return len(re.findall(rf"\b{re.escape(function.name)}\b", unit.file.code)) == 1


class _Search:
    def __init__(self, file: CppFile, target: Target) -> None:
        self._file = file
        self._target = target
        self._conditions = preprocessor(file, target.name)
        self._known: dict[Function, list[_Use]] = {}

    @property
    def has_candidates(self) -> bool:
        """By the text alone, which spares most files the parsing of their includes."""
        return any(
            self._lacks(name, feature) and self._conditions.keeps(other, offset)
            for other in self._file.closure
            for offset, name, feature in features_of(other)
        )

    def uses(self, function: Function, depth: int) -> list[_Use]:
        if function not in self._known:
            self._known[function] = []
            own = function.unit.file
            if depth and self._conditions.keeps(own, function.declarator.start_byte):
                self._known[function] = list(self._find(function, depth))
        return self._known[function]

    def _find(self, function: Function, depth: int) -> Iterator[_Use]:
        for offset, name, feature in features_of(function.unit.file):
            is_own = function.body.start_byte <= offset < function.body.end_byte
            if is_own and self._lacks(name, feature) and not function.unit.code[offset].isspace():
                if self._is_live(function, offset):
                    yield _Use(offset, name, feature)
        for call in nodes_in(function, "call_expression"):
            reached = self._in_macro(called_name(call), call.start_byte)
            reached = reached or self._in_callees(function, call, depth)
            if reached and self._is_live(function, call.start_byte):
                yield from reached

    def _in_callees(self, function: Function, call: Node, depth: int) -> list[_Use]:
        """Which overload is meant is unknown, so all must have the fault."""
        by_overload: dict[tuple[CppFile, int], list[_Use]] = {}
        for callee in callees(function, call):
            place = (callee.unit.file, callee.declarator.start_byte)
            if self._conditions.keeps(*place) is not False:
                found = self.uses(callee, depth - 1)
                if callee.unit.file is not self._file:
                    found = [replace(u, start=call.start_byte, through=callee.name) for u in found]
                by_overload.setdefault(place, []).extend(found)
        overloads = list(by_overload.values())
        return (
            list({u.start: u for uses in overloads for u in uses}.values())
            if all(overloads)
            else []
        )

    def _in_macro(self, name: str, start: int) -> list[_Use]:
        macro = self._conditions.macro(name) if name in self._file.macros else None
        found = features_of_macro(macro) if macro else []
        return [_Use(start, used, f, name) for _, used, f in found if self._lacks(used, f)][:1]

    def _lacks(self, name: str, feature: Feature) -> bool:
        if is_amd(self._target.name) and name.startswith("__reduce"):
            return False
        # The code may bring its own version for older GPUs.
        if feature in INTRINSICS and (
            name in self._file.macros or definitions_named(self._file, name)
        ):
            return False
        if self._target.guess:
            return feature != AMD_BUILTIN and number_of(self._target.name) < number_of(
                feature.oldest
            )
        return not feature.is_on(self._target.name)

    def _is_live(self, function: Function, offset: int) -> bool:
        """Not where the compiler may drop the code: it then never reaches the assembler."""
        node = function.body.named_descendant_for_byte_range(offset, offset + 1)
        if node is None or not self._conditions.keeps(function.unit.file, offset):
            return False
        constants = [name for head in template_parameters(function) for name in head if name]
        static = "|".join(rf"\b{name}\b" for name in ("__CUDA_ARCH__", *constants))
        for guard in guards(node):
            is_static = guard.statement.children[1].type == "constexpr" or not (
                value(alone(function), guard.condition).varies & ~Varies.SIZE
            )
            if guard.statement.type not in LOOPS and (
                is_static or re.search(static, text(guard.condition))
            ):
                return False
        before = function.unit.code[function.body.start_byte : offset]
        return not re.search(r"\bNV_(IF|DISPATCH)\w*TARGET", before)


def _is_meant_for(file: CppFile, feature: Feature, target: Target) -> bool:
    """Whether the file's path or comments name a GPU that has the feature."""
    # A remark among the code does not outweigh a build script.
    limit = len(file.code) if target == ASSUMED else file.code.find("{")
    comments = (file.source.text[start:end] for start, end in file.comments if start < limit)
    words = " ".join([*file.path.parts[-2:], *comments]).lower()
    names = [found[0] for found in re.finditer(Hint.NAMES_A_GPU.value, words)]
    numbers = [number_of(name) for name in names if name.startswith("sm")]
    numbers += [n for form, n in _FAMILIES.items() for name in names if re.fullmatch(form, name)]
    return bool(numbers) and min(numbers) >= number_of(feature.oldest)


def _match(unit: Unit, use: _Use, target: Target) -> CppMatch[None]:
    oldest = use.feature.oldest
    if is_amd(oldest):
        needs, test = "an AMD GPU", "defined(__HIP_PLATFORM_AMD__)"
    elif is_amd(target.name):
        needs, test = "an NVIDIA GPU", "!defined(__HIP_PLATFORM_AMD__)"
    elif use.feature.only:
        needs = f"a target such as {oldest}"
        test = f"defined(__CUDA_ARCH_FEAT_SM{number_of(oldest)}_ALL)"
    else:
        needs = f"{oldest} or newer"
        test = f"defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= {10 * number_of(oldest)}"
    subject = f"`{use.through}` uses `{use.name}`, which" if use.through else f"`{use.name}`"
    source = f" ({target.guess}; set `--arch` if that is wrong)" if target.guess else ""
    return CppMatch(
        unit,
        use.start,
        f"{subject} needs {needs}, and no `#if` keeps it from {target.name}, so that build fails",
        None,
        severity=Severity.WARNING if target.guess else SEVERITY,
        trigger=f"compiling this file for {target.name}{source}",
        advice=f"put it under `#if {test}`, with a fallback or a trap under `#else`",
        guess=target.guess if target == ASSUMED else None,
    )
