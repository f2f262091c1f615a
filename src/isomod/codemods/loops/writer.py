"""Names, spellings and layout for the code that takes a loop's place."""

import ast
import builtins
import keyword
import re
from collections.abc import Sequence

from isomod.analysis.model.dataflow import live_after, written_names
from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import import_insertion
from isomod.project.parsing import comments
from isomod.rewrite import Declined

_LINE_LENGTH = 88


class Writer:
    def __init__(self, editor: Editor, loop: ast.stmt | ast.expr) -> None:
        self.editor, self.module, self._loop = editor, editor.module, loop
        self.statement = self.module.statement(loop)
        self.indent = layout.indentation(self.module, self.statement)
        self.unit = _indent_unit(self.module, self.statement)
        self._spellings: dict[str, str] = {}
        self._chosen: set[str] = set()
        self.conversions: list[str] = []

    def name(self, *wanted: str) -> str:
        """The first of the names that the function does not use yet."""
        scope = self.module.frame(self._loop)
        used = {getattr(n, "id", None) or getattr(n, "arg", None) for n in ast.walk(scope.node)}
        reserved = self.editor.reserved.setdefault((self.module.path, scope.node), set())
        for name in wanted:
            is_free = name not in used | reserved | self._chosen and not scope.owner(name)
            if is_free and name.isidentifier() and not _is_reserved_word(name):
                break
        else:
            name = self.editor.fresh_name(wanted[-1], self._loop)
            while name in self._chosen:
                name = self.editor.fresh_name(wanted[-1], self._loop)
        self._chosen.add(name)
        if scope.parent is None:
            reserved.add(name)
        return name

    def unused(self) -> str:
        """`_`, unless it means something here."""
        owner = self.module.frame(self._loop).owner("_")
        return self.name("unused") if owner and self.module.reads(owner, "_") else "_"

    def jax(self, name: str) -> str:
        """How the site spells `jax.<name>`."""
        if name not in self._spellings:
            try:
                self._spellings[name] = self.editor.spell(f"jax.{name}", self._loop)
            except Declined:
                self._spellings[name] = f"{self._alias()}.{name}"
        return self._spellings[name]

    def jnp(self, name: str) -> str:
        return self.jax(f"numpy.{name}")

    def as_jax_array(self, code: str, may_rebind: bool) -> str:
        """Converts a local variable once, in `conversions`, if nothing after the loop reads it."""
        frame, converted = self.module.frame(self._loop), f"{self.jnp('asarray')}({code})"
        reads = self.module.reads(frame, code) if frame.parent and code in frame.bindings else []
        is_local = reads and code not in live_after(self.module, self.statement)
        others = [read for read in reads if not self.module.contains(self._loop, read)]
        if not may_rebind or not is_local or code in written_names(self.module, [self.statement]):
            return converted
        if any(self.module.contains(self.statement, read) for read in others):
            return converted
        if f"{code} = {converted}" not in self.conversions:
            self.conversions.append(f"{code} = {converted}")
        return code

    def builtin(self, name: str) -> str:
        if self.module.scope(self._loop).owner(name):
            raise Declined(f"the fix needs the built-in `{name}`, which means something else here")
        return name

    def call(self, lead: str, function: str, *arguments: str) -> str:
        """A statement that ends in a call, broken as formatters do if it is long."""
        inside = ", ".join(arguments)
        line = f"{lead}{function}({inside})"
        if fits(self.indent + self.unit + line):
            return line
        return f"{lead}{function}(\n{self.unit}{inside}\n)"

    def choice(self, lead: str, value: str, test: str, otherwise: str) -> str:
        """A statement that ends in a conditional expression."""
        if fits(self.indent + self.unit + (line := f"{lead}{value} if {test} else {otherwise}")):
            return line
        parts = (value, f"if {test}", f"else {otherwise}")
        return "".join([f"{lead}(\n", *(f"{self.unit}{part}\n" for part in parts), ")"])

    def block(self, header: str, lines: Sequence[str]) -> list[str]:
        return [header, *(self.unit + line for text in lines for line in text.split("\n"))]

    def _alias(self) -> str:
        if "" not in self._spellings:
            alias = self._spellings[""] = self.editor.fresh_name("_jax")
            offset, text = import_insertion(self.module, "jax", self._loop)
            text = text.replace("import jax", f"import jax as {alias}")
            self.editor.splice(offset, offset, text, support=True)
        return self._spellings[""]


def fits(line: str) -> bool:
    return len(line.expandtabs(4)) <= _LINE_LENGTH


def packed(items: Sequence[str], *, brackets: bool = True) -> str:
    """One item as itself, several as a tuple, and none as None."""
    if len(items) < 2:
        return items[0] if items else "None"
    return f"({', '.join(items)})" if brackets else ", ".join(items)


def plural(name: str) -> str:
    if name in ("i", "j", "k", "t", "_", "index"):
        return "indices"
    return name + ("es" if name.endswith("ss") else "_rows" if name.endswith("s") else "s")


def standalone(code: str) -> str:
    """An expression that may have relied on the brackets around it to span lines."""
    try:
        ast.parse(code, mode="eval")
    except SyntaxError:
        return f"({code})"
    return code


def comments_in(code: str) -> list[str]:
    return [comment for _, comment in comments(f"(\n{code}\n)")]


def lost_comments(old: str, new: str) -> list[str]:
    return [comment for comment in comments_in(old) if comment not in new]


def _is_reserved_word(name: str) -> bool:
    return keyword.iskeyword(name) or hasattr(builtins, name)


def _indent_unit(module: Module, statement: ast.stmt) -> str:
    body = getattr(statement, "body", None)
    if body and body[0].lineno > statement.lineno:
        inner = layout.indentation(module, body[0])
        return inner.removeprefix(layout.indentation(module, statement))
    found = re.search(r"^\S.*:[ \t]*\r?\n\s*?^([ \t]+)\S", module.source.text, re.MULTILINE)
    return found[1] if found else "    "
