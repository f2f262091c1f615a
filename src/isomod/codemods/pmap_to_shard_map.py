"""Replaces pmap by a helper around `jit` and `shard_map`, and its axes by specs."""

import ast
import os
import re

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Def, brief, root_name
from isomod.analysis.model.transforms import Transform
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.arguments import add_options
from isomod.codemods.editing.editor import Editor
from isomod.codemods.sharding.explanation import describe
from isomod.codemods.sharding.helper import NAME, provide_helper, spell_spec
from isomod.codemods.sharding.options import (
    RENAMED,
    Options,
    SpecWriter,
    options_of,
    require_string,
)
from isomod.codemods.sharding.pattern import pattern_for
from isomod.codemods.sharding.preconditions import require_replaceable
from isomod.matchers import Match
from isomod.matchers.sharding.pmap_sites import PmapSite
from isomod.rewrite import Calls, Declined, Rewrite

# The rules that hoist a pmap out of a loop go first, since they do not know the helper.
STAGE = 2

_AXES = ("in_axes", "out_axes")
_SPEC_OPTIONS = frozenset({"axis_name", *_AXES})


def rewrite(match: Match[PmapSite], editor: Editor) -> Rewrite:
    site = match.subject
    require_replaceable(site)
    module, unnamed = site.module, _unused_axis_name(site.module.codebase)
    shared = options_of(module, site.call) if site.call else {}
    helper = provide_helper(editor, site.node)
    editors = {module: editor}
    is_direct = site.uses[0].node is site.node
    # An alias that says nothing about axes leaves them to its uses.
    states_specs = site.alias is None or bool(shared.keys() & _SPEC_OPTIONS)
    drops_alias = _is_private_second_name(site)
    if drops_alias:
        editor.cut([module.statement(site.node)])
    else:
        _PmapCall(editor, site.node, shared, {}, unnamed).edit(site.callee, add_specs=states_specs)
    options = [shared] if is_direct else []
    for use in [] if is_direct else site.uses:
        own = options_of(use.module, use.node) if isinstance(use.node, ast.Call) else {}
        use_editor = editors.setdefault(use.module, Editor(use.module, editor.reserved))
        call = _PmapCall(use_editor, use.node, own, shared, unnamed)
        if site.alias is None and own.keys() - {"fun"}:
            raise Declined("it is configured in two steps; pass all options to `partial`")
        callee = use.node.func if isinstance(use.node, ast.Call) else use.node
        call.edit(callee if drops_alias else None, add_specs=not states_specs or "axis_name" in own)
        options.append(shared | own)
    descriptions = (describe(u, o, unnamed) for u, o in zip(site.uses, options, strict=True))
    home = os.path.relpath(helper.path, module.codebase.root)
    return Rewrite(
        edits=(*helper.edits, *(edit for found in editors.values() for edit in found.edits)),
        regions=tuple(map(_region, site.uses)),
        explanation=(
            f"{' '.join(dict.fromkeys(descriptions))} `{NAME}` in {home} calls `jax.jit` and "
            "`jax.shard_map`. Callers keep the device axis, and the speed should not change."
        ),
        measure_next="Compare the losses of a short run on all of your devices and hosts.",
        spans_devices=True,
        pattern=pattern_for(options, unnamed, helper.code),
    )


class _PmapCall:
    """A call of pmap or of its alias, or a bare reference. The alias has `inherited` options."""

    def __init__(
        self, editor: Editor, node: ast.expr, own: Options, inherited: Options, unnamed: str
    ) -> None:
        self._editor, self._module = editor, editor.module
        self._node = node
        self._own, self._inherited = own, inherited
        self._unnamed = unnamed

    def edit(self, callee: ast.expr | None, *, add_specs: bool) -> None:
        """`callee` is the reference to pmap, if it is here and not in an alias."""
        editor = self._editor
        if callee:
            editor.replace(callee, NAME)
        if static := self._own.get("static_broadcasted_argnums"):
            old = editor.original(static.argument)
            editor.amend(static.argument, old.replace("_broadcasted", "", 1))
        has_specs = add_specs or self._own.keys() & _AXES
        if has_specs and (added := self._write_specs(add_specs)):
            add_options(editor, self._node, *added)

    def _write_specs(self, add_missing: bool) -> list[str]:
        """Changes the options that the call has, and returns those that it lacks."""
        specs = SpecWriter(spell_spec(self._editor, self._node), self._axis_code())
        added = []
        if axis := self._own.get("axis_name"):
            # A partial may hold the name as a keyword already.
            is_keyword = isinstance(axis.argument, ast.keyword) or bool(self._inherited)
            self._editor.amend(axis.argument, "axis_name=" * is_keyword + specs.axis)
        elif add_missing:
            added.append(f"axis_name={specs.axis}")
        for name in _AXES:
            if own := self._own.get(name):
                code = layout.with_plain_newlines(specs.of_code(own.module, own.node))
                self._editor.amend(own.argument, f"{RENAMED[name]}={code}")
            elif add_missing and name in self._inherited:
                raise Declined(f"a use renames the axis of the `{name}` that its alias holds")
            elif add_missing:
                added.append(f"{RENAMED[name]}={specs.of_value(0)}")
        for read in specs.inlined:
            self._drop_if_unused(read)
        return added

    def _axis_code(self) -> str:
        axis = self._own.get("axis_name") or self._inherited.get("axis_name")
        if axis is None or (isinstance(axis.node, ast.Constant) and axis.value is None):
            return style.quoted(self._module, self._unnamed)
        require_string(axis)
        if "axis_name" in self._own:
            return self._module.code(axis.node)
        root = root_name(axis.node)
        if root and axis.module is self._module and len(axis.module.bindings(root)) == 1:
            if self._module.scope(self._node).owner(root.id) is axis.module.owner(root):
                return self._module.code(axis.node)
        if not isinstance(axis.value, str) or isinstance(axis.node, ast.Attribute):
            raise Declined(f"the alias's axis name {brief(axis.node)} is not known at its uses")
        return style.quoted(self._module, axis.value)

    def _drop_if_unused(self, read: ast.Name) -> None:
        """A local variable whose axes are now written out. A global may have readers elsewhere."""
        module, scope, value = self._module, self._module.owner(read), self._module.only_value(read)
        if not value or not scope or not isinstance(scope.node, Def):
            return
        statement = module.statement(value)
        if len(module.reads(scope, read.id)) == 1 and _is_removable(module, statement):
            self._editor.cut([statement])


def _is_removable(module: Module, statement: ast.stmt) -> bool:
    first = layout.first_commented_line(module, statement)
    lines = map(module.source.line, range(first, layout.last_line(statement) + 1))
    is_plain = isinstance(statement, ast.Assign) and len(statement.targets) == 1
    return is_plain and "#" not in "".join(lines)


def _is_private_second_name(site: PmapSite) -> bool:
    """`pmap = jax.pmap` would become a misleading name for the helper."""
    if site.call or not site.alias or any(use.module is not site.module for use in site.uses):
        return False
    stem, name = re.escape(site.module.path.stem), site.alias.id
    importers = site.module.codebase.modules_matching(rf"(?s)\b{stem}\s+import\b.*\b{name}\b")
    is_imported = any(other is not site.module for other in importers)
    return not is_imported and _is_removable(site.module, site.module.statement(site.node))


def _region(use: Transform) -> Calls:
    return Calls(use.module.span(use.target if isinstance(use.target, Def) else use.node))


def _unused_axis_name(codebase: Codebase) -> str:
    """A name for pmap's anonymous axis, which must not hide that of an outer `vmap`."""
    name = "devices"
    while any(_binds_axis(m, name) for m in codebase.modules_matching(rf"""["']{name}["']""")):
        name = f"_{name}"
    return name


def _binds_axis(module: Module, name: str) -> bool:
    for constant in module.nodes(ast.Constant):
        if constant.value == name:
            holder = next((a for a in module.ancestors(constant) if isinstance(a, ast.Call)), None)
            callee = holder and qualified_name(module, holder.func)
            is_variable = isinstance(module.parent(constant), ast.Assign | ast.AnnAssign)
            if is_variable or callee in ("jax.vmap", "jax.make_mesh", "jax.sharding.Mesh"):
                return True
    return False
