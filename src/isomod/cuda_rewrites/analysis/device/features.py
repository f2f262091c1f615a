"""Instructions and intrinsics that only some GPUs have.

The tests hold each example against nvcc, on the oldest target that has it and the one before.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.analysis.device.conditions import is_amd, number_of
from isomod.cuda_rewrites.reading.directives import Macro
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.text import blanked, closing_bracket, comments_and_literals


@dataclass(frozen=True)
class Feature:
    """`only` matches the targets that have it, where that is not every one from `oldest` on."""

    oldest: str
    pattern: str
    only: str | None = None

    def is_on(self, target: str) -> bool:
        if is_amd(target) or is_amd(self.oldest):
            return is_amd(target) and is_amd(self.oldest)
        if self.only:
            return re.fullmatch(self.only, target) is not None
        return number_of(target) >= number_of(self.oldest)


_REST = r"[\w.:]*"
# Newest first, so that `cp.async.bulk` is not taken for `cp.async`.
INSTRUCTIONS = (
    Feature("sm_100a", r"tcgen05\.", r"sm_1[01]\d[af]"),
    Feature("sm_100", rf"(add|sub|mul|fma){_REST}\.f32x2|st\.bulk|clusterlaunchcontrol\."),
    Feature("sm_90a", r"wgmma\.", "sm_90a"),
    Feature("sm_90a", r"setmaxnreg\.", r"sm_\d+[af]"),
    Feature(
        "sm_90",
        rf"multimem\.|cp(\.reduce)?\.async\.bulk|mbarrier{_REST}\.(try_wait|expect_tx)|elect\.sync"
        rf"|(barrier|fence){_REST}\.cluster|fence\.proxy\.async|mapa\.|getctarank\.|st\.async\."
        rf"|griddepcontrol\.|stmatrix\.|(add|sub|mul|red|atom)\.{_REST}bf16|%+n?cluster(_n?cta|id)"
        rf"|(red|atom)\.{_REST}\.v[248]\.f32",
    ),
    Feature("sm_89", rf"(cvt|mma)\.{_REST}(e4m3|e5m2)"),
    Feature(
        "sm_80",
        rf"cp\.async\.|mbarrier\.|redux\.sync|createpolicy\.|(mma|cvt|fma)\.{_REST}(bf16|tf32)"
        rf"|mma\.{_REST}m16n8k16|cvt\.{_REST}f16x2\.f32|ld\.{_REST}L2::(256B|cache_hint)",
    ),
    Feature("sm_75", r"(ld|mov)matrix\.|tanh\.approx"),
)
INTRINSICS = (
    Feature("sm_100", r"__f(add|mul|fma)2_r[nzud]"),
    Feature(
        "sm_90",
        r"this_cluster|__cluster(Dim|RelativeBlockRank|_barrier_(arrive|wait)|_map_shared_rank)",
    ),
    Feature("sm_80", r"__reduce_(add|min|max|and|or|xor)_sync"),
)
ANY_PTX = Feature(
    "sm_10", r"(ld|st|bar|barrier|membar|fence|atom|red|cvt|mov|shfl|mma|lop3|prmt)\.\w"
)
AMD_BUILTIN = Feature("gfx", r"__builtin_amdgcn_\w+")


@remembered
def features_of(file: CppFile) -> list[tuple[int, str, Feature]]:
    """The offset and the name of each use."""
    return list(_features_in(file.code, file.with_literals))


@lru_cache(maxsize=1024)
def features_of_macro(macro: Macro) -> list[tuple[int, str, Feature]]:
    return list(_features_in(blanked(macro.body, comments_and_literals(macro.body)[1]), macro.body))


def _features_in(code: str, with_literals: str) -> Iterator[tuple[int, str, Feature]]:
    for found in re.finditer(r"\b(asm|__asm__|__asm)\b[\s\w]*(?=\()", code):
        statement = with_literals[found.end() : closing_bracket(code, found.end()) or found.end()]
        template = "".join(re.findall(r'"((?:\\.|[^"\\])*)"', statement))
        template = re.sub(r"\\[nt]", " ", template)
        for feature in (*INSTRUCTIONS, ANY_PTX):
            if name := re.search(rf"(?<![\w.%])(?:{feature.pattern}){_REST}", template):
                yield found.start(), name[0].replace("%%", "%"), feature
                break
    for feature in (*INTRINSICS, AMD_BUILTIN):
        for found in re.finditer(rf"\b(?:{feature.pattern})(?=\s*\()", code):
            yield found.start(), found[0], feature
