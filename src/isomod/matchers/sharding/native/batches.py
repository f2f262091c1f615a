"""The arguments and results that devices hold different parts of."""

import ast
from collections.abc import Sequence

from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.references import references
from isomod.matchers.sharding.native.idioms import Idiom, Move, idiom_around, idiom_at
from isomod.matchers.sharding.native.steps import Slot, Step, given_to, is_public, unpacked

Place = tuple[Module, ast.expr]


def shardings(slot: Slot) -> list[Idiom]:
    """The reshapes to `[devices, batch, ...]` that an argument always comes from, if it does."""
    found = [idiom_at(*place) for place in _sources(slot, ()) or ()]
    idioms = [idiom for idiom in found if idiom and idiom.move is Move.SHARD]
    return idioms if len(idioms) == len(found) else []


def flattenings(slot: Slot) -> list[Idiom]:
    """The reshapes to `[devices * batch, ...]` that a result always goes to, if it does."""
    reads = _reads(slot) or []
    found = (idiom_around(*place) for place in reads)
    idioms = [idiom for idiom in found if idiom and idiom.move is Move.UNSHARD]
    # The reshape may read its operand's shape too.
    is_all = all(any(module.contains(i.node, read) for i in idioms) for module, read in reads)
    return idioms if is_all else []


def round_trip(argument: Slot, results: Sequence[Slot]) -> tuple[Slot, list[Place]] | None:
    """The result that only comes back as this argument, as keys do, and where they start."""
    given = [given_to(call)[argument.position] for _, call in argument.step.calls]
    for result in results if argument.step.result_count else ():
        reads = _reads(result)
        if reads and all(read in given for _, read in reads):
            if (sources := _sources(argument, _targets(result))) is not None:
                return result, sources
    return None


def is_unused(result: Slot) -> bool:
    return _reads(result) == []


def _sources(slot: Slot, known: Sequence[ast.expr]) -> list[Place] | None:
    """What gives an argument its value, apart from `known` targets. None if others use it too."""
    given = [given_to(call)[slot.position] for _, call in slot.step.calls]
    sources: list[Place] = []
    for module, call in slot.step.calls:
        node = given_to(call)[slot.position]
        if not isinstance(node, ast.Name):
            sources.append((module, node))
            continue
        for binding in reaching_bindings(module, node) or [node]:
            if binding in known:
                continue
            value, reads = module.assigned_value(binding), references(module, binding)
            if not value or not _is_own(module, binding) or any(r.node not in given for r in reads):
                return None
            sources.append((module, value))
    return list(dict.fromkeys(sources))


def _reads(result: Slot) -> list[Place] | None:
    """The expressions that hold a result. None if it goes where it cannot be followed."""
    step, reads = result.step, list[Place]()
    targets = _targets(result)
    for (module, call), target in zip(step.calls, targets, strict=True):
        if target is call:
            reads.append((module, call))
        elif _is_own(module, target):
            reads += ((found.module, found.node) for found in references(module, target))
        else:
            return None
    given = {node for _, call in step.calls for node in given_to(call)}
    for module, read in reads:
        if isinstance(read, ast.Name) and read not in given:
            if any(binding not in targets for binding in reaching_bindings(module, read)):
                return None
    return list(dict.fromkeys(reads))


def _targets(result: Slot) -> list[ast.expr]:
    """For each call, the variable that gets the result, or else the call itself."""
    return [
        _target(result.step, module, call, result.position) for module, call in result.step.calls
    ]


def _target(step: Step, module: Module, call: ast.Call, position: int) -> ast.expr:
    if step.result_count:
        return unpacked(module, call)[position]
    match module.parent(call):
        case ast.Assign([ast.Name() as name]):
            return name
    return call


def _is_own(module: Module, binding: ast.AST) -> bool:
    statement = module.statement(binding)
    return (
        isinstance(binding, ast.Name)
        and len(getattr(statement, "targets", [binding])) == 1
        and not is_public(module, binding, binding.id)
    )
