"""The interpreter's control flow, seen through a domain whose values are sets of constants."""

import ast
import inspect
import itertools
from textwrap import dedent

import pytest

from isomod.analysis.interpret import Interpreter
from isomod.analysis.model.arguments import bind, bind_written


class Constants(Interpreter):
    """`see(x)` records what `x` may be, and the conditions under which that line runs."""

    def __init__(self, source):
        super().__init__()
        self.variables, self.returned, self.seen, self.reached = {}, set(), set(), []
        self.is_open = self.run(ast.parse(dedent(source)).body)

    def evaluate(self, node):
        match node:
            case ast.Name():
                return self.variables.get(node.id, {"?"})
            case ast.Call(args=[argument]):
                self.seen |= self.evaluate(argument)
                self.reached.append([_described(*condition) for condition in self.conditions])
                return {None}
            case ast.IfExp():
                return set().union(*self.conditional(node))
            case ast.ListComp():
                return self.comprehension(node)
        return {ast.literal_eval(node)}

    def store(self, target, value):
        self.variables[target.id] = value

    def unpack(self, value, targets):
        return [{whole[index] for whole in value} for index in range(len(targets))]

    def element(self, iterable):
        return {item for whole in iterable for item in whole}

    def update(self, node):
        self.store(node.target, {old + node.value.value for old in self.evaluate(node.target)})

    def leave(self, result):
        self.returned |= self.evaluate(result) if result else {None}

    def save(self):
        return self.variables

    def resume(self, states):
        names = {name for state in states for name in state}
        self.variables = {n: set().union(*(s.get(n, ()) for s in states)) for n in names}

    def decide(self, test):
        outcomes = self.evaluate(test)
        return None if "?" in outcomes or len(outcomes) > 1 else bool(*outcomes)


def _described(node, holds):
    if isinstance(node, ast.expr):
        return ("" if holds else "not ") + ast.unparse(node)
    return type(node).__name__


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = y = 1\nx: int = 2\nx += 1\nsee(x)\nsee(y)", {1, 3}),
        ("a, (b, x) = 1, (2, 3)\nsee(x)", {3}),
        ("x = 0\nif a: x = 1\nsee(x)", {0, 1}),
        ("x = 0\nif x: x = 1\nelse: x = 2\nsee(x)", {2}),
        ("x = 0\nif a: x = 1\nelse: see(x)", {0}),
        ("x = 0\nif a:\n x = 1\n raise E\nsee(x)", {0}),
        ("see(1 if a else 2 if 0 else 3)", {1, 3}),
        ("see([x for row in ((1, 2), (3,)) for x in row])", {1, 2, 3}),
        ("x = 0\nfor i in a:\n see(x)\n x = 1", {0, 1}),
        ("x = 0\nwhile a:\n see(x)\n if b:\n  x = 1\n  continue\n x = 2", {0, 1, 2}),
        ("x = 0\nwhile a:\n see(x)\n if b:\n  x = 1\n  break", {0}),
        ("while a:\n x = 1\n if b: break\n x = 2\nelse: x = 3\nsee(x)", {1, 3}),
        ("x = 0\nfor i in a:\n for j in b:\n  x = 1\n  break\n x = 2\nsee(x)", {0, 2}),
        ("try: x = 1\nexcept E: x = 2\nelse: x = 3\nsee(x)", {2, 3}),
        ("try: return\nfinally: see(1)\nsee(2)", {1}),
        ("with 1 as x:\n see(x)\n return\nsee(2)", {1}),
        ("x = 0\nmatch a:\n case 1: x = 1\n case 2: x = 2\nsee(x)", {0, 1, 2}),
    ],
)
def test_a_variable_holds_what_the_paths_that_lead_there_gave_it(source, expected):
    assert Constants(source).seen == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if 1: see(0)", []),
        ("if a: pass\nelif b: see(0)", ["not a", "b"]),
        ("if a: x = 1\nsee(0)", []),
        ("x = 1 if a else see(0)", ["not a"]),
        ("if a: return\nsee(0)", ["not a"]),
        ("if 0: return\nsee(0)", []),
        ("with m:\n if a: return\nsee(0)", ["not a"]),
        ("if a:\n if b: return\nsee(0)", ["If"]),
        ("for i in a:\n if b: continue\n see(0)", ["For", "not b"]),
        ("for i in a:\n if b: break\nsee(0)", []),
        ("for i in a:\n if b: break\nelse: see(0)", ["For"]),
        ("for i in a:\n if b: return\nsee(0)", ["For"]),
        ("while see(0): pass", []),
        ("[see(0) for x in a if b]", ["comprehension", "b"]),
        ("try: see(0)\nexcept E: pass", []),
        ("try: pass\nexcept E: see(0)", ["ExceptHandler"]),
        ("match a:\n case 1: see(0)", ["match_case"]),
    ],
)
def test_conditions_are_empty_only_where_code_is_sure_to_run(source, expected):
    assert Constants(source).reached[0] == expected


def test_control_does_not_reach_the_end_when_every_side_returns():
    run = Constants("if a: return 1\nelse: return\nreturn 2")
    assert (run.returned, run.is_open) == ({1, None}, False)


def test_deeply_nested_loops_do_not_take_exponential_time():
    loops = "".join(f"{' ' * depth}while a:\n" for depth in range(15))
    assert len(Constants(f"{loops}{' ' * 15}see(0)").reached) < 15**2


def test_arguments_are_bound_as_python_binds_them():
    def function(a=None, /, b=None, *rest, c=None, **named):
        return [a, b, c], list(rest), named

    node = ast.parse(dedent(inspect.getsource(function))).body[0]
    for count, names in itertools.product(range(4), ["", "a", "b", "bc", "acd"]):
        positional, keywords = list(range(count)), {name: name for name in names}
        if count < 2 or "b" not in names:
            given, extra, named = bind(node, positional, keywords.items())
            assert ([*given.values()], extra, named) == function(*positional, **keywords)


def test_no_position_is_known_after_a_starred_argument():
    function, call = ast.parse("def f(self, a, b, c): ...\nf(x, *y, z, c=w, **v)").body
    given = bind_written(function, [None, *call.value.args], call.value.keywords)
    assert {parameter.arg: node.id for parameter, node in given.items()} == {"a": "x", "c": "w"}
