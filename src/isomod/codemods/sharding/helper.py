"""Makes the helper available to a module: reuses it, imports it, or writes it."""

import ast
import builtins
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import imported_name, refers_to
from isomod.analysis.model.syntax import Def, all_parameters, root_name
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.homes import Home, shared_home
from isomod.codemods.editing.imports import Import, existing_spelling, jax_import_of, package_of
from isomod.matchers.sharding.pmap_sites import pmap_sites, why_deliberate
from isomod.rewrite import Declined, Edit, Span

NAME = "shard_map_rows"

FILE_NAME = "shard_rows.py"
_HEADER = '''\
"""Runs a function on each device, with `jax.shard_map`."""

import functools

import jax


'''


@dataclass(frozen=True)
class Helper:
    """`code` is a module that defines it as the project will. `edits` create a new file."""

    code: str
    path: Path
    edits: tuple[Edit, ...] = ()


def provide_helper(editor: Editor, at: ast.AST) -> Helper:
    """Every site of a module gets the same edits, which are then made once."""
    module = editor.module
    if (owner := module.scope(at).owner(NAME)) is not None:
        binding = owner.bindings[NAME][-1]
        if module.statement(binding).lineno > module.top_statement(at).lineno:
            raise Declined(f"`{NAME}` is defined below this line")
        return _existing(_definition(module, binding))
    users = _modules_with_sites(module.codebase)
    home = None if _imports_jax_lazily(module) else shared_home(module, FILE_NAME, users)
    if home is None:
        return _inlined(editor)
    editor.add_import(f"from {home.dotted} import {NAME}", _first_user(module))
    if not module.codebase.exists(home.path):
        return _created(home)
    holder = module.codebase.readable(home.path)
    bindings = holder.scopes.top.bindings.get(NAME) if holder else None
    return _existing(_definition(holder, bindings[-1]) if holder and bindings else None)


def spell_spec(editor: Editor, at: ast.expr) -> str:
    """The shortest spelling of PartitionSpec, with `import jax` added if there is none."""
    module = editor.module
    known = [
        existing_spelling(module, dotted, at) for dotted in ("jax.P", "jax.sharding.PartitionSpec")
    ]
    # An import under `try` or `if` is in force wherever pmap was reached through it.
    known += [
        f"{node.value.id}.P"
        for node in ast.walk(at)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
        if node.attr == "pmap" and refers_to(module, node.value) == "jax"
    ]
    if spellings := list(filter(None, known)):
        return min(spellings, key=len)
    roots = (root_name(site.callee) for site in pmap_sites(module) if site.node is at)
    beside = next((jax_import_of(module, root.id, at) for root in roots if root), None)
    if module.scope(at).owner("jax") is None:
        editor.add_import("import jax", at, beside)
        return "jax.P"
    if module.scope(at).owner("PartitionSpec") is not None:
        raise Declined("the fix needs `jax` or `PartitionSpec`, which mean something else here")
    editor.add_import("from jax.sharding import PartitionSpec", at, beside)
    return "PartitionSpec"


@cache
def _template() -> str:
    return Path(__file__).with_name("helper.py.in").read_text("utf-8")


@cache
def _template_functions() -> dict[str, ast.FunctionDef]:
    body = ast.parse(_template()).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def _definition(module: Module, binding: ast.AST) -> Function | None:
    if isinstance(binding, Def):
        return Function(module, binding)
    if isinstance(binding, ast.alias):
        package = imported_name(module, binding).removesuffix(f".{binding.name}")
        holder = module.codebase.imported_by(module, package)
        found = holder.scopes.top.bindings.get(binding.name, []) if holder else []
        if holder and found and isinstance(found[-1], Def):
            return Function(holder, found[-1])
    return None


def _existing(function: Function | None) -> Helper:
    """The project may have edited its copy, so a pattern runs that and not the template."""
    expected = [found.arg for found in all_parameters(_template_functions()[NAME])]
    if function is None or [found.arg for found in all_parameters(function.node)] != expected:
        raise Declined(f"`{NAME}` or `{FILE_NAME}` is something else in this project")
    module = function.module
    if module.path.name == FILE_NAME:
        return Helper(module.source.text, module.path)
    needed = [
        module.code(node)
        for node in module.tree.body
        if package_of(node) in ("jax", "functools")
        or (isinstance(node, Def) and node.name in _template_functions())
    ]
    return Helper("\n".join([*needed, ""]), module.path)


@remembered
def _modules_with_sites(codebase: Codebase) -> list[Module]:
    modules = codebase.modules_matching("pmap")
    return [one for one in modules if any(not why_deliberate(site) for site in pmap_sites(one))]


def _created(home: Home) -> Helper:
    code = _HEADER + style.indented_like(home.neighbour, _template())
    text = code.replace("\n", home.neighbour.source.newline)
    return Helper(code, home.path, (Edit(Span(home.path, 0, 0), text, support=True),))


def _inlined(editor: Editor) -> Helper:
    module, code = editor.module, _template()
    anchor, top = _first_user(module), module.scopes.top
    words = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    needed = {*_template_functions(), *(words & {*dir(builtins)})}
    if taken := sorted(needed & top.bindings.keys()):
        raise Declined(f"the helper needs the name `{taken[0]}`, which this module redefines")
    if any(
        imported_name(module, star).split(".")[0] in ("jax", "numpy") for star in _stars(module)
    ):
        raise Declined("a star import may redefine the builtins that the helper needs")
    jax = existing_spelling(module, "jax", anchor)
    if _imports_jax_lazily(module) or jax in words - {"jax"} or (not jax and "jax" in top.bindings):
        code = re.sub(r'(?m)^(    """|def _.*:)\n', r"\1\n    import jax\n\n", code)
    else:
        code = re.sub(r"(?<![`\w])(?<!from )jax\.", f"{jax or 'jax'}.", code)
        if not jax:
            editor.add_import("import jax", anchor)
    code = re.sub(r"functools\.\w+", lambda found: editor.spell(found[0], anchor), code)
    _insert_before(editor, anchor, style.indented_like(module, code))
    return Helper(_HEADER + _template(), module.path)


def _stars(module: Module) -> list[ast.alias]:
    return [alias for alias in module.nodes(ast.alias) if alias.name == "*"]


def _first_user(module: Module) -> ast.stmt:
    """The first definition after the imports, or the first site if that is earlier."""
    body = module.tree.body
    site = body.index(module.top_statement(pmap_sites(module)[0].node))
    after_imports = max((n + 1 for n in range(site) if isinstance(body[n], Import)), default=0)
    candidates = (node for node in body[after_imports:site] if isinstance(node, Def | ast.ClassDef))
    return next(candidates, body[site])


def _insert_before(editor: Editor, anchor: ast.stmt, code: str) -> None:
    module = editor.module
    position = module.tree.body.index(anchor)
    if position == 0:
        editor.insert_above(anchor, f"{code}\n\n", support=True)
        return
    # At the end of the line above, where it is no part of the region that starts at the anchor.
    line = layout.last_commented_line(module, module.tree.body[position - 1])
    layout.indentation(module, anchor)
    blanks = next(n for n in range(3) if n == 2 or not layout.is_blank(module, line + 1 + n))
    end = module.source.line_start(line) + len(module.source.line(line))
    editor.splice(end, end, "\n\n\n" + code.rstrip() + "\n" * (2 - blanks), support=True)


def _imports_jax_lazily(module: Module) -> bool:
    roots = filter(None, (root_name(site.callee) for site in pmap_sites(module)))
    return any(
        module.statement(binding) not in module.tree.body
        for root in roots
        for binding in module.bindings(root)[:1]
    )
