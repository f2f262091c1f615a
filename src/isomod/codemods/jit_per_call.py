"""Moves a jit out of its function: to the module, or to the constructor if it needs `self`."""

import ast
import re

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.effects.state import StateRead, is_constant, state_reads
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import Def, brief, is_literal, last_name, walk_all
from isomod.codemods.compiling.steps import compile_step_around
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting import placement
from isomod.codemods.hoisting.capture_order import require_same_value_at_calls
from isomod.codemods.hoisting.captures import pass_as_arguments, takes_arguments
from isomod.codemods.hoisting.helpers import (
    assumptions_in,
    enclosing_home,
    private_helpers,
    take_in,
)
from isomod.codemods.hoisting.purity import (
    first_computation,
    require_plain_options,
    tracing_assumptions,
)
from isomod.matchers import Match
from isomod.matchers.hoisting.jit_sites import JitSite
from isomod.rewrite import Declined, Rewrite


def rewrite(match: Match[JitSite | None], editor: Editor) -> Rewrite:
    site, module = match.subject, match.module
    if site is None:
        return compile_step_around(match.node, editor)
    function = module.function(site.node)
    if function is None or not isinstance(function.node, Def):
        raise Declined("it is built inside a lambda")
    require_plain_options(site)
    helpers = private_helpers(site, function)
    code = [*helpers, *site.rebuilt_code(function.node)]
    _require_movable(site, function, code)
    # Such as `jax.devices()`, which at import would start the backend.
    if computed := first_computation(site, code):
        raise Declined(f"{brief(computed)} would be evaluated earlier, and only once")
    outer = enclosing_home(function, code)
    local = _local_reads(site, function, code, outer)
    receivers = [read for read in local if module.bindings(read) == [function.receiver]]
    constants = [] if takes_arguments(site) else [read for read in local if _literal(site, read)]
    captured = [read for read in local if read not in receivers and read not in constants]

    reach = reach_of(module, code)
    assumptions = tracing_assumptions(site, reach)
    state = [r for r in state_reads(reach) if r.node not in (*captured, *constants)]
    attributes = [read for read in state if read.is_on_instance or read.node in receivers]
    if outer:
        assumptions += assumptions_in(outer, reach, state)
    for read in () if outer else state:
        if not (receivers and read in attributes) and not is_constant(read, reach):
            raise Declined(f"it reads {brief(read.node)}, which may change between calls")
    constructor = placement.constructor_of(function, code) if receivers else None
    if constructor:
        placement.require_fixed_attributes(constructor, attributes)

    require_same_value_at_calls(site, function.node, captured)
    arguments = pass_as_arguments(site, captured, editor, helpers)
    unused = _inline_constants(site, constants, editor)
    take_in(site, helpers, editor)
    if outer:
        name = editor.fresh_name(_wanted_name(site, function))
        pieces = _cut_wrapper(site, function, name, unused, editor)
        editor.insert_definition(function.node, "\n".join(pieces))
    elif constructor:
        _move_to_constructor(site, function, constructor, unused, editor)
    else:
        _move_to_module(site, function, unused, editor)

    held = _listed(attributes) if constructor else ""
    public = _listed([read for read in state if _may_be_set_by_callers(read) and not outer])
    home = f"`{outer.name}`" if outer else "the constructor" if constructor else "the module"
    risks = [
        *([f"callers that set {public} would no longer affect the result"] if public else []),
        *(["its instances could no longer be pickled or copied"] if constructor else []),
        *arguments.risks,
    ]
    return Rewrite(
        edits=editor.edits,
        regions=(editor.body_region(function.node, min_runs=2),),
        assumptions=(
            *assumptions,
            *arguments.assumptions,
            *([f"what {held} holds does not change after construction"] if held else []),
        ),
        spans_devices=site.transform.kind == "pmap",
        unsafe=", and ".join(risks) or None,
        explanation=(
            f"The wrapper is now built once, in {home}. "
            "All that it still captures is fixed by then, so one trace serves every call with the "
            f"same shapes.{arguments.describe()}"
        ),
        measure_next="Run with `jax_log_compiles` on: only new shapes or statics should compile.",
    )


def _may_be_set_by_callers(read: StateRead) -> bool:
    return not read.name.startswith("_") and not read.name.isupper()


def _listed(reads: list[StateRead]) -> str:
    return ", ".join(dict.fromkeys(brief(read.node) for read in reads))


def _moved_statements(site: JitSite, function: Function) -> list[ast.stmt]:
    return site.helper_statements(function.node) + ([site.statement] if site.variable else [])


def _require_movable(site: JitSite, function: Function, code: list[ast.AST]) -> None:
    module = site.module
    for name in written_names(module, _moved_statements(site, function)):
        uses = len(site.calls) if name == site.variable else 1
        if len(function.scope.bindings.get(name, [])) != 1:
            raise Declined(f"`{name}` is also assigned elsewhere")
        if len(module.reads(function.scope, name)) != uses:
            raise Declined(f"other code in `{function.name}` uses `{name}`")
    for node in walk_all(code):
        name = last_name(node) or ""
        is_mangled = name.startswith("__") and not name.endswith("__")
        if isinstance(node, ast.Nonlocal) or is_mangled or name in ("super", "__class__"):
            raise Declined(f"{brief(node)} only works where it stands")
    if any(
        isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) for node in ast.walk(function.node)
    ):
        raise Declined(f"`{function.name}` can be suspended while the wrapper is in use")


def _local_reads(
    site: JitSite, function: Function, code: list[ast.AST], outer: Function | None
) -> list[ast.Name]:
    """What the code reads of the variables that it will leave behind."""
    module, own = site.module, written_names(site.module, code)
    reads = [
        read
        for read in free_reads(module, code)
        if module.owner(read) not in (None, module.scopes.top) and read.id not in own
        if outer is None or module.owner(read) is function.scope
    ]
    for read in reads:
        if any(
            isinstance(found, ast.alias | Def | ast.ClassDef) for found in module.bindings(read)
        ):
            raise Declined(f"it needs `{read.id}`, which is defined inside `{function.name}`")
    return reads


def _literal(site: JitSite, read: ast.Name) -> ast.expr | None:
    value = site.module.only_value(read)
    is_plain = value and isinstance(site.module.parent(value), ast.Assign) and is_literal(value)
    return value if is_plain else None


def _inline_constants(site: JitSite, reads: list[ast.Name], editor: Editor) -> list[ast.stmt]:
    """Returns the assignments that nothing uses any more."""
    module, unused = site.module, []
    for read in reads:
        value, owner = _literal(site, read), module.owner(read)
        assert value is not None and owner is not None
        text = editor.original(value)
        is_atom = isinstance(value, ast.Constant) and not isinstance(
            module.parent(read), ast.Attribute
        )
        editor.replace(read, text if is_atom or re.fullmatch(r"\(.*,.*\)", text) else f"({text})")
        statement = module.statement(value)
        if len(written_names(module, [statement])) == 1 and set(
            module.reads(owner, read.id)
        ) <= set(reads):
            unused.append(statement)
    return list(dict.fromkeys(unused))


def _move_to_module(
    site: JitSite, function: Function, unused: list[ast.stmt], editor: Editor
) -> None:
    anchor, is_below = placement.module_anchor(function, site.rebuilt_code(function.node))
    name = editor.fresh_name(_wanted_name(site, function))
    pieces = _cut_wrapper(site, function, name, unused, editor)
    if is_below:
        editor.insert_below(anchor, "".join(f"\n\n{piece}" for piece in pieces))
    else:
        editor.insert_above(anchor, "".join(f"{piece}\n\n" for piece in pieces))


def _move_to_constructor(
    site: JitSite, function: Function, constructor: Function, unused: list[ast.stmt], editor: Editor
) -> None:
    assert function.receiver is not None and isinstance(constructor.node, Def)
    name = f"{function.receiver.arg}.{editor.fresh_name(_wanted_name(site, function))}"
    pieces = _cut_wrapper(site, function, name, unused, editor)
    gap = "\n" if len(pieces) > 1 else ""
    editor.insert_below(constructor.node.body[-1], gap + "\n".join(pieces))


def _wanted_name(site: JitSite, function: Function) -> str:
    if site.variable and len(site.variable) > 2:
        return f"_{site.variable.lstrip('_')}"
    wrapped = site.core_name if site.core_name and len(site.core_name) > 2 else function.name
    return f"_{site.name_for(wrapped)}"


def _cut_wrapper(
    site: JitSite, function: Function, name: str, unused: list[ast.stmt], editor: Editor
) -> list[str]:
    """Takes the wrapper out of the function as statements that bind `name`, and calls `name`."""
    module, is_attribute = site.module, "." in name
    statements, inlined, extra = _moved_statements(site, function), list(unused), []
    for statement in statements:
        (old,) = written_names(module, [statement])
        if statement is site.statement:
            break
        (use,) = module.reads(function.scope, old)
        if isinstance(statement, ast.Assign):
            editor.replace(use, editor.code(statement.value))
            inlined.append(statement)
        else:
            new = editor.fresh_name(f"_{old.lstrip('_')}")
            _rename(statement, new, editor)
            editor.replace(use, new)
    if site.variable is None:
        extra.append(editor.as_assignment(name, site.node))
    elif is_attribute and isinstance(site.statement, Def):
        _rename(site.statement, name.rpartition(".")[2], editor)
        extra.append(f"{name} = {name.rpartition('.')[2]}\n")
    else:
        _rename(site.statement, name, editor)
    for call in site.calls:
        editor.replace(call.func, name)
    ordered = sorted({*statements, *unused}, key=lambda statement: statement.lineno)
    texts = dict(zip(ordered, editor.cut(ordered), strict=True))
    comments = "".join(_comment_lines(texts.pop(statement)) for statement in inlined)
    *helpers, wrapper = [*texts.values(), *extra]
    return [*helpers, comments + wrapper]


def _rename(statement: ast.stmt, name: str, editor: Editor) -> None:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        editor.replace(target, name)
        return
    source = editor.module.source
    found = re.compile(r"def\s+(\w+)").search(source.text, source.line_start(statement.lineno))
    assert found is not None
    editor.splice(*found.span(1), name)


def _comment_lines(code: str) -> str:
    return "".join(line for line in code.splitlines(keepends=True) if line.startswith("#"))
