"""Which JAX a project asks for, in its lock files and lists of requirements."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from isomod.project.source import text_or_nothing

# Most exact first.
_FILES = (
    "uv.lock poetry.lock pdm.lock pylock.toml pixi.lock constraints*.txt requirements*.txt "
    "requirements/*.txt environment.y*ml pixi.toml Pipfile pyproject.toml setup.cfg setup.py"
).split()
_LOCKED = re.compile(r'name = "jax"\s+version = "(\d[\d.]*\d)|/jax-(\d[\d.]*\d)-')
_CLAUSE = r"(?:[<>=!~]=?=?|\^)\s*\d[\d.]*\*?"
_CLAUSES = rf"{_CLAUSE}(?:\s*,\s*{_CLAUSE})*"
_REQUIRED = re.compile(rf"(?i)(?<![\w./-])jax(?:\[[^\]]*\])?\s*\(?({_CLAUSES})")
_AS_KEY = re.compile(r"""(?m)^jax\s*=\s*(?:\{.*?version\s*=\s*)?["']([^"']*)""")
# The last release of each series, which is what an upper bound installs.
_LAST_RELEASES = "0.1.77 0.2.28 0.3.25 0.4.38 0.5.3 0.6.2 0.7.2 0.8.3 0.9.2 0.10.2".split()


def pinned_jax(root: Path, at_hand: str) -> tuple[str, Path] | None:
    """The version that the project would install and the file that says so, if not `at_hand`."""
    for file in (file for pattern in _FILES for file in sorted(root.glob(pattern))):
        text = re.sub(r"(?m)(^|\s)#.*", "", text_or_nothing(file))
        if "lock" in file.suffix or file.stem == "pylock":
            # A lock for several Pythons has several. What the oldest has, the others have too.
            if locked := ["".join(found) for found in _LOCKED.findall(text)]:
                return min(locked, key=Version), file
            continue
        for allowed in _requirements(text):
            named = [clause.version.removesuffix(".*") for clause in allowed]
            if (
                any(clause.operator in ("==", "===") for clause in allowed)
                or at_hand not in allowed
            ):
                if fitting := list(allowed.filter([*named, *_LAST_RELEASES, at_hand])):
                    return max(fitting, key=Version), file
    return None


def _requirements(text: str) -> Iterator[SpecifierSet]:
    for found in [*_REQUIRED.findall(text), *_AS_KEY.findall(text)]:
        try:
            yield SpecifierSet(",".join(map(_standard, found.replace(" ", "").split(","))))
        except InvalidSpecifier:
            continue


def _standard(clause: str) -> str:
    """Poetry's `^0.4.1`, `~0.4` and bare versions, and conda's `=0.4`, as pip writes them."""
    found = re.fullmatch(r"(\^|~|=|)(\d+\.\d+)(\.\d+)?(\.?\*)?", clause)
    if found is None:
        return clause
    sign, series, patch, _ = found.groups()
    if sign in ("^", "~"):
        return f"~={series}{patch or '.0'}"
    return f"=={series}{patch or '.*'}"
