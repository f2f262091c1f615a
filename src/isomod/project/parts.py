"""Splits a project into parts that can be checked alone.

Folders that no import joins, as in a monorepo, tell nothing of each other. Nor does a test tell
anything of the product.
"""

import functools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from isomod.project.discovery import is_test_file
from isomod.project.source import UnreadableSource, read_content

# Searching is several times faster than parsing. An import in a docstring only joins too much.
_FROM = re.compile(rb"from[ \t\\\r\n]*(\.*)([\w\x80-\xff]*)[\w.\x80-\xff]*[ \t\\\r\n]+import")
_IMPORT = re.compile(rb"import[ \t](?:[\w.,\x80-\xff \t]|\\\r?\n)+")
_RUN = re.compile(rb"%run\b.*")
_FIRST_NAME = re.compile(rb"(?<![\w.\x80-\xff])[\w\x80-\xff]+")


class Part(NamedTuple):
    """The findings in `checked` may depend on any file in `seen`."""

    checked: list[Path]
    seen: list[Path]


def parts_of(root: Path, files: list[Path], checked: Sequence[Path]) -> Iterator[Part]:
    wanted = set(checked)
    # Whoever checks one folder need not wait for the imports of all to be read.
    for joined in _joined_by_imports(root, files) if len(_grouped(checked)) > 1 else [files]:
        # A `conftest.py` may set JAX's options for the product.
        tests = {path for path in joined if is_test_file(path) and path.stem != "conftest"}
        if tests & wanted:
            named = _test_names_in(path for path in joined if path not in tests)
            tests = {path for path in tests if os.fsencode(path.stem) not in named}
        product = [path for path in joined if path not in tests]
        if own := [path for path in product if path in wanted]:
            yield Part(own, product)
        if tests & wanted:
            yield Part(sorted(tests & wanted), joined)


def _test_names_in(files: Iterable[Path]) -> set[bytes]:
    """A `test_utils.py` that the product names may be a piece of it."""
    names = set()
    for content in map(_content, files):
        names.update(re.findall(rb"test_\w+", content))
        # Backwards, since a pattern that begins with a literal is searched far faster.
        names.update(name[::-1] for name in re.findall(rb"tset_\w+", content[::-1]))
    return names


def _content(path: Path) -> bytes:
    try:
        return read_content(path)
    except UnreadableSource:
        return b""


def _grouped(files: Sequence[Path]) -> dict[Path, list[Path]]:
    """By outermost package, or else by folder. The files of a group always stay together."""
    packages = {file.parent for file in files if file.name == "__init__.py"}

    @functools.cache
    def top_of(folder: Path) -> Path:
        return next((outer for outer in reversed(folder.parents) if outer in packages), folder)

    groups = defaultdict(list)
    for file in files:
        groups[top_of(file.parent)].append(file)
    return groups


def _joined_by_imports(root: Path, files: Sequence[Path]) -> list[list[Path]]:
    groups = _grouped(files)
    places, joined = _Places(root, groups), {top: {top} for top in groups}
    for top, members in groups.items():
        is_whole = len(joined[top]) == len(groups)
        for other in () if is_whole else places.imported_by(top, members):
            if joined[other] is not joined[top]:
                smaller, larger = sorted((joined[other], joined[top]), key=len)
                larger |= smaller
                joined.update(dict.fromkeys(smaller, larger))
    distinct = {id(tops): tops for tops in joined.values()}.values()
    return [sorted(file for top in tops for file in groups[top]) for tops in distinct]


class _Places:
    """The groups that an import may lead to."""

    def __init__(self, root: Path, groups: dict[Path, list[Path]]) -> None:
        self._root = root
        self._packages = {top for top, files in groups.items() if top / "__init__.py" in files}
        self._at: dict[Path, set[Path]] = defaultdict(set)
        self._named: dict[str, set[Path]] = defaultdict(set)
        for top, members in groups.items():
            modules = [] if top in self._packages else [file.with_suffix("") for file in members]
            for place in (*modules, top, *top.parents):
                self._at[place].add(top)
                if place.is_relative_to(root) and (place != root or root in self._packages):
                    self._named[place.name].add(top)

    def imported_by(self, top: Path, members: list[Path]) -> Iterator[Path]:
        names, anywhere = set(), set()
        for file in members:
            content = _content(file)
            for dots, name in set(_FROM.findall(content)):
                if dots:
                    yield from self._at.get(file.parents[: len(dots)][-1], ())
                else:
                    names.add(name)
            # The names after `from a import` are no modules.
            plain = _IMPORT.findall(_FROM.sub(b"", content))
            names.update(_FIRST_NAME.findall(b" ".join(plain)))
            anywhere.update(re.findall(rb"\w+", b" ".join(_RUN.findall(content))))
        bases = [top.parent if top in self._packages else top, self._root, self._root / "src"]
        for name in map(os.fsdecode, names | anywhere):
            near = [found for base in bases for found in self._at.get(base / name, ())]
            yield from near
            # A script may have put any folder on its path.
            if os.fsencode(name) in anywhere or not (near or name in sys.stdlib_module_names):
                yield from self._named.get(name, ())
