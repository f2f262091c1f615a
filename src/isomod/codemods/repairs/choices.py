"""Turns Python's decisions into `jnp.where` and `lax.cond`, from the innermost outwards."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from isomod.analysis.model.syntax import FunctionNode
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.origins.terms import Term, is_inexact
from isomod.analysis.values import value_of
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs import arms
from isomod.codemods.repairs.conditions import (
    condition,
    is_boolean,
    parts_to_watch,
    require_always_traced,
)
from isomod.codemods.repairs.expressions import argument, operation
from isomod.matchers.repairs.decisions import always_returns
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined


@dataclass(frozen=True)
class ArmValue:
    """The value on one side of a choice.

    It `is_harmless` if `where` may compute it in vain, and `is_plain` if it is a name or a literal.
    """

    code: str
    is_harmless: bool
    is_array: bool
    is_inexact: bool = False
    is_plain: bool = False


class Choices:
    """Writes the decisions that come to one value on each side, and notes their tests."""

    def __init__(self, editor: Editor, decisions: Collection[ast.AST]) -> None:
        self.editor, self.module = editor, editor.module
        self.decisions = decisions
        self.watched: dict[ast.expr, None] = {}
        self.assumptions: dict[str, None] = {}
        self._recomputed: dict[ast.Name, ast.expr] = {}

    def check(self, test: ast.expr, one: Sequence[ast.AST], other: Sequence[ast.AST]) -> None:
        """Checks a decision between two pieces of code, before either is written."""
        module = self.module
        require_always_traced(module, test)
        self.assumptions |= dict.fromkeys(arms.assumptions_about(module, [*one, *other]))
        self._recomputed |= arms.guarded_temporaries(module, test, one, other)
        self._recomputed |= arms.guarded_temporaries(module, test, other, one)
        self.watched |= dict.fromkeys(parts_to_watch(test))

    def predicate(self, test: ast.expr) -> tuple[str, bool]:
        """Its text, and whether the sides change places to save a negation."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return condition(self.editor, test.operand), True
        return condition(self.editor, test), False

    def replacements(self, node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
        """The outermost expressions in a node that change, each with its new code."""
        if isinstance(node, ast.Name) and node in self._recomputed:
            yield node, self.editor.original(self._recomputed[node])
        elif isinstance(node, ast.expr) and node in self.decisions:
            yield node, self.value(node).code
        elif not isinstance(node, FunctionNode):
            for child in ast.iter_child_nodes(node):
                yield from self.replacements(child)

    def text(self, node: ast.expr) -> str:
        scratch = self.editor.blank_copy()
        self.apply(scratch, node)
        return scratch.code(node)

    def apply(self, editor: Editor, node: ast.AST) -> None:
        for part, code in self.replacements(node):
            # `where` and `cond` are calls. A condition made of `&` still needs its brackets.
            is_call = isinstance(parse_expression(code), ast.Call)
            (editor.replace_operand if is_call and part is not node else editor.replace)(part, code)

    def value(self, node: ast.expr | None) -> ArmValue:
        arms.require_data(node)
        assert node is not None
        module = self.module
        if isinstance(node, ast.IfExp) and node in self.decisions:
            self.check(node.test, [node.body], [node.orelse])
            return self._choice(node.test, self.value(node.body), self.value(node.orelse))
        if node in self.decisions:
            return self._logic(node)
        is_changed = any(self.replacements(node))
        is_number = kind_of(module, node).kind in (Kind.INT, Kind.FLOAT)
        return ArmValue(
            argument(self.editor, node, self.text(node)),
            is_harmless=not is_changed and arms.is_harmless(module, node),
            is_array=is_number or value_of(module, node).is_array,
            is_inexact=is_inexact(Term(module, node)),
            is_plain=isinstance(node, ast.Name | ast.Constant),
        )

    def block_value(self, block: Sequence[ast.stmt], variable: str | None) -> ArmValue | None:
        """What a block returns, or assigns to `variable`, if that is all that it does."""
        match block:
            case [] if variable:
                return ArmValue(variable, is_harmless=True, is_array=False, is_plain=True)
            case [ast.Return(value=value)] if variable is None:
                return self.value(value)
            case [ast.Assign([ast.Name(id=name)], value)] if name == variable:
                return self.value(value)
            case [ast.AugAssign(ast.Name(id=name), operator, value) as step] if name == variable:
                side, is_total = (
                    self.value(value),
                    isinstance(operator, ast.Add | ast.Sub | ast.Mult),
                )
                code = operation(self.editor, name, operator, value, side.code)
                is_array = side.is_array or value_of(self.module, step).is_array
                return ArmValue(code, side.is_harmless and is_total, is_array, side.is_inexact)
            case [ast.If() as node, *rest] if node in self.decisions and not (rest and variable):
                blocks = arms_of(node, rest)
                self.check(node.test, *blocks)
                one, other = (self.block_value(arm, variable) for arm in blocks)
                return one and other and self._choice(node.test, one, other)
        return None

    def _choice(self, test: ast.expr, one: ArmValue, other: ArmValue) -> ArmValue:
        predicate, is_swapped = self.predicate(test)
        sides = (other, one) if is_swapped else (one, other)
        # A value that is tested for being a number spoils the gradient of any arithmetic on it.
        is_suspect = re.search(r"\bis(nan|inf|finite)\b", predicate)
        is_harmless = all(side.is_harmless and (side.is_plain or not is_suspect) for side in sides)
        is_array, is_float = one.is_array or other.is_array, one.is_inexact or other.is_inexact
        if is_harmless and is_array:
            where = self.editor.spell("jax.numpy.where", test)
            code = f"{where}({predicate}, {sides[0].code}, {sides[1].code})"
            return ArmValue(code, True, True, is_float)
        # `cond` does not promote, and `0` often stands for a float.
        codes = [
            f"{side.code}.0" if is_float and re.fullmatch(r"-?\d+", side.code) else side.code
            for side in sides
        ]
        cond = self.editor.spell("jax.lax.cond", test)
        code = f"{cond}({predicate}, lambda: {codes[0]}, lambda: {codes[1]})"
        return ArmValue(code, False, is_array, is_float)

    def _logic(self, node: ast.expr) -> ArmValue:
        """`and`, `or`, `not` or a chain of comparisons, whose result is used as a value."""
        if is_boolean(self.module, node):
            self.check(node, [], [])
            return ArmValue(condition(self.editor, node), is_harmless=True, is_array=True)
        match node:
            case ast.BoolOp(ast.Or(), [ast.Name() as first, second]):
                self.check(first, [], [second])
                return self._choice(first, self.value(first), self.value(second))
        raise Declined("its operands are values, and not conditions")


def arms_of(node: ast.If, rest: Sequence[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """After an early return, the rest of the block belongs to the other side."""
    body, orelse = (
        [*block, *(() if always_returns(block) else rest)] for block in (node.body, node.orelse)
    )
    return body, orelse
