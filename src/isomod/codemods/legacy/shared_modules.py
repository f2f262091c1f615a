"""Points a use at the module that succeeds its library's, and writes that into the project."""

import ast

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.codemods.editing import style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.homes import Home, shared_home
from isomod.codemods.legacy.successors import definitions, module_text
from isomod.matchers.legacy.sites import legacy_sites
from isomod.matchers.legacy.table import Change
from isomod.matchers.legacy.uses import Use
from isomod.rewrite import Declined, Edit, Span

# What the old classes had, and their successors lack.
_LEFT_OUT = {
    "flax_optim": r"\bfocus=|\.(optimize|compute_gradient)\(\s*loss|optim\w*\.(un)?replicate\(",
    "jax_test_case": r"\._CompileAndCheck\(|\._CheckAgainstNumpy\(",
}


def successor_name(editor: Editor, use: Use) -> str:
    """Every site makes the same edit to the new file, so it is written once."""
    module, codebase = editor.module, editor.module.codebase
    stem, _, name = use.api.use[0].partition(".")
    users = _users(codebase, stem)
    home = shared_home(module, f"{stem}.py", list(users), may_stand_alone=True)
    if home is None:
        raise Declined(f"there is no folder from which this file is sure to import `{stem}.py`")
    if lacking := codebase.files_matching(_LEFT_OUT[stem]):
        raise Declined(f"{lacking[0].name} uses a method or an option that `{stem}` would lack")
    if stem in module.source.words and not _is_imported(module, stem):
        raise Declined(f"`{stem}` means something else here")
    if codebase.exists(home.path):
        holder = codebase.readable(home.path)
        if holder is None or name not in holder.scopes.top.bindings:
            raise Declined(f"`{home.path.name}` is there already, and has no `{name}`")
    else:
        _create(editor, home, {found for names in users.values() for found in names})
    if not _is_imported(module, stem):
        package = home.dotted.removesuffix(stem)
        origin = package.rstrip(".") or package
        editor.add_import(f"from {origin} " * bool(origin) + f"import {stem}", _first(module, stem))
    return f"{stem}.{name}"


def _create(editor: Editor, home: Home, names: set[str]) -> None:
    template = home.path.stem
    code = module_text(template, sorted(names & definitions(template).keys()))
    text = style.indented_like(home.neighbour, code).replace("\n", home.neighbour.source.newline)
    editor.add_file(Edit(Span(home.path, 0, 0), text, support=True))


@remembered
def _users(codebase: Codebase, stem: str) -> dict[Module, set[str]]:
    modules = codebase.modules_matching(r"\boptim\b" if stem == "flax_optim" else "test_util")
    found = {
        module: {use.api.use[0].partition(".")[2] for use in _uses(module, stem)}
        for module in modules
    }
    return {module: names for module, names in found.items() if names}


def _uses(module: Module, stem: str) -> list[Use]:
    uses = (use for site in legacy_sites(module) for use in site.uses)
    return [u for u in uses if u.api.change is Change.SUCCESSOR and u.api.use[0].startswith(stem)]


def _first(module: Module, stem: str) -> ast.AST:
    return min((use.node for use in _uses(module, stem)), key=lambda node: node.lineno)


def _is_imported(module: Module, stem: str) -> bool:
    bindings = module.scopes.top.bindings.get(stem, [])
    return bool(bindings) and all(isinstance(b, ast.alias) and b.name == stem for b in bindings)
