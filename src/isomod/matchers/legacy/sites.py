"""Where a module uses outdated APIs, grouped into the parts that must change together."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Located
from isomod.matchers.legacy.arguments import argument_uses
from isomod.matchers.legacy.failures import failing_uses
from isomod.matchers.legacy.flax_objects import flax_uses
from isomod.matchers.legacy.guards import is_guarded, is_patched
from isomod.matchers.legacy.lookup import outdated, telltale_words
from isomod.matchers.legacy.members import member_uses, option_uses
from isomod.matchers.legacy.pmaps import pmap_uses
from isomod.matchers.legacy.references import (
    Import,
    full_name,
    import_target,
    is_from_library,
    is_partial,
    library_name,
    quoted_annotations,
)
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Api, Change
from isomod.matchers.legacy.trees import tree_uses
from isomod.matchers.legacy.uses import Use
from isomod.project.suppression import suppressions

_DOTTED = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.\w+)+")
_FINDERS = member_uses, option_uses, argument_uses, tree_uses, flax_uses, pmap_uses, failing_uses


@dataclass(frozen=True)
class Imported:
    """An outdated name in an import statement, and the uses that go through it."""

    alias: ast.alias
    api: Api
    uses: tuple[Use, ...]


@dataclass(frozen=True)
class Site:
    """Uses that stand alone, or names that one statement imports."""

    module: Module
    node: Located
    direct: tuple[Use, ...] = ()
    imports: tuple[Imported, ...] = ()

    @property
    def uses(self) -> tuple[Use, ...]:
        return (*self.direct, *(use for found in self.imports for use in found.uses))

    @property
    def apis(self) -> tuple[Api, ...]:
        """An imported module stands for the members that are used, if any are."""
        used = [use.api for use in self.uses]
        return tuple(dict.fromkeys([*used, *(i.api for i in self.imports if not i.uses)]))

    @property
    def message(self) -> str:
        target, (first, *others) = target_of(self.module.codebase), self.apis
        names = ", ".join(f"`{api.keyword or api.name}`" for api in others)
        also = f" (also outdated here: {names})" if others else ""
        return f"{first.describe(target)}; {first.remedy(target)}{also}"


@remembered
def legacy_sites(module: Module) -> list[Site]:
    imports = [found for alias in module.nodes(ast.alias) if (found := _imported(module, alias))]
    imports = [_with_blocking_uses_only(module, found) for found in imports]
    claimed = {use.node for found in imports for use in found.uses}
    sites = list(_import_sites(module, imports))
    others = {use.node: (use,) for find in _FINDERS for use in find(module)}.values()
    for uses in (*_names(module), *_keywords(module), *_quoted(module), *others):
        node = uses[0].node
        if node not in claimed and not is_guarded(module, node):
            if not is_patched(module.codebase, uses[0].api.name):
                sites.append(Site(module, node, direct=uses))
    return sorted(_with_inner_indices(module, sites), key=lambda s: module.span(s.node).start)


def outdated_import(module: Module, alias: ast.alias) -> Api | None:
    """The entry for what an import loads, or for the nearest module that holds it."""
    dotted = name = full_name(module, alias)
    if not is_from_library(module, alias):
        return None
    while name:
        if api := outdated(module.codebase, name):
            is_attribute = name == dotted and isinstance(module.parent(alias), ast.ImportFrom)
            return None if api.change is Change.SUBMODULE and is_attribute else api
        name = name.rpartition(".")[0]
    return None


def has_replacement(module: Module, found: Imported) -> bool:
    """A name that nothing uses needs none."""
    target = target_of(module.codebase)
    if found.api.change is Change.SUBMODULE:
        return found.api.name == full_name(module, found.alias)
    if found.alias.name == "*":
        return bool(found.api.replacements(target))
    return all(use.api.replacements(target) for use in found.uses)


def _imported(module: Module, alias: ast.alias) -> Imported | None:
    api = outdated_import(module, alias)
    if api is None:
        return None
    name = bound_name(alias) or ""
    scope, bound = module.scope(alias), imported_name(module, alias)
    reads = [
        r for r in module.reads(scope.owner(name) or scope, name) if alias in module.bindings(r)
    ]
    if bound != full_name(module, alias):
        # `import jax.util` binds all of `jax`, but stands only for what is inside `jax.util`.
        found = [_longest_use(module, read, bound) for read in reads]
        inside = (use for use in found if use and f"{use.api.name}.".startswith(f"{alias.name}."))
        return Imported(alias, api, tuple(inside))
    uses = (_longest_use(module, read, bound) or Use(read, api) for read in reads)
    return Imported(alias, api, tuple(uses))


def _with_blocking_uses_only(module: Module, found: Imported) -> Imported:
    """Where a module's import must stay, those of its members that moved are sites of their own."""
    target = target_of(module.codebase)
    blocking = tuple(use for use in found.uses if not use.api.replacements(target))
    if not blocking or is_guarded(module, found.alias):
        return found
    return Imported(found.alias, found.api, blocking)


def _import_sites(module: Module, imports: list[Imported]) -> Iterator[Site]:
    """The names of one statement change together, since any one of them stops it from running."""
    together: dict[ast.stmt, list[Imported]] = {}
    silenced = suppressions(module.source) if imports else {}
    for found in imports:
        if is_guarded(module, found.alias) or is_patched(module.codebase, found.api.name):
            continue
        statement = module.statement(found.alias)
        assert isinstance(statement, Import)
        # A name that may be silenced on a line of its own must not sink or follow the others.
        is_marked = found.alias.lineno in silenced and statement.lineno != statement.end_lineno
        if has_replacement(module, found) and not is_marked:
            together.setdefault(statement, []).append(found)
        else:
            yield Site(module, found.alias, imports=(found,))
    for group in together.values():
        yield Site(module, group[0].alias, imports=tuple(group))


def _longest_use(module: Module, node: ast.expr, dotted: str) -> Use | None:
    """The entry for the most of `a.b.c` that has one, given `a` or `a.b` and its meaning."""
    longest = None
    while True:
        api = outdated(module.codebase, dotted)
        if api and api.change is not Change.SUBMODULE:
            longest = Use(node, api)
        parent = module.parent(node)
        if not isinstance(parent, ast.Attribute) or not isinstance(parent.ctx, ast.Load):
            return longest
        node, dotted = parent, f"{dotted}.{parent.attr}"


def _names(module: Module) -> Iterator[tuple[Use, ...]]:
    words, found = telltale_words(module.codebase), []
    for node in module.nodes(ast.Attribute):
        if node.attr in words and isinstance(node.ctx, ast.Load):
            # What a project module hands on is fixed where that module imports it.
            if base := library_name(module, node.value):
                found.append(_longest_use(module, node, f"{base}.{node.attr}"))
    stars = module.scopes.top.bindings.get("*", [])
    packages = {full_name(module, star) for star in stars if isinstance(star, ast.alias)}
    for name in module.nodes(ast.Name) if packages else []:
        if name.id in words and not module.bindings(name):
            dotted = library_name(module, name) or ""
            if f"{dotted.rpartition('.')[0]}.*" in packages:
                found.append(_longest_use(module, name, dotted))
    return ((use,) for use in dict.fromkeys(found) if use)


def _keywords(module: Module) -> Iterator[tuple[Use, ...]]:
    """The keywords of one call, which can all be changed or must all be reported."""
    words = telltale_words(module.codebase)
    for call in module.nodes(ast.Call):
        suspects = [keyword for keyword in call.keywords if keyword.arg in words]
        if not suspects:
            continue
        callee = call.args[0] if call.args and is_partial(module, call) else call.func
        name = library_name(module, callee)
        uses = tuple(
            Use(keyword, api)
            for keyword in suspects
            if (api := outdated(module.codebase, f"{name}({keyword.arg})"))
        )
        if uses:
            yield uses


def _quoted(module: Module) -> Iterator[tuple[Use, ...]]:
    for node in quoted_annotations(module):
        uses = []
        for written in dict.fromkeys(_DOTTED.findall(str(node.value))):
            root, _, rest = written.partition(".")
            dotted = f"{import_target(module, module.scope(node), root)}.{rest}"
            api = outdated(module.codebase, dotted)
            if api and api.change in (Change.TYPE, Change.ARRAY_TYPE, Change.RENAME):
                uses.append(Use(node, api, written))
        if uses:
            yield tuple(uses)


def _with_inner_indices(module: Module, sites: list[Site]) -> list[Site]:
    """In `index_update(x, index[i], y)`, `index` is part of the update's site."""
    by_node = {site.direct[0].node: site for site in sites if site.direct}
    for node, site in list(by_node.items()):
        if site.direct[0].api.change is Change.INDEXED_UPDATE:
            indexer = indexer_of(module, node)
            inner = by_node.get(indexer) if indexer else None
            if inner and inner.direct[0].api.change is Change.INDEX:
                by_node[node] = Site(module, site.node, direct=site.direct + inner.direct)
                del by_node[inner.direct[0].node]
    return [*by_node.values(), *(site for site in sites if site.imports)]


def indexer_of(module: Module, update: ast.AST) -> ast.expr | None:
    """`index` in `update(x, index[i], y)`."""
    call = module.parent(update)
    if not isinstance(call, ast.Call) or call.func is not update:
        return None
    given = [*call.args[1:2], *(found.value for found in call.keywords if found.arg == "idx")]
    return given[0].value if given and isinstance(given[0], ast.Subscript) else None
