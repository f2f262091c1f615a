"""Instruments one version, so that its sites are recorded and its changed lines noted."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.effects.calls import Effect, reach_of
from isomod.analysis.library.actions import Action
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Def, root_name
from isomod.changes.claims import Site
from isomod.changes.lines import Line
from isomod.changes.loading import Loading
from isomod.changes.parts import Kind, Part
from isomod.changes.signatures import function_node, positional_names
from isomod.changes.versions import Version
from isomod.project.revision import Revision
from isomod.verify.instrument import PROBES, Instrumenter
from isomod.verify.sides import Side, region_key
from isomod.verify.workspace import RUNTIME_PACKAGE, Files

_RUNTIME = f"__import__('{RUNTIME_PACKAGE}.functions').functions"
_OUTSIDE = (Action.IO, Action.PRINT, Action.CONFIGURE, Action.UNKNOWN)


@dataclass(frozen=True)
class Probes:
    """Lines and loadings are known to the runs by their positions here."""

    sites: Mapping[int, Site]
    lines: Sequence[Line]
    loadings: Sequence[Loading]


def loaded_fact(position: int) -> str:
    return f"loaded {position}"


def probed_side(version: Version, probes: Probes, files: Files, *, is_new: bool) -> Side:
    """`files` are the contents that differ from those on disk, besides the version's Python."""
    side = Side(version, Revision(), is_new, other_files={**files, **dict.fromkeys(version.absent)})
    side.sites = [site.old.module.path for site in probes.sites.values()]
    side.changed = {number: {} for number in probes.sites}
    instrumenters: dict[Path, _Instrumenter] = {}

    def instrumenter(module: Module) -> _Instrumenter:
        if module.path not in instrumenters:
            instrumenters[module.path] = _Instrumenter(module)
        return instrumenters[module.path]

    lines = {n: line for n, line in enumerate(probes.lines) if line.module.codebase is version}
    outside_calls: dict[ast.Call, tuple[Module, str]] = {}
    for number, site in probes.sites.items():
        part = site.old if site.old.module.codebase is version else site.new
        side.regions[region_key(number)] = _plan(site, part, lines)
        instrumenter(part.module).observe(number, part, site.old.name)
        outside_calls.update(_outside_calls(part))
    for number, line in lines.items():
        instrumenter(line.module).note_line(number, line)
    for call, (module, label) in outside_calls.items():
        instrumenter(module).wrap(call.func, f"{_RUNTIME}.outside({label!r})")
    for position, loading in enumerate(probes.loadings):
        if loading.module and loading.module.codebase is version and loading.statements:
            instrumenter(loading.module).note_loading(loaded_fact(position), loading.statements)
    side.instrumenters.update(instrumenters)
    return side


class _Instrumenter(Instrumenter):
    _loading: tuple[str, list[ast.AST]] | None = None

    def observe(self, number: int, part: Part, label: str) -> None:
        twin, decorator = self._twin[part.node], f"{_RUNTIME}.observed({number})"
        if isinstance(twin, Def):
            # Outermost it sees past `jit`. Innermost it sees the calls that a registry makes.
            if twin.decorator_list:
                twin.decorator_list.append(ast.parse(decorator, mode="eval").body)
            self._decorate(twin, decorator)
        elif part.value:
            is_function = part.kind is Kind.FUNCTION
            call = decorator if is_function else f"{_RUNTIME}.assigning({number}, {label!r})"
            self.wrap(part.value, f"{call}()")

    def note_line(self, number: int, line: Line) -> None:
        if isinstance(line.node, ast.stmt):
            self.run_before(line.node, f"{_RUNTIME}.ran({number}, {line.passes})")
        elif line.outcome is not None:
            self.wrap(line.node, f"{_RUNTIME}.ran_if({number}, {line.outcome})")
        elif not line.default_of:
            self.wrap(line.node, f"{_RUNTIME}.ran({number}, 1)")

    def note_loading(self, fact: str, statements: Sequence[ast.stmt]) -> None:
        self._loading = fact, [self._twin[statement] for statement in statements]

    def finish(self, support: str) -> ast.Module:
        if self._loading and not any(node in self._dropped for node in self._loading[1]):
            fact, statements = self._loading
            body = list[ast.AST](self.tree.body)
            futures = [node for node in body if getattr(node, "module", None) == "__future__"]
            below = max(map(body.index, [*statements, *futures])) + 1
            self.tree.body[below:below] = ast.parse(f"{PROBES}.note({fact!r})").body
        return super().finish(support)


def _plan(site: Site, part: Part, lines: Mapping[int, Line]) -> dict[str, object]:
    state = {name for side in (site.old, site.new) for name in _changed_globals(side)}
    for side in (site.old, site.new):
        state &= side.module.scopes.top.bindings.keys()
    return {
        "name": site.old.name,
        "labels": positional_names(function_node(site.old)),
        "parameters": positional_names(function_node(part)),
        "state": sorted(state),
        "defaults": [
            (number, line.default_of)
            for number, line in lines.items()
            if line.default_of and line.module is part.module
            if part.module.statement(line.node) is part.node
        ],
    }


@remembered
def _effects(part: Part) -> list[Effect]:
    return reach_of(part.module, part.code).effects()


def _changed_globals(part: Part) -> Iterator[str]:
    for effect in _effects(part):
        root = root_name(effect.target) if effect.target else None
        if root and effect.action in (Action.MUTATE, Action.REBIND):
            if effect.module.owner(root) is part.module.scopes.top:
                yield root.id


def _outside_calls(part: Part) -> Iterator[tuple[ast.Call, tuple[Module, str]]]:
    """Those whose result is thrown away, or entered: nothing else shows what they were given."""
    for effect in _effects(part):
        module, call = effect.module, effect.node
        if not isinstance(call, ast.Call) or effect.action not in _OUTSIDE:
            continue
        name = qualified_name(module, call.func) or getattr(call.func, "attr", "a callback")
        is_printed = name == "builtins.print" and all(k.arg != "file" for k in call.keywords)
        # These look at the frame that calls them, or are a notebook's magics.
        needs_frame = name in ("builtins.exec", "builtins.eval") or name.startswith("builtins.__")
        is_for_effect = isinstance(module.parent(call), ast.Expr | ast.withitem)
        is_own_file = module.path.is_relative_to(module.codebase.root)
        if is_for_effect and is_own_file and not is_printed and not needs_frame:
            yield call, (module, name.removeprefix("builtins."))
