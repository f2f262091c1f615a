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
_FILES = ("--options-file", "-optf")
_FOR_THE_HOST = ("-Xcompiler", "--compiler-options")
# nvcc takes a list with commas for each of these.
_LISTS = (*_INCLUDE, *_DEFINE, *_UNDEFINE, *_PRELUDE)
_SINGLE = ("-std", "--std", "-arch", "--gpu-architecture", "-maxrregcount", "--maxrregcount")
# Those that nvcc 12.8 and 13 can both build for `all-major`. `native` names none.
_MAJORS = ("75", "80", "90", "100", "120")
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
            is_nvcc = any(Path(word).stem == "nvcc" for word in words[:2])
            build = _build(list(_spelled_out(words, folder, is_nvcc)), folder)
            known = builds.setdefault((folder / entry["file"]).resolve(), [])
            known += [] if build in known else [build]
    except OSError as error:
        raise IsomodError(f"cannot read {error.filename}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise IsomodError(f"{file} is not a compilation database: {error!r}") from error
    return builds


def _spelled_out(
    words: Sequence[str], folder: Path, is_nvcc: bool, depth: int = 8
) -> Iterator[str]:
    """One option to a word, with those in files and those for the host's compiler in their place.

    nvcc passes a macro for the host to the preprocessing of device code too.
    """
    rest = iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if short := re.match(r"-[DUI](?=[^=])", word):
            name, has_value, value = short[0], "=", word[2:]
        if word.startswith("@"):
            name, has_value, value = _FILES[0], "=", word[1:]
        if name not in (*_FILES, *_FOR_THE_HOST, *_LISTS, *_SINGLE):
            yield word
            continue
        value = value if has_value else next(rest, "")
        items = [item.replace("\\,", ",") for item in re.split(r"(?<!\\),(?![^(]*\))", value)]
        for item in items if is_nvcc and name not in _SINGLE else [value]:
            if name in _FILES and depth:
                inner = shlex.split((folder / item).read_text(encoding="utf-8"))
                yield from _spelled_out(inner, folder, is_nvcc, depth - 1)
            elif name in _FOR_THE_HOST:
                yield from (w for w in shlex.split(item) if re.match(r"-[DUI].", w))
            elif name not in _FILES:
                yield f"{name}={item}"


def _build(words: list[str], folder: Path) -> Build:
    line = " ".join(words)
    numbers = re.findall(r"(?<![\w/])(?:sm|compute)_(\d{2,3}[af]?)\b", line)
    numbers += _MAJORS * bool(re.search(r"-(arch|gpu-architecture)=all(-major)?\b", line))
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
