"""One mutant and one harmless refactoring for each top-level function of a project."""

import ast
import copy
from ast import Add, Attribute, BinOp, Call, Compare, Constant, Div, Mult, Pow, Sub, UnaryOp, USub

OTHER_OPERATOR = {Add: Sub, Sub: Add, Mult: Div, Div: Mult}
OTHER_COMPARISON = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt}
# The oracle defines it, to learn whether the edited expression ran.
MARKER = "edit_ran_"


def mutations(node):
    match node:
        case Constant(value=float(value)):
            yield Constant(value * 1.01 or 0.01)
        case BinOp(left, op, right):
            if type(op) in OTHER_OPERATOR:
                yield BinOp(left, OTHER_OPERATOR[type(op)](), right)
            if type(getattr(right, "value", None)) is int:
                yield BinOp(left, op, Constant(right.value + 1))
            if type(getattr(left, "value", None)) is int:
                yield BinOp(Constant(left.value + 1), op, right)
        case UnaryOp(USub(), operand) if not isinstance(operand, Constant):
            yield operand
        case Compare(left, [op], right) if type(op) in OTHER_COMPARISON:
            yield Compare(left, [OTHER_COMPARISON[type(op)]()], right)
        case Call(Attribute(value, "astype")):
            # Several times, since they are rare beside the operators.
            yield from [value] * 5
        case Call(callee, [value]) if ast.unparse(callee).endswith("stop_gradient"):
            yield from [value] * 5


def refactorings(node):
    """Each is the same in exact arithmetic, and most round differently."""
    match node:
        case BinOp(left, Div(), right):
            yield BinOp(left, Mult(), BinOp(Constant(1), Div(), right))
        case BinOp(base, Pow(), Constant(2)):
            yield BinOp(base, Mult(), base)
        case BinOp(BinOp(a, Mult(), b), Mult(), c):
            yield BinOp(a, Mult(), BinOp(b, Mult(), c))
        case BinOp(BinOp(a, Add() | Sub() as first, b), Add() | Sub() as second, c):
            yield BinOp(BinOp(a, second, c), first, b)
        case BinOp(a, Mult(), BinOp(b, Add() | Sub() as op, c)):
            yield BinOp(BinOp(a, Mult(), b), op, BinOp(a, Mult(), c))
        case BinOp(left, Mult(), right):
            yield BinOp(right, Mult(), left)


def edits_in(folder, chance):
    for path in sorted(folder.rglob("*.py")):
        relative = path.relative_to(folder)
        if "test" in str(relative) or not (folder / relative.parts[0] / "__init__.py").exists():
            continue
        text = path.read_text()
        for function in (n for n in ast.parse(text).body if isinstance(n, ast.FunctionDef)):
            for kind, changes in (("mutant", mutations), ("harmless", refactorings)):
                nodes = (node for statement in function.body for node in ast.walk(statement))
                choices = [(node, new) for node in nodes for new in changes(node)]
                if choices:
                    edit = described(text, function, *chance.choice(choices))
                    yield {"kind": kind, "path": str(relative), **edit}


def described(text, function, node, new):
    def edited(replacement):
        twin = copy.deepcopy(function)
        old = dict(zip(ast.walk(function), ast.walk(twin), strict=True))[node]

        class Replace(ast.NodeTransformer):
            def visit(self, found):
                return replacement if found is old else self.generic_visit(found)

        return Replace().visit(twin)

    plain = edited(new)
    plain.decorator_list = []
    return {
        "name": function.name,
        "what": f"{function.name}: `{ast.unparse(node)}` to `{ast.unparse(new)}`",
        "old": ast.get_source_segment(text, function),
        "new": ast.unparse(plain),
        "marked": ast.unparse(edited(Call(ast.Name(MARKER), [new], []))),
    }
