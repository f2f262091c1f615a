"""Rewrites one import statement: each outdated name is imported from its new home, or dropped."""

import ast
import builtins
import re

from isomod.analysis.model.names import imported_name
from isomod.analysis.model.scopes import Scope, bound_name
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import adjacent_imports
from isomod.codemods.editing.unused_imports import line_removal, without_names
from isomod.matchers.legacy.references import Import, full_name, is_needed_by_name
from isomod.matchers.legacy.sites import Imported, outdated_import
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Change
from isomod.rewrite import Declined, Span

# After these, the uses read as they did. After the others, they must be edited too.
_SAME_USES = (Change.RENAME, Change.TYPE, Change.ARRAY_TYPE, Change.BACKEND, Change.SUBMODULE)
_NEW_CALLS = (Change.SHARD_MAP, Change.PJIT)


class ImportPlan:
    def __init__(self, editor: Editor, statement: ast.stmt) -> None:
        assert isinstance(statement, Import)
        self._editor = editor
        self._module = editor.module
        self._statement = statement
        self._leaving: list[ast.alias] = []
        # For each name that moves, the module that it will come from and its `name as other`.
        self._arriving: dict[ast.alias, tuple[str, str]] = {}

    def can_redirect(self, found: Imported) -> bool:
        """Whether the statement can go on binding a name for this entry."""
        is_dotted = imported_name(self._module, found.alias) != full_name(self._module, found.alias)
        return (
            not is_dotted
            and all("." in name and not name.startswith("builtins.") for name in found.api.use)
            and found.api.change in (*_SAME_USES, *_NEW_CALLS)
            and bool(found.api.replacements(target_of(self._module.codebase)))
        )

    def redirect(self, found: Imported) -> None:
        alias, old = found.alias, bound_name(found.alias) or ""
        if found.api.change in _NEW_CALLS:
            self._require_all_uses_in_sight(found)
        successors = self._successors(alias)
        # `tree_map` reads better than `map` as a bare name.
        package, _, name = successors[-1].rpartition(".")
        local = old
        if not alias.asname and name != old and self._can_rename(found, name, successors):
            local = name
            for use in found.uses:
                self._editor.replace(use.node, name)
        self._leaving.append(alias)
        arrival = (package, name if name == local else f"{name} as {local}")
        if not self._is_provided(local, successors) and arrival not in self._arriving.values():
            self._arriving[alias] = arrival

    def drop(self, found: Imported) -> None:
        module, alias = self._module, found.alias
        self._leaving.append(alias)
        if imported_name(module, alias) == full_name(module, alias):
            self._require_all_uses_in_sight(found)
        elif not self._is_provided(package := alias.name.partition(".")[0], [package]):
            beside = self._statement if package == "jax" else None
            self._editor.add_import(f"import {package}", self._statement, beside=beside)

    def apply(self) -> None:
        statement, arriving = self._statement, self._arriving
        if isinstance(statement, ast.ImportFrom):
            for alias, (package, text) in list(arriving.items()):
                if package != statement.module and self._join_neighbour(package, text):
                    del arriving[alias]
        is_emptied = len(self._leaving) == len(statement.names)
        # The statement keeps its place and layout for the names of one module.
        home = getattr(statement, "module", None)
        if is_emptied and arriving:
            home = next(iter(arriving.values()))[0]
        staying = {alias: text for alias, (package, text) in arriving.items() if package == home}
        if is_emptied and not staying:
            self._remove()
        else:
            span = self._module.span(statement)
            self._editor.splice(span.start, span.end, self._edited(home, staying), support=True)
        for package in dict.fromkeys(p for p, _ in arriving.values() if p != home):
            names = ", ".join(text for other, text in arriving.values() if other == package)
            code = f"from {package} import {names}\n"
            self._editor.insert_below(self._place(package), code, support=True)

    def _edited(self, home: str | None, staying: dict[ast.alias, str]) -> str:
        statement, scratch = self._statement, self._editor.blank_copy()
        if isinstance(statement, ast.Import) and staying:
            return f"from {home} import {', '.join(staying.values())}"
        for alias, text in staying.items():
            scratch.replace(alias, text)
        code = scratch.code(statement)
        if isinstance(statement, ast.ImportFrom) and statement.module and home:
            code = code.replace(statement.module, home, 1)
            # Names that were aligned with the first stay aligned.
            first = statement.names[0]
            if first.lineno == statement.lineno:
                moved = first.col_offset + len(home) - len(statement.module)
                code = re.sub(rf"\n {{{first.col_offset}}}(?=\S)", "\n" + " " * moved, code)
        gone = [n for n, a in enumerate(statement.names) if a in self._leaving and a not in staying]
        return without_names(code, gone) if gone else code

    def _remove(self) -> None:
        module, statement = self._module, self._statement
        span = module.span(statement)
        may_be_emptied = module.parent(statement) is not module.tree and all(
            isinstance(other, Import) and all(outdated_import(module, a) for a in other.names)
            for other in module.block(statement)
        )
        if may_be_emptied:
            self._editor.splice(span.start, span.end, "pass", support=True)
        elif lines := line_removal(module, statement):
            # An import that takes its place keeps the blank lines around it.
            if any(lines.start < edit.span.start < lines.end for edit in self._editor.edits):
                first, last = statement.lineno, layout.last_line(statement)
                lines = Span(module.path, *map(module.source.line_start, (first, last + 1)))
            self._editor.splice(lines.start, lines.end, "", support=True)
        else:
            # A comment after the statement stays behind.
            layout.require_own_lines(module, statement)
            comment = module.source.text.index("#", span.end)
            self._editor.splice(span.start, comment, "", support=True)

    def _successors(self, alias: ast.alias) -> list[str]:
        """What an import should load: itself, unless it is outdated."""
        module, dotted = self._module, full_name(self._module, alias)
        api = outdated_import(module, alias)
        if api is None:
            return [imported_name(module, alias)]
        member = dotted.removeprefix(api.name)
        return [found + member for found in api.replacements(target_of(module.codebase))]

    def _scope(self, name: str) -> Scope:
        scope = self._module.scope(self._statement)
        return scope.owner(name) or scope

    def _are_all_uses_in_sight(self, found: Imported) -> bool:
        module, name = self._module, bound_name(found.alias) or ""
        scope = self._scope(name)
        targets = {imported_name(module, b) for b in scope.bindings[name] if type(b) is ast.alias}
        return len(targets) == 1 and not is_needed_by_name(module, scope, name)

    def _require_all_uses_in_sight(self, found: Imported) -> None:
        if not self._are_all_uses_in_sight(found):
            raise Declined(
                f"each use of `{bound_name(found.alias)}` must change too, but the name is"
                " exported or also bound to something else"
            )

    def _can_rename(self, found: Imported, name: str, successors: list[str]) -> bool:
        """The new name must be free in the whole module, or mean the same thing."""
        module = self._module
        bindings = [b for s in module.scopes.opened_by.values() for b in s.bindings.get(name, [])]
        return (
            not hasattr(builtins, name)
            and all(
                isinstance(binding, ast.alias) and set(self._successors(binding)) & {*successors}
                for binding in bindings
            )
            and all(module.bindings(node) for node in module.nodes(ast.Name) if node.id == name)
            and self._are_all_uses_in_sight(found)
        )

    def _is_provided(self, name: str, successors: list[str]) -> bool:
        """Whether a neighbouring import binds the name to the replacement, and no other does."""
        module = self._module
        others = [
            alias
            for statement in adjacent_imports(module, self._statement)
            for alias in statement.names
            if bound_name(alias) == name and not outdated_import(module, alias)
        ]
        return bool(others) and all(imported_name(module, a) in successors for a in others)

    def _join_neighbour(self, package: str, text: str) -> bool:
        """Adds a name to a one-line import of the same module that no other fix will edit."""
        module = self._module
        neighbours = [
            other
            for other in adjacent_imports(module, self._statement)
            if isinstance(other, ast.ImportFrom) and (other.level, other.module) == (0, package)
        ]
        # Several imports from one module mean that the file keeps to one name a line.
        if len(neighbours) != 1:
            return False
        aliases = neighbours[0].names
        names = [alias.name for alias in aliases]
        is_one_line = neighbours[0].lineno == neighbours[0].end_lineno
        if not is_one_line or "*" in (text, *names):
            return False
        if any(outdated_import(module, alias) for alias in aliases):
            return False
        later = [alias for alias in aliases if alias.name > text]
        if later and names == sorted(names):
            offset, added = module.span(later[0]).start, f"{text}, "
        else:
            offset, added = module.span(aliases[-1]).end, f", {text}"
        self._editor.splice(offset, offset, added, support=True)
        return True

    def _place(self, package: str) -> ast.stmt:
        """The statement that a new import of a module follows, to keep JAX's imports in order."""
        run = adjacent_imports(self._module, self._statement)
        place = self._statement
        for other in run[run.index(place) + 1 :]:
            origin = other.module or "" if isinstance(other, ast.ImportFrom) else ""
            if origin.partition(".")[0] == "jax" and origin <= package:
                place = other
        return place
