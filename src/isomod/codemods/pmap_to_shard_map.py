"""Replaces pmap by `jit` and `shard_map`: at the site if it can be, and else through a helper."""

import ast
import contextlib
import os

from isomod.analysis.model.syntax import Def
from isomod.analysis.model.transforms import Transform
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.sharding.explanation import describe
from isomod.codemods.sharding.helper import Helper, provide_helper, unnamed_axis
from isomod.codemods.sharding.native import native_rewrite
from isomod.codemods.sharding.pattern import grid_pattern, pattern_for
from isomod.codemods.sharding.preconditions import require_plain_axes, require_replaceable
from isomod.matchers import Match
from isomod.matchers.sharding.native.plans import Plan, plan_for
from isomod.matchers.sharding.pmap_options import options_by_use, value_of_option
from isomod.matchers.sharding.pmap_sites import PmapSite
from isomod.rewrite import Calls, Declined, Rewrite

# The rules that hoist a pmap out of a loop go first, since the native form is made only once.
STAGE = 2
# A run shows whether `x[0]` takes a row of an array, or an item of a tuple.
OBSERVES = True

_MEASURE_NEXT = "Compare the losses of a short run on all of your devices and hosts."


def rewrite(match: Match[PmapSite], editor: Editor) -> Rewrite:
    if isinstance(plan := plan_for(match.subject), Plan):
        with contextlib.suppress(Declined):
            for step in plan.steps:
                require_replaceable(step.site)
            return native_rewrite(plan, editor, _MEASURE_NEXT)
    return _with_helper(match, editor)


def _with_helper(match: Match[PmapSite], editor: Editor) -> Rewrite:
    site = match.subject
    require_replaceable(site)
    options, unnamed = options_by_use(site), unnamed_axis(site.module.codebase)
    require_plain_axes(options)
    helper = provide_helper(editor, site)
    if site.inner:
        return _on_two_axes(editor, site, site.inner, helper)
    editor.replace(site.callee, helper.name)
    descriptions = (describe(u, o, unnamed) for u, o in zip(site.uses, options, strict=True))
    return Rewrite(
        edits=(*helper.edits, *editor.edits),
        regions=tuple(map(_region, site.uses)),
        explanation=(
            f"{' '.join(dict.fromkeys(descriptions))} {_role_of(helper, site)} Global shapes keep "
            "their device axis, and the speed should not change."
        ),
        measure_next=_MEASURE_NEXT,
        spans_devices=True,
        pattern=pattern_for(options, helper.code),
    )


OTHER_FORMS = (_with_helper,)


def _on_two_axes(editor: Editor, outer: PmapSite, inner: PmapSite, helper: Helper) -> Rewrite:
    module, unnamed, names = outer.module, unnamed_axis(outer.module.codebase), []
    for site, default in ((outer, unnamed), (inner, f"inner_{unnamed}")):
        (options,) = options_by_use(site)
        name = value_of_option(options, "axis_name") or default
        if options.keys() - {"axis_name"} or not isinstance(name, str) or name in names:
            raise Declined("nested pmaps become one mesh only if their axis names are all they set")
        names.append(name)
    axes, target = f"({', '.join(style.quoted(module, n) for n in names)})", inner.uses[0].target
    if isinstance(target, Def):
        partial = editor.spell("functools.partial", module.top_statement(outer.node))
        start, end = module.span(outer.node).start, module.span(inner.node).end
        editor.splice(start, end, f"{partial}({helper.name}, axis_names={axes})")
    else:
        function = layout.with_plain_newlines(module.code(target))
        editor.replace(outer.node, f"{helper.name}({function}, {axes})")
    return Rewrite(
        edits=(*helper.edits, *editor.edits),
        regions=(_region(outer.uses[0]),),
        explanation=(
            f"The mesh has two axes, `{axes}`. Every argument and result is sharded on its first "
            f"two axes, and keeps its global shape. {_role_of(helper, outer)}"
        ),
        measure_next=_MEASURE_NEXT,
        spans_devices=True,
        needs_old_jax=True,
        pattern=grid_pattern(helper.code),
    )


def _role_of(helper: Helper, site: PmapSite) -> str:
    home = os.path.relpath(helper.path, site.module.codebase.root)
    return f"`{helper.name}` in {home} calls `jax.jit` and `jax.shard_map`."


def _region(use: Transform) -> Calls:
    node: ast.stmt | ast.expr = use.target if isinstance(use.target, Def) else use.node
    return Calls(use.module.span(node))
