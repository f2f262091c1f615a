"""Turns the values that a jitted function captures into arguments."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Def,
    FunctionNode,
    all_parameters,
    body_of,
    has_star_arguments,
    positional_parameters,
)
from isomod.analysis.model.transforms import Transform, is_partial, transforms
from isomod.analysis.observed.questions import held_by
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.codemods.editing import style
from isomod.codemods.editing.arguments import (
    add_arguments,
    add_options,
    add_parameters,
    remove_arguments,
)
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting.roles import Role, is_used_as_pytree, parameter_role, role_of
from isomod.codemods.hoisting.statics import is_hashable_scalar, scalar_conversion
from isomod.matchers.compiling.tracing import traced_run
from isomod.matchers.hoisting.jit_sites import JitSite, core_function
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import argument_for
from isomod.matchers.loops.values import ARRAY, TREE
from isomod.rewrite import Declined

# These differentiate their first argument and hand on the others as they are.
_PASS_ARGUMENTS_THROUGH = frozenset({"jax.grad", "jax.value_and_grad"})
_OPTIONS_THAT_ALLOW_ARGUMENTS = frozenset({"donate_argnums", "donate_argnames", "inline"})


@dataclass
class Arguments:
    """What each call must now pass. `static` holds parameter names, the rest variable names.

    `conversions` make a static variable hashable. `risks` are calls that would begin to raise.
    """

    first: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    keywords: list[tuple[str, str]] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    static_variables: set[str] = field(default_factory=set)
    assumptions: list[str] = field(default_factory=list)
    conversions: dict[str, str] = field(default_factory=dict)
    risks: list[str] = field(default_factory=list)

    def passed(self, name: str) -> str:
        return f"{self.conversions[name]}({name})" if name in self.conversions else name

    def describe(self) -> str:
        names = [*self.first, *self.last, *(variable for _, variable in self.keywords)]
        labels = [f"`{n}`" + (" (static)" if n in self.static_variables else "") for n in names]
        return f" Each call now passes {', '.join(labels)}." if labels else ""

    def add(
        self, module: Module, parameter: str, read: ast.Name, role: Role, conversion: str | None
    ) -> None:
        if role is Role.ARRAY:
            return
        is_hashable = is_hashable_scalar(module, read, by_default=False)
        can_convert = conversion and not module.scope(read).owner(conversion)
        if is_hashable or can_convert or is_hashable_scalar(module, read, by_default=True):
            self.static.append(parameter)
            self.static_variables.add(read.id)
            if not is_hashable and conversion and can_convert:
                self.conversions[read.id] = conversion
            elif not is_hashable:
                self.risks.append(f"a call that passes an array for `{read.id}` would raise")
        elif role is not Role.PYTHON:
            self.assumptions.append(f"`{read.id}` is an array or a pytree of arrays")
            is_known = kind_of(module, read).kind in (Kind.ARRAY, Kind.TREE)
            if role is Role.ENTRIES and not is_known and not is_used_as_pytree(module, read):
                self.risks.append(f"a call whose `{read.id}` also holds text would raise")
        else:
            raise Declined(
                f"it uses `{read.id}` as a Python value, which a traced argument would change, "
                "and the value is not known to be hashable, as a static argument must be"
            )


def takes_arguments(site: JitSite) -> bool:
    """`pmap` would map a new argument, and most jit options refer to the old ones."""
    transform = site.transform
    return transform.name == "jax.jit" and set(transform.options) <= _OPTIONS_THAT_ALLOW_ARGUMENTS


def pass_as_arguments(
    site: JitSite, reads: list[ast.Name], editor: Editor, helpers: Sequence[ast.stmt] = ()
) -> Arguments:
    """Edits the function, the jit's options and the calls, so that `reads` come from outside."""
    if not reads:
        return Arguments()
    module, core = site.module, site.layers[-1].node
    refusal = f"it captures `{reads[0].id}`, which cannot become an argument here"
    if not takes_arguments(site) or site.has_other_uses or any(map(has_star_arguments, site.calls)):
        raise Declined(refusal)
    for layer in site.layers:
        is_helper = layer.statement is not None and layer.statement is not site.statement
        if is_helper and layer.statement and not _is_used_once(module, layer.statement):
            raise Declined(f"{refusal}, since other code uses the same function")
    wrappers = [layer.node for layer in site.layers[:-1]]
    if len(wrappers) == 1 and isinstance(wrappers[0], ast.Call) and is_partial(module, wrappers[0]):
        arguments = _unbind_partial(site, wrappers[0], reads, editor)
    elif isinstance(core, FunctionNode) and _arguments_reach(site, core, wrappers):
        arguments = _add_parameters(site, core, reads, editor, helpers)
        _leave_unmapped(site, core, arguments, editor)
    else:
        raise Declined(refusal)
    if arguments.static:
        add_options(
            editor, site.node, f"static_argnames={style.quoted_names(module, arguments.static)}"
        )
    for call in site.calls:
        _pass_at_call(call, arguments, editor)
    return arguments


def _is_used_once(module: Module, statement: ast.stmt) -> bool:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement
    name = getattr(target, "name", None) or getattr(target, "id", "")
    return len(module.reads(module.frame(statement), name)) == 1


def _arguments_reach(site: JitSite, core: FunctionNode, wrappers: list[ast.expr | Def]) -> bool:
    decorators = [node for node in getattr(core, "decorator_list", []) if node is not site.node]
    applied = [transforms(site.module).get(node) for node in (*wrappers, *decorators)]
    is_plain = len(core.args.args) == len(all_parameters(core)) and not core.args.defaults
    has_keywords = any(call.keywords for call in site.calls)
    return is_plain and all(
        found is not None and (_is_gradient(found) or (_is_plain_vmap(found) and not has_keywords))
        for found in applied
    )


def _is_gradient(transform: Transform) -> bool:
    argnums = transform.options.get("argnums", ast.Constant(0))
    return transform.name in _PASS_ARGUMENTS_THROUGH and "-" not in ast.unparse(argnums)


def _is_plain_vmap(transform: Transform) -> bool:
    is_call = isinstance(transform.node, ast.Call) and isinstance(transform.target, ast.expr)
    return transform.name == "jax.vmap" and is_call and transform.complete and not transform.options


def _leave_unmapped(
    site: JitSite, core: FunctionNode, arguments: Arguments, editor: Editor
) -> None:
    axes = ["0"] * len(core.args.args) + ["None"] * len(arguments.last)
    for layer in site.layers:
        found = transforms(site.module).get(layer.node)
        if found is not None and _is_plain_vmap(found):
            add_options(editor, found.node, f"in_axes=({', '.join(axes)})")


def _add_parameters(
    site: JitSite,
    core: FunctionNode,
    reads: list[ast.Name],
    editor: Editor,
    helpers: Sequence[ast.stmt],
) -> Arguments:
    module, arguments, body = site.module, Arguments(), [*helpers, *body_of(core)]
    traced = frozenset[ast.AST](all_parameters(core))
    for name in dict.fromkeys(read.id for read in reads):
        uses = [read for read in reads if read.id == name]
        if not all(any(module.contains(part, use) for part in body) for use in uses):
            raise Declined(f"its options or defaults depend on `{name}`")
        role, conversion = role_of(module, uses, traced), scalar_conversion(module, list(uses))
        if role is not Role.ARRAY and _works_as_tracer(module, core, body, uses):
            role = Role.ARRAY
        arguments.add(module, name, uses[0], role, conversion)
        arguments.last.append(name)
    add_parameters(editor, core, *arguments.last)
    return arguments


def _works_as_tracer(
    module: Module, core: FunctionNode, body: list[ast.AST], uses: list[ast.Name]
) -> bool:
    """For a value that a run has shown to hold JAX arrays."""
    captured = argument_for(module, uses, varies=True)
    if not held_by(module, uses[0]) or captured.symbol not in (ARRAY, TREE):
        return False
    own = [argument_for(module, [parameter], varies=True) for parameter in all_parameters(core)]
    statements = [node if isinstance(node, ast.stmt) else ast.Return(node) for node in body]  # type: ignore[arg-type]
    try:
        hazards, _ = traced_run(module, statements, [captured, *own])
    except LookAlike:
        return False
    return not hazards.refusals


def _unbind_partial(
    site: JitSite, partial: ast.Call, reads: list[ast.Name], editor: Editor
) -> Arguments:
    module, arguments, function = site.module, Arguments(), core_function(site)
    bound = [*partial.args[1:], *(keyword.value for keyword in partial.keywords)]
    moves_positions = any(value in reads for value in partial.args[1:])
    if (
        function is None
        or has_star_arguments(partial)
        or site.transform.options
        or not all(read in bound for read in reads)
        or (moves_positions and not all(value in reads for value in partial.args[1:]))
    ):
        raise Declined(f"the partial binds `{reads[0].id}` in a way that cannot move to the call")
    positional = [
        found for found in positional_parameters(function.node) if found is not function.receiver
    ]
    names = [found.arg for found in positional[: len(partial.args) - 1]]
    names += [keyword.arg or "" for keyword in partial.keywords]
    parameters = {found.arg: found for found in all_parameters(function.node)}
    overridden = {keyword.arg for call in site.calls for keyword in call.keywords} & set(names)
    if len(names) != len(bound) or not set(names) <= set(parameters) or overridden:
        raise Declined(f"the partial's arguments cannot be matched to those of `{function.name}`")
    traced = frozenset[ast.AST](found for name, found in parameters.items() if name not in names)
    for name, value in zip(names, bound, strict=True):
        if isinstance(value, ast.Name) and value in reads:
            uses = list[ast.expr](function.module.reads(function.scope, name))
            conversion = scalar_conversion(function.module, uses) if uses else None
            arguments.add(module, name, value, parameter_role(function, name, traced), conversion)
            if value in partial.args:
                arguments.first.append(value.id)
            else:
                arguments.keywords.append((name, value.id))
    moved = {position + 1 for position, value in enumerate(bound) if value in reads}
    if len(moved) == len(bound):
        editor.replace(partial, editor.original(partial.args[0]))
    else:
        remove_arguments(editor, partial, moved)
    return arguments


def _pass_at_call(call: ast.Call, arguments: Arguments, editor: Editor) -> None:
    passed = arguments.passed
    last = [f"{name}=" * bool(call.keywords) + passed(name) for name in arguments.last]
    last += [f"{name}={passed(variable)}" for name, variable in arguments.keywords]
    add_arguments(editor, call, *last, first=list(map(passed, arguments.first)))
