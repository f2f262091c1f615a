"""Steps that split the key of some continuing state, and hand on the old one."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Def, FunctionNode, walk_executed
from isomod.matchers.keys.calls import calls_of, random_function
from isomod.matchers.keys.flow import carried_keys, flow_of, frames, function_flow
from isomod.matchers.keys.reuse import reuses
from isomod.matchers.keys.uses import Exit, Repeat, Use
from isomod.matchers.keys.values import (
    Input,
    Pack,
    Path,
    Term,
    container,
    derivation,
    follow,
    path_from,
)


class Holder(Enum):
    """Where the key lives between steps."""

    RESULT = auto()
    ATTRIBUTE = auto()
    CALLER = auto()


@dataclass(frozen=True)
class Spare:
    """An output of a split that nothing reads."""

    split: ast.Call
    position: int
    target: ast.Name


@dataclass(frozen=True)
class Dropped:
    """`use` splits the state's key. `stale` are the exits that return it, with its place there."""

    function: Function
    use: Use
    holder: Holder
    spare: Spare | None
    stale: tuple[tuple[Exit, Path], ...] = ()
    certainty: Certainty = Certainty.CERTAIN


def dropped_keys(function: Function) -> Iterator[Dropped]:
    module, seen = function.module, set()
    if module.is_test:
        return
    for use in function_flow(function).uses:
        source = container(use.key)
        if not use.innermost.is_split or use.key in seen or not isinstance(source, Input):
            continue
        seen.add(use.key)
        path = path_from(source, use.key)
        if source.scope is not function.scope or path is None:
            continue
        spare = _spare(function, use) if use.is_split else None
        if not use.is_split and (path or not _is_advanced_by_loop(function, use)):
            continue
        if stale := _stale_exits(function, use, source, path):
            yield Dropped(function, use, Holder.RESULT, spare, stale)
        elif spare is None:
            continue
        elif function.receiver and source.name == function.receiver.arg:
            if len(path) == 1 and _is_never_advanced(function, str(path[0])):
                if certainty := _is_called_again(function):
                    yield Dropped(function, use, Holder.ATTRIBUTE, spare, certainty=certainty)
        elif not path and _is_called_again_with_it(function, use):
            yield Dropped(function, use, Holder.CALLER, spare)


def spare_outputs(module: Module, split: ast.Call) -> list[Spare]:
    statement = module.parent(split)
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        return []
    targets = getattr(statement.targets[0], "elts", [])
    if any(isinstance(target, ast.Starred) for target in targets):
        return []
    live = live_after(module, statement)
    return [
        Spare(split, position, target)
        for position, target in enumerate(targets)
        if isinstance(target, ast.Name) and (target.id not in live or _is_unread(module, target))
    ]


def _is_unread(module: Module, name: ast.Name) -> bool:
    owner = module.owner(name)
    return owner is not None and not module.reads(owner, name.id)


def _spare(function: Function, first: Use) -> Spare | None:
    """The last key that derives from the state's and is left over."""
    splits = [
        use.call
        for use in function_flow(function).uses
        if use.is_split and first.key in derivation(use.key)
    ]
    spares = [found[0] for split in splits if (found := spare_outputs(function.module, split))]
    return spares[-1] if spares else None


@remembered
def _repeats(module: Module) -> list[Repeat]:
    return [repeat for scope in frames(module) for repeat in flow_of(module, scope).repeats]


def _stale_exits(
    function: Function, use: Use, source: Input, path: Path
) -> tuple[tuple[Exit, Path], ...]:
    for repeat in _repeats(function.module):
        if repeat.body.function == function and repeat.kind.carry is not None:
            place = (0, *path) if repeat.kind.name == "jax.lax.scan" else path
            return tuple(
                (exit, place)
                for found, exit, handed_on in carried_keys(repeat)
                if found is use and handed_on == use.key and _follows(exit, use)
            )
    stale = tuple(
        (exit, (*prefix, *path))
        for exit in function_flow(function).exits
        for prefix in _positions(exit.value)
        if follow(exit.value, (*prefix, *path)) == use.key and _follows(exit, use)
    )
    is_own_object = function.receiver and source.name == function.receiver.arg
    if not stale or (is_own_object and stale[0][0].value == source):
        return ()
    return () if path and _is_rekeyed_by_callers(function, path[-1]) else stale


def _positions(value: Term) -> list[Path]:
    """The whole result, or an item of the tuple that it is."""
    entries = value.entries if isinstance(value, Pack) else {}
    return [(), *((step,) for step in entries if isinstance(step, int))]


def _follows(exit: Exit, use: Use) -> bool:
    """An early return, before the split or in another branch, rightly hands on the old key."""
    module = use.module
    if use in exit.used.get(use.key, ()):
        return True
    statement = module.statement(use.call)
    return statement.lineno < exit.node.lineno and any(
        module.contains(later, exit.node) for later in module.block(statement)
    )


def _is_rekeyed_by_callers(function: Function, field: object) -> bool:
    """A caller that puts a new key into the state makes up for the step."""
    for module, call, _ in calls_of(function):
        for node in walk_executed(module.loops(call)):
            if isinstance(node, ast.keyword) and node.arg == field:
                return True
            if isinstance(node, ast.Constant) and isinstance(field, str) and node.value == field:
                return True
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                if node.attr == field:
                    return True
            if isinstance(node, ast.Call) and random_function(module, node.func) == "split":
                return True
    return False


def _is_never_advanced(function: Function, attribute: str) -> bool:
    """Whether a constructor sets the key, and only reseeding ever changes it."""
    module, owner = function.module, function.owner_class
    if owner is None or function.name in ("__init__", "__post_init__", "setup"):
        return False
    is_constructed = False
    for home, store in attribute_stores(module, attribute):
        writer = home.function(store)
        if writer is None or (writer.owner_class not in (None, owner) and home is not module):
            continue
        if writer.name == "__init__":
            is_constructed |= writer.owner_class is owner
            continue
        value = getattr(home.statement(store), "value", None)
        if random_function(home, getattr(value, "func", store)) not in ("PRNGKey", "key"):
            if writer.owner_class in (None, owner):
                return False
    # A method that only the constructor calls runs once.
    callers = [home.function(call) for home, call, _ in calls_of(function)]
    return is_constructed and not (callers and all(c and c.name == "__init__" for c in callers))


def _is_advanced_by_loop(function: Function, use: Use) -> bool:
    """Whether the key goes into a JAX loop, or into a helper that returns a new one."""
    if any(repeat.call is use.call for repeat in function_flow(function).repeats):
        return True
    exits = function_flow(use.helper).exits if use.helper and use.inner else []
    results = [follow(exit.value, place) for exit in exits for place in _positions(exit.value)]
    return use.inner is not None and any(use.inner.key in derivation(r)[1:] for r in results)


def _is_called_again(method: Function) -> Certainty:
    """On one object. Unknown where each object in sight is made, asked once and dropped."""
    answers, receivers = [], set()
    for module, call, _ in calls_of(method):
        holder = getattr(call.func, "value", call.func)
        made = module.only_value(holder) if isinstance(holder, ast.Name) else holder
        if not isinstance(made, ast.Call):
            answers.append(Certainty.CERTAIN if module.loops(call) else Certainty.POSSIBLE)
        elif made in receivers or set(module.loops(call)) - set(module.loops(made)):
            answers.append(Certainty.CERTAIN)
        else:
            is_local = module.frame(made) is module.frame(call)
            answers.append(Certainty.UNKNOWN if is_local else Certainty.POSSIBLE)
        receivers.add(made)
    return max(answers, default=Certainty.POSSIBLE)


def _is_called_again_with_it(function: Function, use: Use) -> bool:
    if not isinstance(function.node, Def):
        return False
    for module, call, _ in calls_of(function):
        frame = module.frame(call)
        if module.loops(call) and isinstance(frame.node, FunctionNode | ast.Module):
            for clash in reuses(module, frame):
                if clash.first.call is call is clash.second.call and clash.second.argument:
                    if clash.second.inner is use:
                        return True
    return False
