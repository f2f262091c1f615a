"""Makes a helper available to a module: reuses it, extends it, imports it, or writes it."""

import ast
import builtins
import contextlib
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import imported_name, qualified_name
from isomod.analysis.model.syntax import Def, all_parameters, root_name
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.homes import Home, shared_home
from isomod.codemods.editing.imports import Import, existing_spelling, package_of
from isomod.codemods.sharding.helper_code import (
    FILE_NAME,
    GRID,
    IMPORTS,
    ROWS,
    TRAITS,
    Parts,
    helper_code,
    parts_for,
)
from isomod.codemods.sharding.preconditions import require_plain_axes, require_replaceable
from isomod.matchers.sharding.native.plans import plan_for
from isomod.matchers.sharding.pmap_options import OPTIONS, options_by_use
from isomod.matchers.sharding.pmap_sites import PmapSite, pmap_sites
from isomod.rewrite import Declined, Edit, Span

_HEADER = (
    '"""Runs a function on each device, with `jax.shard_map`."""\n\n{}\n\n{}\n{}\n\n\n'.format(
        *IMPORTS
    )
)


@dataclass(frozen=True)
class Helper:
    """`code` is a module that defines it as the project will. `edits` are to its own file."""

    name: str
    code: str
    path: Path
    edits: tuple[Edit, ...] = ()


def provide_helper(editor: Editor, site: PmapSite) -> Helper:
    """Every site that shares the helper gets the same edits, which are then made once."""
    module, name = editor.module, _name_for(site)
    home = _home_of(module)
    users = [
        user
        for user in _replaceable_sites(module.codebase)
        if user.module is module
        or (home and getattr(_home_of(user.module), "path", 0) == home.path)
        # A native site comes to the helper only if its own rewrite fails, and so a round later.
        if isinstance(plan_for(user), str) or not isinstance(plan_for(site), str)
    ]
    parts = parts_for(user for user in (site, *users) if _name_for(user) == ROWS)
    if (owner := module.scope(site.node).owner(name)) is not None:
        binding = owner.bindings[name][-1]
        if module.statement(binding).lineno > module.top_statement(site.node).lineno:
            raise Declined(f"`{name}` is defined below this line")
        return _existing(name, _definition(module, binding), parts)
    if home is None:
        return _inlined(editor, name, parts)
    editor.add_import(f"from {home.dotted} import {name}", _first_user(module))
    if not module.codebase.exists(home.path):
        names = sorted({name, *map(_name_for, users)}, reverse=True)
        code = _HEADER + "\n\n".join(_code(home.neighbour, found, parts) for found in names)
        text = style.indented_like(home.neighbour, code)
        text = text.replace("\n", home.neighbour.source.newline)
        return Helper(name, code, home.path, (Edit(Span(home.path, 0, 0), text, support=True),))
    holder = module.codebase.readable(home.path)
    if holder is None or not holder.scopes.top.bindings.keys() & {ROWS, GRID}:
        raise Declined(f"`{FILE_NAME}` is something else in this project")
    if bindings := holder.scopes.top.bindings.get(name):
        return _existing(name, _definition(holder, bindings[-1]), parts)
    code, own = _code(holder, name, parts), Editor(holder, {})
    own.insert_below(holder.tree.body[-1], "\n\n" + style.indented_like(holder, code), support=True)
    return Helper(name, _HEADER + code, home.path, own.edits)


@remembered
def unnamed_axis(codebase: Codebase) -> str:
    """A name for pmap's anonymous axis, which must not hide that of an outer `vmap`."""
    name = "devices"
    while any(_binds_axis(m, name) for m in codebase.modules_matching(rf"""["']{name}["']""")):
        name = f"_{name}"
    return name


@remembered
def _replaceable_sites(codebase: Codebase) -> list[PmapSite]:
    sites = []
    for site in (site for found in codebase.modules_matching("pmap") for site in pmap_sites(found)):
        with contextlib.suppress(Declined):
            require_replaceable(site)
            require_plain_axes(options_by_use(site))
            sites.append(site)
    return sites


@remembered
def _home_of(module: Module) -> Home | None:
    users = list(dict.fromkeys(site.module for site in _replaceable_sites(module.codebase)))
    return None if _imports_jax_lazily(module) else shared_home(module, FILE_NAME, users)


def _imports_jax_lazily(module: Module) -> bool:
    roots = filter(None, (root_name(site.callee) for site in pmap_sites(module)))
    return any(
        module.statement(binding) not in module.tree.body
        for root in roots
        for binding in module.bindings(root)[:1]
    )


def _binds_axis(module: Module, name: str) -> bool:
    for constant in module.nodes(ast.Constant):
        if constant.value == name:
            holder = next((a for a in module.ancestors(constant) if isinstance(a, ast.Call)), None)
            is_variable = isinstance(module.parent(constant), ast.Assign | ast.AnnAssign)
            if is_variable or (holder and qualified_name(module, holder.func) == "jax.vmap"):
                return True
    return False


def _name_for(site: PmapSite) -> str:
    return GRID if site.inner else ROWS


def _code(module: Module, name: str, parts: Parts) -> str:
    return helper_code(name, parts, unnamed_axis(module.codebase))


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


def _existing(name: str, function: Function | None, parts: Parts) -> Helper:
    """One that is as it was written gains the missing parts. An edited one is left as it is."""
    parameters = [found.arg for found in all_parameters(function.node)] if function else []
    if not function or parameters[:2] != ["fun", "axis_names" if name == GRID else "axis_name"]:
        raise Declined(f"`{name}` is something else in this project")
    module, node = function.module, function.node
    assert isinstance(node, Def)
    options = frozenset(parameters) & {*OPTIONS}
    had = _parts_of(function, options) if name == ROWS else None
    if had is not None and _code(module, name, had | parts) != _code(module, name, had):
        code, editor = _code(module, name, had | parts), Editor(module, {})
        new = _adapted(editor, code, node)
        if "_STEPS" in module.scopes.top.bindings:
            new = new.removeprefix("_STEPS = {}\n\n\n")
        span = module.span(node)
        editor.splice(span.start, span.end, new.rstrip(), support=True)
        return Helper(name, _HEADER + code, module.path, editor.edits)
    if name == ROWS and (missing := sorted((parts & {*OPTIONS}) - options)):
        raise Declined(f"the project has edited `{name}`, which has no `{missing[0]}`")
    if module.path.name == FILE_NAME:
        return Helper(name, module.source.text, module.path)
    imports = (module.code(n) for n in module.tree.body if package_of(n) in ("jax", "functools"))
    return Helper(name, "\n".join([*imports, "_STEPS = {}", module.code(node), ""]), module.path)


def _parts_of(function: Function, options: Parts) -> Parts | None:
    """None if the project has edited it."""
    module, node = function.module, function.node
    assert isinstance(node, Def)
    for count in range(len(TRAITS) + 1):
        for traits in itertools.combinations(TRAITS, count):
            code = _adapted(Editor(module, {}), _code(module, ROWS, options | {*traits}), node)
            if ast.dump(ast.parse(code).body[-1]) == ast.dump(node):
                # A comment of the project's own would be lost.
                comments = layout.lost_comments(module.code(node), code)
                return None if comments else options | {*traits}
    return None


def _inlined(editor: Editor, name: str, parts: Parts) -> Helper:
    module, code = editor.module, _code(editor.module, name, parts)
    needed = _words(code) & {*dir(builtins), "_STEPS"}
    if taken := sorted(needed & module.scopes.top.bindings.keys()):
        raise Declined(f"the helper needs the name `{taken[0]}`, which this module redefines")
    stars = (imported_name(module, alias) for alias in module.nodes(ast.alias) if alias.name == "*")
    if any(star.split(".")[0] in ("jax", "numpy") for star in stars):
        raise Declined("a star import may redefine the builtins that the helper needs")
    anchor = _first_user(module)
    _insert_before(editor, anchor, _adapted(editor, code, anchor))
    return Helper(name, _HEADER + code, module.path)


def _adapted(editor: Editor, code: str, at: ast.stmt) -> str:
    """With the module's own spellings, and its imports added there or inside the helper."""
    module, bound = editor.module, editor.module.scopes.top.bindings
    jax = existing_spelling(module, "jax", at)
    has_hosts = existing_spelling(module, "jax.experimental.multihost_utils", at) == "mh"
    is_taken = (not jax and "jax" in bound) or (not has_hosts and "mh" in bound)
    is_lazy = _imports_jax_lazily(module) or re.search(r"(?m)^\s+import jax$", module.code(at))
    if is_lazy or is_taken or jax in _words(code) - {"jax"}:
        imports = "".join(f"    {line}\n" for line in IMPORTS[1:])
        code = code.replace('."""\n', f'."""\n{imports}\n', 1)
    else:
        code = re.sub(r"(?<![`\w])jax\.", f"{jax or 'jax'}.", code)
        for line, is_there in zip(IMPORTS[1:], (jax, has_hosts), strict=True):
            if not is_there:
                editor.add_import(line, at)
    code = re.sub(r"functools\.\w+", lambda found: editor.spell(found[0], at), code)
    return style.indented_like(module, code)


def _words(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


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
    # Below any new import, and apart from the region that starts at the anchor.
    line = layout.last_commented_line(module, module.tree.body[position - 1])
    layout.indentation(module, anchor)
    blanks = next(n for n in range(3) if n == 2 or not layout.is_blank(module, line + 1 + n))
    end = module.source.line_start(line) + len(module.source.line(line))
    start, gap = (module.source.line_start(line + 1), "\n\n") if blanks else (end, "\n\n\n")
    editor.splice(
        start, start, gap + code.rstrip() + "\n" * (2 - blanks + bool(blanks)), support=True
    )
