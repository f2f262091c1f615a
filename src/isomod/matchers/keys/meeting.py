"""Whether two draws from one key can meet in one result. Separate experiments may share a key."""

import ast

from isomod.analysis.effects.calls import Effect, own_effects
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Def, blocks_of, root_name, walk_executed
from isomod.matchers.keys.calls import random_function

_FIRST, _SECOND = frozenset({1}), frozenset({2})
_BOTH = _FIRST | _SECOND


def may_meet(module: Module, first: ast.Call, second: ast.Call) -> bool:
    """Follows both results through the rest of their function, or of their script."""
    frame = module.frame(second).node
    if not isinstance(frame, Def | ast.Module) or module.frame(first).node is not frame:
        return True
    if set(module.loops(first)) & set(module.loops(second)):
        return True
    is_run_again = ast.dump(first.func) == ast.dump(second.func)
    if module.cell(first) != module.cell(second) and is_run_again:
        if random_function(module, first.func) is None:
            return False
    return _Spread(module, {first: _FIRST, second: _SECOND}).meets_in(frame.body)


class _Spread:
    """Which of the draws each variable depends on, and which have left the function."""

    def __init__(self, module: Module, draws: dict[ast.AST, frozenset[int]]) -> None:
        self._module, self._draws = module, draws
        self._held: dict[str, frozenset[int]] = {}
        self._kept = frozenset[int]()
        self._is_met = False

    def meets_in(self, block: list[ast.stmt]) -> bool:
        self._run(block, is_sure=True)
        return self._is_met or self._kept == _BOTH

    def _run(self, block: list[ast.stmt], *, is_sure: bool) -> None:
        for statement in block:
            inner = [] if isinstance(statement, Def | ast.ClassDef) else _blocks(statement)
            nested = [part for found in inner for part in found]
            self._step(statement, nested, is_sure=is_sure and not inner)
            for _ in range(1 + isinstance(statement, ast.For | ast.While)):
                for found in inner:
                    self._run(found, is_sure=False)

    def _step(self, statement: ast.stmt, nested: list[ast.stmt], *, is_sure: bool) -> None:
        module = self._module
        children = ast.iter_child_nodes(statement)
        head = [c for c in children if c not in nested] if nested else [statement]
        nodes = list(walk_executed(head))
        sources = [self._held.get(read.id) for read in free_reads(module, head)]
        draws = frozenset[int]().union(*filter(None, [*sources, *map(self._draws.get, nodes)]))
        effects = [effect for node in nodes if draws for effect in own_effects(module, node)]
        if isinstance(statement, ast.Expr) and _only_shows(statement, effects):
            return
        self._is_met |= draws == _BOTH
        for name in written_names(module, head):
            self._held[name] = draws if is_sure else draws | self._held.get(name, draws)
        for effect in effects:
            # A call such as `sampler.run(key)` keeps its draws in the object.
            root = root_name(effect.target) if effect.target else None
            is_kept = isinstance(statement, ast.Expr) or effect.action is not Action.UNKNOWN
            if root and is_kept and not qualified_name(module, root):
                self._held[root.id] = draws | self._held.get(root.id, draws)
                self._kept |= draws if module.function(statement) else set()
        # A module's variables are there for its functions, and unread ones for its importers.
        for name in written_names(module, head) if draws else ():
            reads = module.reads(module.frame(statement), name)
            is_offered = not reads and not module.function(statement)
            if is_offered or any(module.frame(r) is not module.frame(statement) for r in reads):
                self._kept |= draws


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    parts = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return blocks_of(statement) + [part.body for part in parts]


def _only_shows(statement: ast.Expr, effects: list[Effect]) -> bool:
    """Results that are printed or plotted side by side are being compared."""
    shows = (Action.PRINT, Action.IO)
    is_call = isinstance(statement.value, ast.Call)
    return is_call and bool(effects) and all(effect.action in shows for effect in effects)
