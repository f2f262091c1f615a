"""Which releases a project asks for, in its lock files and lists of requirements."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from isomod.project.source import text_or_nothing

# Most exact first.
_FILES = (
    "uv.lock poetry.lock pdm.lock pylock.toml pixi.lock constraints*.txt requirements*.txt "
    "requirements/*.txt environment.y*ml pixi.toml Pipfile pyproject.toml setup.cfg setup.py"
).split()
_LOCKED = r'name = "NAME"\s+version = "(\d[\d.]*\d)|/NAME-(\d[\d.]*\d)-'
_CLAUSE = r"(?:[<>=!~]=?=?|\^)\s*\d[\d.]*\*?"
_CLAUSES = rf"{_CLAUSE}(?:\s*,\s*{_CLAUSE})*"
_REQUIRED = rf"(?i)(?<![\w./-])NAME(?:\[[^\]]*\])?\s*\(?({_CLAUSES})"
_AS_KEY = r"""(?m)^NAME\s*=\s*(?:\{.*?version\s*=\s*)?["']([^"']*)"""
# The last release of each series, which is what an upper bound installs.
_LAST_RELEASES = "0.1.77 0.2.28 0.3.25 0.4.38 0.5.3 0.6.2 0.7.2 0.8.3 0.9.2 0.10.2".split()


@dataclass(frozen=True)
class Pin:
    """`written` is the bounds as the file has them."""

    path: Path
    line: int
    written: str
    allowed: SpecifierSet
    is_locked: bool = False

    @property
    def is_exact(self) -> bool:
        return any(clause.operator in ("==", "===") for clause in self.allowed)

    def newest(self, candidates: list[str]) -> str | None:
        """Among the candidates and the versions that the pin names."""
        named = [clause.version.removesuffix(".*") for clause in self.allowed]
        return max(self.allowed.filter([*named, *candidates]), key=Version, default=None)


def pinned_jax(root: Path, at_hand: str) -> tuple[str, Path] | None:
    """The version that the project would install and the file that says so, if not `at_hand`."""
    for pin in pins(root, "jax"):
        if pin.is_exact or at_hand not in pin.allowed:
            if version := pin.newest([*_LAST_RELEASES, at_hand]):
                return version, pin.path
    return None


def pins(root: Path, library: str) -> Iterator[Pin]:
    name = library.replace("-", "[-_]")
    for file in (file for pattern in _FILES for file in sorted(root.glob(pattern))):
        text = re.sub(r"(?m)(^|[ \t])#.*", "", text_or_nothing(file))
        is_lock = "lock" in file.suffix or file.stem == "pylock"
        patterns = [_LOCKED] if is_lock else [_REQUIRED, _AS_KEY]
        matches = [m for form in patterns for m in re.finditer(form.replace("NAME", name), text)]
        # A lock for several Pythons has several. What the oldest has, the others have too.
        for found in sorted(matches, key=lambda m: Version(m[1] or m[2])) if is_lock else matches:
            written = found[found.lastindex or 0]
            try:
                allowed = SpecifierSet(
                    ",".join(map(_standard, written.replace(" ", "").split(",")))
                )
            except InvalidSpecifier:
                continue
            yield Pin(file, text.count("\n", 0, found.start()) + 1, written, allowed, is_lock)


def _standard(clause: str) -> str:
    """Poetry's `^0.4.1`, `~0.4` and bare versions, and conda's `=0.4`, as pip writes them."""
    found = re.fullmatch(r"(\^|~|=|)(\d+\.\d+)((?:\.\d+)+)?(\.?\*)?", clause)
    if found is None:
        return clause
    sign, series, patch, _ = found.groups()
    if sign in ("^", "~"):
        return f"~={series}{patch or '.0'}"
    return f"=={series}{patch or '.*'}"
