"""Whether code is meant for the GPUs of both NVIDIA and AMD."""

import re

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.analysis.device.conditions import AMD_MACROS, is_amd, preprocessor
from isomod.cuda_rewrites.analysis.device.features import AMD_BUILTIN, INTRINSICS, features_of
from isomod.cuda_rewrites.analysis.device.targets import named_targets
from isomod.cuda_rewrites.reading.file import CppFile

_AMD, _NVIDIA = "gfx942", "sm_80"


@remembered
def target_without(file: CppFile, warp_size: int) -> str | None:
    """A GPU that the file is meant for, and whose warps have the other size."""
    named = named_targets(file)
    # From gfx10 on, AMD's GPUs run 32 threads to a warp.
    sizes = {name: 64 if re.fullmatch("gfx[6-9]..", name) else 32 for name in named}
    if other := next((name for name in named if sizes[name] != warp_size), None):
        return other
    # That a library from outside supports both says nothing of the code that uses it.
    own = [f for f in file.closure if f is file or f.path.is_relative_to(file.project.root)]
    directives = "\n".join(f"{d.name} {d.argument}" for other in own for d in other.directives)
    has_both = bool(
        re.search(rf"(?m)^(if|elif).*\b({AMD_MACROS}|__HIP_PLATFORM_N\w+)\b", directives)
        or (not named and re.search(r'include [<"]mscclpp/', directives))
    )
    if warp_size == 64:
        return _NVIDIA if has_both and not _foreign(file, _NVIDIA) else None
    is_hip = file.path.suffix == ".hip" or re.search(r'include [<"]hip/', directives)
    if any(map(is_amd, named)) or not (has_both or is_hip):
        return None
    # One such statement may be an oversight. Several show that no AMD build is meant.
    return _AMD if len(_foreign(file, _AMD)) < 2 else None


@remembered
def _foreign(file: CppFile, target: str) -> list[int]:
    """The offsets of the other vendor's instructions that a build for `target` would meet."""
    return [
        offset
        for offset, _, feature in features_of(file)
        if feature not in INTRINSICS
        and (feature == AMD_BUILTIN) != is_amd(target)
        and preprocessor(file, target).keeps(file, offset) is not False
    ]
