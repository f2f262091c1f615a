"""Reads the line length that a project has set for its formatter or linter."""

import configparser
import contextlib
import tomllib
from pathlib import Path
from typing import Any

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.project.source import UnreadableSource

_FLAKE8 = ("flake8/max_line_length", "pycodestyle/max_line_length")
_PYLINT = ("format/max_line_length",)
_RUFF = ("line_length",)
# Where each file may hold it. Keys are compared in lower case, with `_` for `-`.
_SETTINGS = {
    "pyproject.toml": (
        *(f"tool/{name}/line_length" for name in ("ruff", "black", "pyink")),
        *(f"tool/{name}/max_line_length" for name in ("flake8", "pylint", "pylint/format")),
        "tool/yapf/column_limit",
    ),
    "ruff.toml": _RUFF,
    ".ruff.toml": _RUFF,
    "setup.cfg": (*_FLAKE8, "yapf/column_limit"),
    "tox.ini": _FLAKE8,
    ".flake8": _FLAKE8,
    "pylintrc": _PYLINT,
    ".pylintrc": _PYLINT,
    ".style.yapf": ("style/column_limit",),
    ".editorconfig": ("*/max_line_length", "*.py/max_line_length"),
}


@remembered
def configured_length(codebase: Codebase, folder: Path) -> int | None:
    """The nearest folder that sets one decides. The shortest there satisfies all of its tools."""
    lengths = []
    for name, keys in _SETTINGS.items():
        settings = _flattened(_read(codebase, folder / name))
        values = (str(settings.get(key)) for key in keys)
        lengths += [int(value) for value in values if value.isdecimal() and int(value)]
    if lengths or folder == codebase.root or not folder.is_relative_to(codebase.root):
        return min(lengths, default=None)
    return configured_length(codebase, folder.parent)


def _read(codebase: Codebase, path: Path) -> dict[str, Any]:
    """Another tool's broken file sets nothing, and is that tool's to report."""
    with contextlib.suppress(UnreadableSource, tomllib.TOMLDecodeError, configparser.Error):
        if codebase.footprint.is_file(path):
            text = codebase.footprint.read(path).decode("utf-8-sig", errors="replace")
            if path.suffix == ".toml":
                return tomllib.loads(text)
            parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#;")
            # An `.editorconfig` has keys above its first section.
            parser.read_string(f"[top]\n{text}")
            return {name: dict(section) for name, section in parser.items()}
    return {}


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        name = prefix + key.lower().replace("-", "_")
        flat |= _flattened(value, f"{name}/") if isinstance(value, dict) else {name: value}
    return flat
