"""Each place that names `jax.pmap` and applies it, at once or through an alias."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name, qualified_name, refers_to
from isomod.analysis.model.syntax import last_name, walk_all, walk_tree
from isomod.analysis.model.transforms import Transform, is_partial, transforms

_Reference = ast.Name | ast.Attribute
_OTHER_MAPS = ("jax.vmap", "jax.lax.map")


@dataclass(frozen=True)
class PmapSite:
    """`callee` names pmap, and `call` is the `pmap(...)` or `partial(pmap, ...)` around it.

    Where that is assigned to `alias`, `uses` holds every application of the alias in the project,
    and `has_other_uses` says whether anything else may read it. `inner` is the pmap that it maps.
    """

    module: Module
    callee: ast.expr
    call: ast.Call | None
    uses: tuple[Transform, ...]
    alias: ast.Name | None = None
    has_other_uses: bool = False
    inner: "PmapSite | None" = None

    @property
    def node(self) -> ast.expr:
        return self.call or self.callee


@remembered
def pmap_sites(module: Module) -> list[PmapSite]:
    """Tests are left out, since pmap is usually what they test."""
    if module.is_test or "pmap" not in module.source.text:
        return []
    callees = (
        node
        for node in _references(module, "pmap")
        if qualified_name(module, node) == "jax.pmap" and not _variable_behind(module, node)
    )
    sites = list(filter(None, (_site(module, callee) for callee in callees)))
    sites = [replace(site, inner=_mapped_by(site, sites)) for site in sites]
    inner = {site.inner.node for site in sites if site.inner}
    outermost = (site for site in sites if site.node not in inner)
    return sorted(outermost, key=lambda site: (site.node.lineno, site.node.col_offset))


def other_pmaps(module: Module) -> list[Transform]:
    """Those of Equinox and NNX."""
    if module.is_test or "pmap" not in module.source.text:
        return []
    return [t for t in transforms(module).values() if t.kind == "pmap" and t.name != "jax.pmap"]


def why_deliberate(site: PmapSite) -> str | None:
    """Completes "pmap looks deliberate: ..."."""
    module = site.module
    functions = [a for a in module.ancestors(site.node) if isinstance(a, ast.FunctionDef)]
    is_open = any(not use.complete or _forwards(use, "in_axes") for use in site.uses)
    if is_open and any(function.name == "pmap" for function in functions):
        return "this is the project's own `pmap`, whose callers expect pmap's options"
    if choice := _named_choice(module, site.node):
        return f"callers choose it by the name {choice!r}, among other ways to map"
    if functions and _is_barrier(site, functions[0]):
        return "it is a barrier between hosts, which `multihost_utils.sync_global_devices` provides"
    return None


def _mapped_by(site: PmapSite, sites: list[PmapSite]) -> PmapSite | None:
    """The second in `pmap(pmap(f))`, or in two decorators."""
    target: ast.AST | None = site.uses[0].target
    decorators = getattr(target, "decorator_list", [])
    if site.node in decorators[:-1]:
        target = decorators[decorators.index(site.node) + 1]
    return next((s for s in sites if s.node is target and not (s.alias or site.alias)), None)


def _site(module: Module, callee: ast.expr) -> PmapSite | None:
    parent = module.parent(callee)
    call = None
    if isinstance(parent, ast.Call):
        if parent.func is callee or (is_partial(module, parent) and parent.args == [callee]):
            call = parent
    node = call or callee
    if use := _application(module, node):
        return PmapSite(module, callee, call, (use,))
    statement = module.parent(node)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    if len(targets) != 1 or not isinstance(alias := targets[0], ast.Name):
        return None
    if len(module.bindings(alias)) > 1 or isinstance(module.scope(alias).node, ast.ClassDef):
        return None
    readers = list(_readers(module, alias))
    uses = tuple(filter(None, readers))
    is_exported = any(found.value == alias.id for found in module.nodes(ast.Constant))
    has_other_uses = len(uses) < len(readers) or (is_exported and "__all__" in module.source.text)
    return PmapSite(module, callee, call, uses, alias, has_other_uses) if uses else None


def _application(module: Module, node: ast.expr) -> Transform | None:
    parent = module.parent(node)
    if own := transforms(module).get(node):
        return own
    is_called = isinstance(parent, ast.Call) and parent.func is node
    return transforms(module).get(parent) if parent and is_called else None


def _readers(home: Module, alias: ast.Name) -> Iterator[Transform | None]:
    """None stands for a read that is not an application, or that cannot be resolved."""
    is_global = home.owner(alias) is home.scopes.top
    others = home.codebase.modules_naming(alias.id) if is_global else ()
    for module in [home, *(other for other in others if other is not home)]:
        for node in _references(module, alias.id):
            if _variable_behind(module, node) is alias:
                yield _application(module, node)
            elif is_global and _may_be_anything(module, node):
                yield None


def _may_be_anything(module: Module, node: _Reference) -> bool:
    if isinstance(node, ast.Name):
        return not module.bindings(node)
    return refers_to(module, node.value) is None


def _references(module: Module, name: str) -> list[_Reference]:
    """The reads that are spelled like `name`, or like what it is imported as."""
    spellings = {name, *(found.asname for found in module.nodes(ast.alias) if found.name == name)}
    nodes: list[_Reference] = [*module.nodes(ast.Name), *module.nodes(ast.Attribute)]
    return [n for n in nodes if last_name(n) in spellings and isinstance(n.ctx, ast.Load)]


def _variable_behind(module: Module, node: _Reference) -> ast.Name | None:
    """The assigned variable that a reference reads, through any imports."""
    if isinstance(node, ast.Name):
        bindings = module.bindings(node)
    elif isinstance(holder := refers_to(module, node.value), Module):
        module, bindings = holder, holder.scopes.top.bindings.get(node.attr, [])
    else:
        return None
    followed = []
    while bindings and isinstance(alias := bindings[-1], ast.alias) and alias not in followed:
        followed.append(alias)
        package = imported_name(module, alias).removesuffix(alias.name)
        package = package.removesuffix(".") if package.strip(".") else package
        source = module.codebase.imported_by(module, package) if package else None
        if source is None:
            return None
        module, bindings = source, source.scopes.top.bindings.get(alias.name, [])
    return next((binding for binding in bindings if isinstance(binding, ast.Name)), None)


def _forwards(use: Transform, option: str) -> bool:
    value = use.options.get(option)
    return value is not None and not isinstance(value, ast.Constant | ast.Tuple)


def _named_choice(module: Module, node: ast.expr) -> str | None:
    """`"parallel"` in `elif method == "parallel": pmap(...)`, beside other methods."""
    branch = module.parent(module.statement(node))
    if not isinstance(branch, ast.If) or module.statement(node) not in branch.body:
        return None
    match branch.test:
        case ast.Compare(left=subject, ops=[ast.Eq()], comparators=[ast.Constant(str(choice))]):
            pass
        case _:
            return None
    while isinstance(outer := module.parent(branch), ast.If) and outer.orelse == [branch]:
        branch = outer
    # A branch that calls the option itself takes any mapping function from the user.
    callees = [found.func for found in walk_all([branch]) if isinstance(found, ast.Call)]
    has_other_maps = any(
        qualified_name(module, callee) in _OTHER_MAPS or ast.dump(callee) == ast.dump(subject)
        for callee in callees
    )
    return choice if has_other_maps else None


def _is_barrier(site: PmapSite, function: ast.FunctionDef) -> bool:
    """A bare sum over all devices, in a function that counts processes and returns nothing."""
    module, target = site.module, site.uses[0].target
    if not isinstance(target, ast.Lambda) or not isinstance(target.body, ast.Call):
        return False
    nodes = list(walk_tree(function))
    called = {qualified_name(module, node.func) for node in nodes if isinstance(node, ast.Call)}
    return (
        qualified_name(module, target.body.func) == "jax.lax.psum"
        and bool(called & {"jax.process_count", "jax.host_count"})
        and not any(isinstance(node, ast.Return) and node.value for node in nodes)
        and not function.args.args
    )
