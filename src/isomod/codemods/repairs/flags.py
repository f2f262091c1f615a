"""Makes the flags that a compiled function branches on static arguments."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.callers import arguments_for
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import refers_to
from isomod.analysis.model.syntax import Def, parameter_defaults, positional_parameters
from isomod.analysis.model.transforms import Transform, transforms
from isomod.analysis.values import facts_of
from isomod.codemods.editing import style
from isomod.codemods.editing.arguments import add_options
from isomod.codemods.editing.editor import Editor
from isomod.matchers.repairs.decisions import Decision, operands_of, traced_decisions
from isomod.rewrite import Calls, Declined, Eager, Rewrite

_JITS = ("jax.jit", "flax.nnx.jit")
_MAX_HOPS = 4


@dataclass(frozen=True)
class Flag:
    jit: Transform
    function: Function
    parameter: ast.arg


def flags_of(module: Module, decision: Decision) -> list[Flag]:
    """The flags that a decision depends on. Empty if it depends on any other traced value."""
    flags = []
    for operand in operands_of(_test_of(decision)):
        if not any(fact.holds_tracers for fact in facts_of(module, operand)):
            continue
        match operand:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(int())]):
                operand = left
        if not isinstance(operand, ast.Name) or not (flag := _flag_behind(module, operand)):
            return []
        flags.append(flag)
    return flags if len({flag.jit for flag in flags}) == 1 else []


def with_static_flags(editor: Editor, jit: Transform) -> Rewrite:
    """All of them at once, since the function cannot be traced before."""
    module, flags, tests = editor.module, [], []
    for decision in traced_decisions(module).values():
        if (found := flags_of(module, decision)) and found[0].jit is jit:
            flags += found
            tests.append(module.span(_test_of(decision)))
    flags = sorted(set(flags), key=lambda flag: module.span(flag.parameter).start)
    _declare(editor, jit, flags)
    names = ", ".join(f"`{flag.parameter.arg}`" for flag in flags)
    compiled = jit.target if isinstance(jit.target, Def) else jit.node
    return Rewrite(
        edits=editor.edits,
        regions=(Calls(module.span(compiled)),),
        reference=Eager(tuple(tests), is_compiled=True),
        explanation=f"Python can branch on a static argument. Each value of {names} compiles once.",
        measure_next=f"Check that every caller passes a Python value for {names}, not an array.",
    )


def _test_of(decision: Decision) -> ast.expr:
    node = decision.node
    if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
        return node.test
    return node if isinstance(node, ast.UnaryOp) else decision.value


def _flag_behind(module: Module, name: ast.Name, hops: int = _MAX_HOPS) -> Flag | None:
    """Follows a parameter that is handed down unchanged, up to the compiled function."""
    parameter, *rebound = module.bindings(name) or [name]
    function = module.function(parameter)
    if rebound or not isinstance(parameter, ast.arg) or function is None or not hops:
        return None
    given = list(arguments_for(function, parameter))
    if jits := _jits_of(function):
        is_flag = len(jits) == 1 and _is_python_flag(function, parameter, given)
        return Flag(jits[0], function, parameter) if is_flag else None
    found = {
        _flag_behind(module, node, hops - 1) if isinstance(node, ast.Name) else None
        for home, node in given
        if home is module and not isinstance(node, ast.Constant)
    }
    return found.pop() if len(found) == 1 else None


def _jits_of(function: Function) -> list[Transform]:
    module = function.module
    return [
        found
        for found in transforms(module).values()
        if found.name in _JITS
        and (
            found.target is function.node
            or (isinstance(found.target, ast.Name) and refers_to(module, found.target) == function)
        )
    ]


def _is_python_flag(
    function: Function, parameter: ast.arg, given: list[tuple[Module, ast.expr]]
) -> bool:
    """An array cannot be static, so there must be a sign that none is passed."""
    if any(f.holds_tracers or f.is_array for home, n in given for f in facts_of(home, n)):
        return False
    traces = [fact.trace for fact in facts_of(function.module, parameter) if fact.is_abstract]
    # Another transformation around the jit would trace the flag all the same.
    if any(trace and (trace.by not in _JITS or trace.outer) for trace in traces):
        return False
    default = parameter_defaults(function.node).get(parameter.arg)
    is_annotated = parameter.annotation and ast.unparse(parameter.annotation) == "bool"
    if is_annotated or isinstance(getattr(default, "value", None), bool):
        return True
    return bool(given) and all(isinstance(getattr(n, "value", None), int) for _, n in given)


def _declare(editor: Editor, jit: Transform, flags: list[Flag]) -> None:
    node, names = jit.node, [flag.parameter.arg for flag in flags]
    own = {given.arg: given.value for given in getattr(node, "keywords", [])}
    if not jit.complete or set(jit.options) != set(own):
        raise Declined("the options of its jit are set elsewhere")
    if "in_shardings" in own:
        raise Declined("a static argument would shift the entries of `in_shardings`")
    if "static_argnames" in own:
        _extend(editor, own["static_argnames"], [style.quoted(editor.module, n) for n in names])
    if "static_argnums" in own:
        # Given both options, jit infers neither from the other.
        positional = positional_parameters(flags[0].function.node)
        if not all(flag.parameter in positional for flag in flags):
            raise Declined("a keyword-only flag cannot join `static_argnums`")
        _extend(editor, own["static_argnums"], [str(positional.index(f.parameter)) for f in flags])
    if not {"static_argnames", "static_argnums"} & set(own):
        add_options(editor, node, f"static_argnames={style.quoted_names(editor.module, names)}")


def _extend(editor: Editor, option: ast.expr, added: list[str]) -> None:
    if isinstance(option, ast.Tuple | ast.List) and option.elts:
        end = editor.module.span(option.elts[-1]).end
        # The comma of a tuple of one is no longer needed.
        is_single = len(option.elts) == 1 and editor.module.source.text[end : end + 2] == ",)"
        editor.splice(end, end + is_single, "".join(f", {item}" for item in added))
    elif isinstance(option, ast.Constant) and option.value is not None:
        editor.replace(option, f"({', '.join([editor.original(option), *added])})")
    else:
        raise Declined("the static arguments of its jit are not written out")
