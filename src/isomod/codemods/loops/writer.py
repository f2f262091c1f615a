"""Names and spellings for the code that takes a loop's place."""

import ast
from collections.abc import Sequence

from isomod.analysis.model.dataflow import live_after, written_names
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.rewrite import Declined


class Writer:
    def __init__(self, editor: Editor, loop: ast.stmt | ast.expr) -> None:
        self.editor, self.module, self._loop = editor, editor.module, loop
        self.statement = self.module.statement(loop)
        self.indent = layout.indentation(self.module, self.statement)
        self.unit = style.indent_unit(self.module, self.statement)
        self._jax_alias: str | None = None
        self.conversions: list[str] = []

    def name(self, *wanted: str) -> str:
        return self.editor.fresh_name(*wanted, local_to=self._loop)

    def unused(self) -> str:
        """`_`, unless it means something here."""
        owner = self.module.frame(self._loop).owner("_")
        return self.name("unused") if owner and self.module.reads(owner, "_") else "_"

    def jax(self, name: str) -> str:
        """How the site spells `jax.<name>`."""
        try:
            return self.editor.spell(f"jax.{name}", self._loop)
        except Declined:
            self._jax_alias = self._jax_alias or self.editor.fresh_name("_jax")
            self.editor.add_import(f"import jax as {self._jax_alias}", self._loop)
            return f"{self._jax_alias}.{name}"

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

    def block(self, header: str, lines: Sequence[str]) -> list[str]:
        return [
            header,
            *(self.unit * bool(line) + line for text in lines for line in text.split("\n")),
        ]


def packed(items: Sequence[str], *, brackets: bool = True) -> str:
    """One item as itself, several as a tuple, and none as None."""
    if len(items) < 2:
        return items[0] if items else "None"
    return f"({', '.join(items)})" if brackets else ", ".join(items)


def plural(name: str) -> str:
    if name in ("i", "j", "k", "t", "_", "index"):
        return "indices"
    if name == "rows":
        return "all_rows"
    return name + ("es" if name.endswith("ss") else "_rows" if name.endswith(("s", "ed")) else "s")
