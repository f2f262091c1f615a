"""Gives each consumer of a key a subkey of its own, in straight code and Python loops."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Comprehension, Loop, brief, last_name
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.names import Names
from isomod.codemods.keys.shared import spell_random
from isomod.matchers.keys.calls import random_function
from isomod.matchers.keys.dropped import Spare, spare_outputs
from isomod.matchers.keys.uses import Clash, Use
from isomod.matchers.keys.values import Fresh, Input, Literal, Part, is_known_key
from isomod.rewrite import Declined, SpareKey


def key_expression(use: Use) -> ast.expr:
    if use.argument is None:
        raise Declined(f"{brief(use.call.func)} gets its key in a batch, an object or a closure")
    return use.argument


class Splitter:
    """Repairs one group of clashes at a time. The uses of a group share a key."""

    def __init__(self, editor: Editor, names: Names) -> None:
        self.spares: list[SpareKey] = []
        self._editor = editor
        self._module = editor.module
        self._names = names

    def repair(self, clashes: list[Clash]) -> None:
        uses = {key_expression(u): u for clash in clashes for u in (clash.first, clash.second)}
        if len(clashes) == 1 and self._take_spare(clashes[0]):
            return
        earlier = list({clash.first.argument: clash.first for clash in clashes}.values())
        repeated = [c.first for c in clashes if c.first.argument is c.second.argument]
        spellings = {ast.dump(node) for node in uses}
        if len(uses) == 1 and not clashes[0].repeat and self._must_fold(repeated[0]):
            self._fold(repeated[0], self._editor.original(key_expression(repeated[0])))
        elif len(spellings) == 1 and all(self._is_local(node) for node in uses):
            self._split_before_each(earlier, {use.argument for use in repeated})
        elif not repeated and not any(clash.repeat for clash in clashes):
            self._split_once(list(uses.values()))
        else:
            raise Declined(f"{brief(next(iter(uses)))} is not a variable that the loop can advance")

    def _is_local(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._module.owner(node) is self._module.frame(node)

    def _must_fold(self, use: Use) -> bool:
        loops = self._module.loops(use.call)
        return not self._is_local(key_expression(use)) or isinstance(loops[0], Comprehension)

    def _take_spare(self, clash: Clash) -> bool:
        """Uses a subkey that was made and then forgotten, which is most likely what was meant."""
        module, first, second = self._module, clash.first, clash.second
        key = key_expression(first)
        if first.is_split and first.call is second.call and self._is_local(key):
            for spare in spare_outputs(module, first.call)[:1]:
                self._editor.replace(spare.target, self._editor.original(key))
                self.spares.append(
                    SpareKey(module.span(first.call), spare.position, module.span(key))
                )
                return True
        if first.call is second.call or clash.repeat:
            return False
        match first.key:
            case Part(base=Fresh(node=ast.Call() as split), step=Literal(value=int(position))):
                if random_function(module, split.func) == "split" and position >= 0:
                    for spare in self._forgotten(split, first, second):
                        taker = first if spare.position < position else second
                        self._editor.replace(key_expression(taker), spare.target.id)
                        self.spares.append(SpareKey(module.span(split), spare.position, position))
                        return True
        for spare in self._forgotten(first.call, second) if first.is_split else ():
            self._editor.replace(key_expression(second), spare.target.id)
            self.spares.append(SpareKey(module.span(first.call), spare.position, module.span(key)))
            return True
        return False

    def _forgotten(self, split: ast.Call, *uses: Use) -> list[Spare]:
        """The subkeys of a split that nothing reads, and that the uses could take."""
        module = self._module
        if split not in module.scopes.parents or not all(
            _comes_first(module, split, use.call) and module.loops(use.call) == module.loops(split)
            for use in uses
        ):
            return []
        return [
            spare
            for spare in spare_outputs(module, split)
            if module.bindings(spare.target) == [spare.target]
            and not spare.target.id.startswith("_")
            and not module.reads(module.frame(split), spare.target.id)
            and all(taken.split != module.span(split) for taken in self.spares)
        ]

    def _split_before_each(self, uses: list[Use], repeated: set[ast.expr | None]) -> None:
        """`key, subkey = split(key)` above each use that another follows."""
        by_statement: dict[ast.stmt, list[Use]] = {}
        for use in uses:
            by_statement.setdefault(self._statement_for(use), []).append(use)
        for statement, group in by_statement.items():
            key = self._editor.original(key_expression(group[0]))
            subkeys = [self._name_for(use, len(group)) for use in group]
            self._insert_split(statement, group[0], [key, *subkeys])
            for use, subkey in zip(group, subkeys, strict=True):
                loops = self._module.loops(use.call)
                if use.argument in repeated and loops and isinstance(loops[0], Comprehension):
                    self._fold(use, subkey, is_only_loop=False)
                else:
                    self._editor.replace(key_expression(use), subkey)

    def _split_once(self, uses: list[Use]) -> None:
        """One split for all the uses of a key that cannot be rebound."""
        module, statement = self._module, self._statement_for(uses[0])
        if not all(_comes_first(module, uses[0].call, use.call) for use in uses):
            raise Declined("its first use is in a branch, and the key cannot be rebound")
        subkeys = [self._name_for(use, len(uses)) for use in uses]
        self._insert_split(statement, uses[0], subkeys)
        for use, subkey in zip(uses, subkeys, strict=True):
            self._editor.replace(key_expression(use), subkey)

    def _insert_split(self, statement: ast.stmt, use: Use, targets: list[str]) -> None:
        split = spell_random(self._editor, "split", use.call)
        key = self._editor.original(key_expression(use))
        count = f", {len(targets)}" if len(targets) > 2 else ""
        self._editor.insert_above(statement, f"{', '.join(targets)} = {split}({key}{count})\n")

    def _statement_for(self, use: Use) -> ast.stmt:
        """The statement above which a split runs exactly when the use may."""
        module, statement = self._module, self._module.statement(use.call)
        require_real_key(use)
        if isinstance(statement, ast.While):
            raise Declined("the key is consumed in the test of a `while`")
        for node in module.ancestors(use.call):
            if node is statement:
                break
            if isinstance(node, ast.Lambda):
                raise Declined("a lambda has no room for a split")
            if isinstance(node, ast.IfExp | ast.BoolOp) and not is_known_key(use.key):
                raise Declined(f"{brief(key_expression(use))} may be None where it is not used")
        for name in ast.walk(key_expression(use)):
            if isinstance(name, ast.Name) and (owner := module.owner(name)):
                if isinstance(owner.node, Comprehension):
                    raise Declined("a comprehension has no room for a split")
        return statement

    def _name_for(self, use: Use, sharing: int) -> str:
        statement = self._module.statement(use.call)
        if isinstance(statement, ast.Assign) and not use.is_split:
            name = last_name(statement.targets[0])
            uses_here = sum(
                getattr(node, "id", None) == getattr(use.argument, "id", "")
                for node in ast.walk(statement.value)
            )
            if name and min(sharing, uses_here) <= 1:
                return self._names.new(f"{name.strip('_').lower()}_key", "subkey")
        return self._names.new("subkey")

    def _fold(self, use: Use, key: str, *, is_only_loop: bool = True) -> None:
        require_real_key(use)
        loops = self._module.loops(use.call)
        if not is_only_loop:
            loops = [loop for loop in loops if isinstance(loop, Comprehension)]
        fold_in = spell_random(self._editor, "fold_in", use.call)
        for loop in reversed(loops):
            for clause in _clauses(loop):
                key = f"{fold_in}({key}, {self._index_of(clause)})"
        self._editor.replace(key_expression(use), key)

    def _index_of(self, clause: ast.For | ast.comprehension) -> str:
        """A count from zero. `fold_in` refuses negative numbers."""
        module, editor, items, target = self._module, self._editor, clause.iter, clause.target
        called = qualified_name(module, items.func) if isinstance(items, ast.Call) else None
        is_plain = isinstance(items, ast.Call) and len(items.args) == 1 and not items.keywords
        counter = None
        if is_plain and called == "builtins.range":
            counter = target
        elif is_plain and called == "builtins.enumerate" and isinstance(target, ast.Tuple):
            counter = target.elts[0]
        if isinstance(counter, ast.Name):
            owner = module.owner(counter)
            if counter.id == "_" and owner and not module.reads(owner, "_"):
                editor.replace(counter, name := self._names.new("i", "index"))
                return name
            inside = (b for b in module.bindings(counter) if module.contains(clause, b))
            if len(list(inside)) == 1:
                return counter.id
        name, old = self._names.new("i", "index"), editor.original(target)
        is_bare = isinstance(target, ast.Tuple) and not old.startswith("(")
        editor.replace(target, f"{name}, ({old})" if is_bare else f"{name}, {old}")
        is_bare = isinstance(items, ast.Tuple) and not editor.original(items).startswith("(")
        span = module.span(items)
        editor.splice(span.start, span.start, "enumerate((" if is_bare else "enumerate(")
        editor.splice(span.end, span.end, "))" if is_bare else ")")
        return name


def require_real_key(use: Use) -> None:
    """A helper that draws only on some paths may be given None on the others."""
    inner = use.inner
    while inner is not None and not is_known_key(use.key):
        if isinstance(given := inner.key, Input) and given.scope is not None:
            for read in inner.module.reads(given.scope, given.name):
                if isinstance(inner.module.parent(read), ast.Compare):
                    raise Declined(f"the key of {brief(use.call.func)} may be None")
        for test, _ in inner.guards:
            branch = inner.module.parent(test)
            if not (isinstance(branch, ast.If) and isinstance(branch.body[-1], ast.Raise)):
                raise Declined(
                    f"{brief(use.call.func)} draws only depending on {brief(test)}, "
                    "so its key may be None"
                )
        inner = inner.inner


def _clauses(loop: Loop) -> list[ast.For | ast.comprehension]:
    if isinstance(loop, Comprehension):
        return list(loop.generators)
    if not isinstance(loop, ast.For):
        raise Declined("the loop has no counter, and its key cannot be rebound")
    return [loop]


def _comes_first(module: Module, node: ast.AST, later: ast.AST) -> bool:
    statement = module.statement(node)
    block = module.block(statement)
    return any(module.contains(other, later) for other in block[block.index(statement) :])
