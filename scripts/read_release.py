"""The public names, keywords and options of an unpacked release, as its source shows them."""

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

# A module, a dotted name that a name stands for, or the keywords of a function.
Meaning = str | frozenset[str] | None

_PRIVATE = re.compile(r"\._|(^|[._])(tests?|examples)($|[._])(?!util)|^jax\.config\.")
# Too young to have legacy users, or no library code.
_LEFT_OUT = re.compile(
    r"jax\.(tools|experimental\.(pallas|mosaic|jax2tf|roofline|key_reuse|array_serialization))"
    r"|flax\.(experimental|nnx\.(?!\w+$))"
)
_OPTION = re.compile(r"""(?:_state|_flag|DEFINE_\w+)\(\s*(?:name=)?['"](jax_\w+)['"]""")
_ANY = "*"


class Release:
    def __init__(self, folder: Path, package: str) -> None:
        self.version = folder.name.rpartition("-")[2]
        self._folder = folder
        self.modules = {
            ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
            for path in (folder / package).rglob("*.py")
        }
        self._members: dict[str, dict[str, Meaning]] = {}
        self._deprecated: set[str] = set()

    @cached_property
    def names(self) -> set[str]:
        public = [name for name in self.modules if _is_public(name)]
        members = (f"{module}.{name}" for module in public for name in self._of(module))
        return {*public, *filter(self._is_own, filter(_is_public, members))}

    @cached_property
    def exports(self) -> set[str]:
        """Modules, and the names that a module is meant to offer and does not warn about."""
        offered = set(filter(_is_public, self.modules))
        for module in list(offered):
            text = self.modules[module].read_text(encoding="utf-8")
            if self.modules[module].name == "__init__.py" or not re.search(r"(?m)^def ", text):
                offered |= {f"{module}.{name}" for name in self._of(module)}
        return offered & self.names - self._deprecated

    @cached_property
    def options(self) -> set[str]:
        texts = (path.read_text(encoding="utf-8") for path in self.modules.values())
        return {name for text in texts for name in _OPTION.findall(text)}

    def floor(self, library: str) -> str | None:
        (record,) = self._folder.glob("*.dist-info/METADATA")
        asked = "Requires-Python:" if library == "python" else rf"Requires-Dist: {library}\b"
        found = re.search(rf"(?m)^{asked}[^;\n]*?>=\s*([\d.]+)", record.read_text(encoding="utf-8"))
        return found and found[1]

    def lacks(self, name: str) -> bool:
        """False where a module makes up names as it runs."""
        holder, _, member = name.rpartition(".")
        if any(f"{module}.".startswith(f"{name}.") for module in self._packages):
            return False
        if holder not in self._packages:
            return self.lacks(holder) or (
                (origin := self.origin(holder)) in self.modules and self.lacks(f"{origin}.{member}")
            )
        return self._of(holder).keys().isdisjoint({member, _ANY})

    def origin(self, name: str) -> str:
        """The name under which something is defined."""
        for _ in range(20):
            holder, _, member = name.rpartition(".")
            holder = holder if not holder or holder in self.modules else self.origin(holder)
            meaning = self._of(holder).get(member)
            if not isinstance(meaning, str) or meaning == name:
                return f"{holder}.{member}".lstrip(".")
            name = meaning
        return name

    def names_of(self, origin: str) -> list[str]:
        return self._by_origin[origin]

    def keywords(self, name: str) -> frozenset[str] | None:
        holder, _, member = self.origin(name).rpartition(".")
        meaning = self._of(holder).get(member)
        return meaning - {_ANY} if isinstance(meaning, frozenset) else None

    def refuses(self, name: str, keyword: str) -> bool:
        holder, _, member = self.origin(name).rpartition(".")
        meaning = self._of(holder).get(member)
        return isinstance(meaning, frozenset) and meaning.isdisjoint({keyword, _ANY})

    @cached_property
    def _packages(self) -> set[str]:
        return {*self.modules, *(name.rpartition(".")[0] for name in self.modules)} - {""}

    @cached_property
    def _by_origin(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.names:
            found[self.origin(name)].append(name)
        return found

    def _is_own(self, name: str) -> bool:
        """Leaves out what a module imported for its own use, unless it is a package's front."""
        holder = name.rpartition(".")[0]
        origin = self.origin(name)
        if origin.partition(".")[0] in sys.stdlib_module_names:
            return origin == "functools.partial" and holder.count(".") < 2
        if self.modules[holder].name == "__init__.py" or origin.startswith(holder + "."):
            return "." in origin
        return origin not in self.modules and bool(re.search(r"\._src\.|^jaxlib\.", origin))

    def _of(self, module: str) -> dict[str, Meaning]:
        if module not in self._members:
            members = self._members[module] = {}
            if module in self.modules:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(self.modules[module].read_bytes())
                for statement in _executed(tree.body):
                    self._read(module, statement, members)
        return self._members[module]

    def _read(self, module: str, statement: ast.stmt, members: dict[str, Meaning]) -> None:
        def meaning(node: ast.expr | None) -> Meaning:
            first, dot, rest = (ast.unparse(node) if _is_dotted(node) else "").partition(".")
            known = members.get(first)
            base = known if isinstance(known, str) else f"{module}.{first}"
            return base + dot + rest if first in members else None

        match statement:
            case ast.Import(names=aliases):
                for alias in aliases:
                    first = alias.name.partition(".")[0]
                    members[alias.asname or first] = alias.name if alias.asname else first
            case ast.ImportFrom(module=source, names=aliases, level=level):
                parts = module.split(".") + [""] * (self.modules[module].name == "__init__.py")
                source = ".".join(filter(None, [*(parts[:-level] if level else ()), source]))
                for alias in aliases:
                    members[alias.asname or alias.name] = f"{source}.{alias.name}"
            case ast.FunctionDef(name="__getattr__"):
                members[_ANY] = None
            case ast.FunctionDef(name=name, args=taken, decorator_list=decorators):
                names = {found.arg for found in (*taken.args, *taken.kwonlyargs)}
                is_open = taken.kwarg or any("deprecat" in ast.unparse(d) for d in decorators)
                members[name] = frozenset(names | ({_ANY} if is_open else set()))
            case ast.ClassDef(name=name):
                members[name] = None
            case (
                ast.Assign(targets=[ast.Name(id="_deprecations")], value=ast.Dict() as table)
                | ast.AnnAssign(target=ast.Name(id="_deprecations"), value=ast.Dict() as table)
            ):
                # JAX warns about an entry that has a value, and refuses one that has None.
                for key, entry in zip(table.keys, table.values, strict=True):
                    if not isinstance(key, ast.Constant) or not isinstance(entry, ast.Tuple):
                        members[_ANY] = None
                    elif ast.unparse(entry.elts[1]) != "None":
                        members[key.value] = meaning(entry.elts[1])
                        self._deprecated.add(f"{module}.{key.value}")
            case ast.Assign(targets=targets, value=value):
                for node in (node for target in targets for node in ast.walk(target)):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        members[node.id] = meaning(value) if node in targets else None
            case ast.AnnAssign(target=ast.Name(id=name), value=value) if value:
                members[name] = meaning(value)
            case ast.Delete(targets=targets):
                for target in targets:
                    members.pop(ast.unparse(target), None)
            case ast.For() | ast.Expr() if "globals()" in ast.unparse(statement):
                members[_ANY] = None


def _is_public(name: str) -> bool:
    return not (_PRIVATE.search(name) or _LEFT_OUT.match(name) or name.endswith(_ANY))


def _is_dotted(node: ast.AST | None) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def _executed(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        if isinstance(statement, ast.If):
            is_for_types = ast.unparse(statement.test).endswith("TYPE_CHECKING")
            is_for_types &= not isinstance(statement.test, ast.UnaryOp)
            yield from _executed([*([] if is_for_types else statement.body), *statement.orelse])
        elif isinstance(statement, ast.Try | ast.With):
            yield from _executed([*statement.body, *getattr(statement, "orelse", ())])
        else:
            yield statement
