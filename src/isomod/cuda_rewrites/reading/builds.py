"""What `compile_commands.json` says about how each file is compiled."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.errors import IsomodError

_INCLUDE = ("-isystem", "-iquote", "--include-path", "--system-include", "-I")
_DEFINE = ("--define-macro", "-D")
_UNDEFINE = ("--undefine-macro", "-U")
_PRELUDE = ("--pre-include", "-include")
# Only options that change what is compiled are kept. Others can name programs to run.
_KEPT = re.compile(
    r"--?std=(c|gnu)\+\+\w+|--?use_fast_math|--?(ftz|prec-div|prec-sqrt|fmad|rdc)=(true|false)"
    r"|--?expt-(relaxed-constexpr|extended-lambda)|--?extended-lambda|--?maxrregcount=\d+"
)


@dataclass(frozen=True, kw_only=True)
class Build:
    include_dirs: tuple[Path, ...] = ()
    macros: tuple[str, ...] = ()
    preludes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()


def read_builds(path: Path) -> dict[Path, list[Build]]:
    """A file that the build compiles in several ways has several."""
    file = path / "compile_commands.json" if path.is_dir() else path
    builds: dict[Path, list[Build]] = {}
    try:
        for entry in json.loads(file.read_text(encoding="utf-8-sig")):
            folder = file.parent / entry["directory"]
            words = entry.get("arguments") or shlex.split(entry["command"])
            build = _build(list(_with_option_files(words, folder)), folder)
            known = builds.setdefault((folder / entry["file"]).resolve(), [])
            known += [] if build in known else [build]
    except OSError as error:
        raise IsomodError(f"cannot read {error.filename}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise IsomodError(f"{file} is not a compilation database: {error!r}") from error
    return builds


def _with_option_files(words: Sequence[str], folder: Path) -> Iterator[str]:
    """CMake puts nvcc's include folders in a file."""
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("--options-file", "-optf") or word.startswith("@"):
            yield from shlex.split((folder / word.removeprefix("@")).read_text(encoding="utf-8"))
        else:
            yield word


def _build(words: list[str], folder: Path) -> Build:
    line = " ".join(words)
    numbers = re.findall(r"(?<![\w/])(?:sm|compute)_(\d{2,3}[af]?)\b", line)
    amd = re.findall(r"(?:--offload-arch|--amdgpu-target)=(gfx[0-9a-f]+)", line)
    preludes = _values(words, _PRELUDE)
    return Build(
        include_dirs=tuple((folder / value).resolve() for value in _values(words, _INCLUDE)),
        macros=(
            *(f"-D{value}" for value in _values(words, _DEFINE)),
            *(f"-U{value}" for value in _values(words, _UNDEFINE)),
        ),
        preludes=tuple(str(folder / p) if (folder / p).is_file() else p for p in preludes),
        options=tuple(word for word in words if _KEPT.fullmatch(word)),
        architectures=tuple(dict.fromkeys([*(f"sm_{number}" for number in numbers), *amd])),
    )


def _values(words: list[str], options: tuple[str, ...]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if option := next((option for option in options if word.startswith(option)), None):
            yield word.removeprefix(option).removeprefix("=") or following
