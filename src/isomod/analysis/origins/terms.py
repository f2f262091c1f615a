"""Expressions read as formulas: through temporaries and small helpers, in any spelling."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import words
from isomod.analysis.model.callers import core_function, returned_by
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import has_star_arguments, walk_tree
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.steps import temporary_value

_LIBRARIES = ("jax.", "flax.linen.", "flax.nnx.")
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.USub: "negative",
}
_SYNONYMS = {
    "expit": "sigmoid",
    "logistic": "sigmoid",
    "true_divide": "divide",
    "div": "divide",
    "sub": "subtract",
    "mul": "multiply",
    "neg": "negative",
    "pow": "power",
    "absolute": "abs",
    "fabs": "abs",
    "amax": "max",
    "amin": "min",
    "select": "where",
}
_PROMOTES = words("add subtract multiply negative power matmul dot abs square sum maximum minimum")
_MAX_HOPS = 8
_MAX_PARTS = 200


@dataclass(frozen=True)
class Term:
    """`node` is as it was written. Everything else describes the expression behind it."""

    module: Module
    node: ast.expr

    @cached_property
    def source(self) -> "Term":
        term = self
        for _ in range(_MAX_HOPS):
            if (behind := term._behind()) is None:
                break
            term = behind
        return term

    @property
    def name(self) -> str:
        """The operation, as `jax.numpy` or `jax.nn` calls it. Empty for anything else."""
        return self._operation[0]

    @property
    def arguments(self) -> list["Term"]:
        """The positional ones. A method's first is its receiver."""
        return [Term(self.source.module, node) for node in self._operation[1]]

    @property
    def keywords(self) -> dict[str, ast.expr]:
        return {given.arg: given.value for given in getattr(self.source.node, "keywords", [])}

    @property
    def number(self) -> float | None:
        if self.name == "negative":
            positive = self.arguments[0].source.node
            return -value if (value := _number(positive)) is not None else None
        return _number(self.source.node)

    def inside(self, *names: str) -> "Term | None":
        """The first argument, if the operation is one of these."""
        return self.arguments[0] if self.name in names else None

    def pair(self, name: str) -> "tuple[Term, Term] | None":
        arguments = self.arguments
        return (arguments[0], arguments[1]) if self.name == name and len(arguments) == 2 else None

    def is_same(self, other: "Term") -> bool:
        return self.is_written_as(other) or self.source.is_written_as(other.source)

    def is_written_as(self, other: "Term") -> bool:
        """Whether both read alike, and their variables come from the same assignments."""
        return other._identity == self._identity

    def parts(self) -> Iterator["Term"]:
        """The term and all that it is computed from, by operations and indexing."""
        pending = [self]
        for term in pending:
            yield term
            node = term.source.node
            if len(pending) < _MAX_PARTS:
                pending += term.arguments
                if isinstance(node, ast.Subscript):
                    pending.append(Term(term.source.module, node.value))

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        names = [node for node in walk_tree(self.node) if isinstance(node, ast.Name)]
        return ast.dump(self.node), *(set(reaching_bindings(self.module, name)) for name in names)

    @cached_property
    def _operation(self) -> tuple[str, list[ast.expr]]:
        module, node = self.source.module, self.source.node
        if isinstance(node, ast.BinOp):
            return _OPERATORS.get(type(node.op), ""), [node.left, node.right]
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS.get(type(node.op), ""), [node.operand]
        if not isinstance(node, ast.Call) or has_star_arguments(node):
            return "", []
        if called := qualified_name(module, node.func):
            short = called.rpartition(".")[2]
            if called in ("jax.lax.max", "jax.lax.min"):
                return f"{short}imum", node.args
            if node.args and (called.startswith(_LIBRARIES) or called == "builtins.abs"):
                return _SYNONYMS.get(short, short), node.args
        elif isinstance(node.func, ast.Attribute) and about_member(node.func.attr).gives_arrays:
            return node.func.attr, [node.func.value, *node.args]
        return "", []

    def _behind(self) -> "Term | None":
        module, node = self.module, self.node
        if isinstance(node, ast.Name) and (value := temporary_value(module, node)):
            return Term(module, value)
        if isinstance(node, ast.Call) and (helper := core_function(module, node.func)):
            results = returned_by(helper)
            if len(results) == 1 and results[0] and not has_own_gradient(helper.node):
                return Term(helper.module, results[0])
        return None


def has_own_gradient(function: ast.AST) -> bool:
    decorators = getattr(function, "decorator_list", [])
    return any("custom_" in ast.unparse(decorator) for decorator in decorators)


def _number(node: ast.expr) -> float | None:
    value = node.value if isinstance(node, ast.Constant) else None
    return value if isinstance(value, int | float) else None


def is_inexact(term: Term, *, trusts_annotations: bool = True) -> bool:
    """Whether its dtype is floating whatever the inputs are, or it is declared to be."""
    for part in _of_its_dtype(term):
        module, node = part.source.module, part.source.node
        callee = getattr(node, "func", node)
        entry = about(qualified_name(module, callee) or f"jax.numpy.{part.name}")
        if part.name and entry.gives_floats and "dtype" not in part.keywords:
            return True
        is_gradient = getattr(transforms(module).get(callee), "kind", None) == "grad"
        if isinstance(part.number, float) or (is_gradient and callee is not node):
            return True
        is_plain = not part.keywords and len(part.arguments) == 1
        if part.name in ("zeros", "ones", "eye") and is_plain:
            return True
        bindings = reaching_bindings(module, node) if isinstance(node, ast.Name) else []
        annotations = [getattr(binding, "annotation", None) for binding in bindings]
        are_floats = all(a and "float" in ast.unparse(a).lower() for a in annotations)
        if trusts_annotations and annotations and are_floats:
            return True
    return False


def _of_its_dtype(term: Term) -> Iterator[Term]:
    """The term, and those of its parts that would make it floating."""
    pending = [term]
    for part in pending:
        yield part
        if part.name in _PROMOTES and len(pending) < _MAX_PARTS:
            pending += part.arguments
