import ast
import inspect

from isomod.analysis.model.syntax import walk_tree

RARE = """
async def f(a, /, b=1, *c: int, d, e=2, **g) -> None:
    global h
    async with a as (b, c), d:
        del a[1:2, ::3]
    try:
        print(f"{a!r:>{b}}", {**a, 1: 2}, [x async for x in a if x], (y := lambda: (yield)))
    except* ValueError as error:
        raise KeyError from error
    match a:
        case {"k": [1, *rest], **more} | A(None, x=True) if a < b <= -c:
            from . import z as w
"""


def test_the_fast_walk_agrees_with_pythons_own():
    tree = ast.parse(RARE + inspect.getsource(inspect))
    expected = [node for node in ast.walk(tree) if not isinstance(node, ast.expr_context)]
    assert walk_tree(tree) == expected
