"""Code that `fix` writes into a project in the place of what a library has dropped."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from isomod.analysis.model.scopes import bound_name


@cache
def definitions(template: str) -> Mapping[str, str]:
    """The text of each, by its name and in the template's order."""
    lines, found = _text(template).splitlines(keepends=True), {}
    for node in ast.parse(_text(template)).body:
        if name := bound_name(getattr(node, "targets", [node])[0]):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found[name] = "".join(lines[first - 1 : node.end_lineno])
    return found


def module_text(template: str, names: Iterable[str]) -> str:
    """A module with these definitions, and with no more of the template than they need."""
    known, needed = definitions(template), list(dict.fromkeys(names))
    for name in needed:
        needed += [word for word in _words(known[name]) if word in known and word not in needed]
    body = "\n\n".join(code for name, code in known.items() if name in needed)
    head = _text(template).partition(next(iter(known.values())))[0]
    kept = "".join(_used_part(line, _words(body)) for line in head.splitlines(keepends=True))
    return re.sub(r"\n{3,}", "\n\n", kept).rstrip() + "\n\n\n" + body


def _used_part(line: str, words: set[str]) -> str:
    start, is_import, names = line.partition("import ")
    used = [name for name in names.strip().split(", ") if name.rpartition(" ")[2] in words]
    return line if not is_import else f"{start}import {', '.join(used)}\n" if used else ""


def _words(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


@cache
def _text(template: str) -> str:
    return Path(__file__).with_name(f"{template}.txt").read_text(encoding="utf-8")
