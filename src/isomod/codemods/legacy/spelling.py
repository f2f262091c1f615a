"""Names a replacement at a use. A new import joins the one that the old name came from."""

import ast
import itertools
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import root_name
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling, import_insertion
from isomod.matchers.legacy.references import Import, full_name, import_target
from isomod.matchers.legacy.sites import Use, legacy_sites
from isomod.rewrite import Declined

# `import jax` does not load these.
_LOADED_APART = re.compile(r"jax\.extend\b|jax\.example_libraries\.\w+")


def spell_replacement(editor: Editor, use: Use) -> str:
    """The preferred replacement, unless the module already imports another by name."""
    module = editor.module
    replacements = use.api.replacements(module.codebase.target_jax)
    for dotted in replacements:
        if (found := existing_spelling(module, dotted, use.node)) and "." not in found:
            return found
    return spell(editor, replacements[0], use.node, use.quoted)


def spell(editor: Editor, dotted: str, at: ast.AST, quoted: str | None = None) -> str:
    """`at` is the old name, or the string annotation that spells it as `quoted`."""
    module = editor.module
    if not dotted.startswith("jax"):
        return editor.spell(dotted, at)
    root = (quoted or "").partition(".")[0] or getattr(root_name(at), "id", "")
    spellings = [found] if (found := existing_spelling(module, dotted, at)) else []
    # The old name's own import is in force, even if it is conditional or stands further down.
    bound = import_target(module, module.scope(at), root)
    if bound and f"{dotted}.".startswith(f"{bound}."):
        spellings.append(root + dotted.removeprefix(bound))
    spelling = min(spellings, key=lambda text: text.count("."), default=None)
    apart = _LOADED_APART.match(dotted)
    origin = _origin(module, at, root)
    if spelling and (not apart or _is_loaded(module, apart[0], at, origin)):
        return spelling
    scope = module.scope(at)
    if scope.owner("jax") and import_target(module, scope, "jax") != "jax":
        raise Declined(f"the fix needs `{dotted}`, but `jax` means something else here")
    add_plain_import(editor, apart[0] if apart else "jax", at, origin)
    return dotted


def add_plain_import(editor: Editor, package: str, at: ast.AST, origin: ast.stmt | None) -> None:
    """Never loads JAX earlier than before, since code above may be setting its variables."""
    module = editor.module
    if origin is None:
        offset, text = import_insertion(module, package, at)
        editor.splice(offset, offset, text, support=True)
        return
    first = next(found for found in module.block(origin) if _imports_jax(module, found))
    earlier = [
        statement
        for statement in adjacent_imports(module, first)
        if isinstance(statement, ast.Import)
        and _imports_jax(module, statement)
        and statement.names[0].name < package
    ]
    if earlier:
        insert_line_below(editor, earlier[-1], f"import {package}")
    else:
        editor.insert_above(first, f"import {package}\n", support=True)


def insert_line_below(editor: Editor, statement: ast.stmt, code: str) -> None:
    module, text = editor.module, editor.module.source.text
    layout.require_own_lines(module, statement)
    offset = module.source.line_start(layout.last_line(statement) + 1)
    line = layout.indentation(module, statement) + code
    is_unterminated = offset == len(text) and not text.endswith(("\n", "\r"))
    editor.splice(offset, offset, f"\n{line}" if is_unterminated else f"{line}\n", support=True)


def adjacent_imports(module: Module, statement: ast.stmt) -> list[ast.stmt]:
    """The imports around one, up to the nearest other statement or cell on either side."""
    runs = itertools.groupby(
        module.block(statement), lambda other: (isinstance(other, Import), module.cell(other))
    )
    return next(run for run in (list(group) for _, group in runs) if statement in run)


def rename(editor: Editor, node: ast.expr, text: str) -> None:
    """Arguments that were aligned with the opening bracket stay aligned."""
    module = editor.module
    growth = len(text) - len(editor.original(node))
    editor.replace(node, text)
    call = module.parent(node)
    if isinstance(call, ast.Call) and call.func is node and node.lineno == node.end_lineno:
        column = module.source.position(module.span(node).end)[1]
        is_hanging = not module.source.line(node.lineno)[column:].strip()
        if not is_hanging and is_alone_in(module, call, node):
            lines = range(node.lineno + 1, (call.end_lineno or 0) + 1)
            if indents := [_indent(module, line) for line in lines]:
                if min(indents) == column:
                    shift_lines(editor, lines, growth)


def is_alone_in(module: Module, call: ast.Call, *own: ast.AST | None) -> bool:
    """Whether a call's lines can be indented without touching a string or another site's edit."""
    for node in ast.walk(call):
        if isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno:
            return False
    statement = module.statement(call)
    others = (
        module.parent(use.node)
        for site in legacy_sites(module)
        for use in site.uses
        if use.node not in own and module.statement(use.node) is statement
    )
    return not any(
        isinstance(other, ast.expr) and other.lineno != other.end_lineno for other in others
    )


def shift_lines(editor: Editor, lines: range, columns: int) -> None:
    source = editor.module.source
    for line in lines if columns else ():
        if source.line(line).startswith(" " * max(1, -columns)):
            start = source.line_start(line)
            editor.splice(start, start + max(0, -columns), " " * max(0, columns))


def _indent(module: Module, line: int) -> int:
    text = module.source.line(line)
    return len(text) - len(text.lstrip(" "))


def _origin(module: Module, at: ast.AST, root: str) -> ast.stmt | None:
    """The module's own import of JAX that supplies a name."""
    owner = module.scope(at).owner(root)
    aliases = (b for b in (owner.bindings[root] if owner else []) if isinstance(b, ast.alias))
    return next((s for s in map(module.statement, aliases) if _imports_jax(module, s)), None)


def _imports_jax(module: Module, statement: ast.stmt) -> bool:
    return isinstance(statement, Import) and any(
        full_name(module, alias).partition(".")[0] == "jax" for alias in statement.names
    )


def _is_loaded(module: Module, package: str, at: ast.AST, origin: ast.stmt | None) -> bool:
    above = module.tree.body[: module.tree.body.index(module.top_statement(at))]
    return any(
        f"{full_name(module, alias)}.".startswith(f"{package}.")
        for statement in (*above, *(adjacent_imports(module, origin) if origin else ()))
        if isinstance(statement, Import)
        for alias in statement.names
    )
