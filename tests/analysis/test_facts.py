import ast
from pathlib import Path

import pytest
from support import write

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library.actions import Action
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Function
from isomod.analysis.model.names import qualified_name


def analysed(code, name="module.py"):
    path = write(code, name).resolve()
    return Codebase(Path.cwd(), sorted(Path.cwd().rglob("*.py"))).module(path)


def function(module, name):
    return Function(module, next(n for n in module.nodes(ast.FunctionDef) if n.name == name))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import jax.numpy as xp\nxp.sum()", "jax.numpy.sum"),
        ("from jax import lax as ops\nloop = ops.scan\nloop()", "jax.lax.scan"),
        ("from jax import *\njit()", "jax.jit"),
        ("from package import fast\nfast()", "jax.jit"),
        ("import package.compat\npackage.compat.fast()", "jax.jit"),
        ("from jax import jit\ndef f(jit):\n    jit()", None),
        ("from jax import jit\n[jit() for jit in others]", None),
        ("from jax import jit\nclass C:\n    jit = 1\n    def f(self):\n        jit()", "jax.jit"),
        ("try:\n    from jax import jit\nexcept E:\n    from numba import jit\njit()", None),
        ("from jax import jit\ndef f():\n    global jit\n    jit = 1\njit()", None),
        ("a = b\nb = a\na()", None),
        ("from package.cycle import loop\nloop()", None),
    ],
)
def test_names(code, expected):
    write("from .compat import *\n", "package/__init__.py")
    write("from jax import jit as fast\n", "package/compat.py")
    write("from package.other import loop\n", "package/cycle.py")
    write("from package.cycle import loop\n", "package/other.py")
    module = analysed(code)
    assert qualified_name(module, module.nodes(ast.Call)[-1].func) == expected


@pytest.mark.parametrize(
    ("rest", "is_live"),
    [
        ("return x", True),
        ("x = 2\n    return x", False),
        ("if c:\n        x = 2\n    return x", True),
        ("for x in c:\n        print(x)", False),
        ("for x in c:\n        pass\n    return x", True),
        ("x += 1", True),
        ("g = lambda: x\n    x = 2", True),
    ],
)
def test_liveness(rest, is_live):
    module = analysed(f"def f(c):\n    x = 1\n    {rest}")
    assert ("x" in live_after(module, function(module, "f").node.body[0])) is is_live


@pytest.mark.parametrize(
    ("body", "actions"),
    [
        ("return jnp.sum(x.at[0].add(1).reshape(-1))", set()),
        ("out = []; out.append(x); return out", set()),
        ("x.append(1)", {Action.MUTATE}),
        ("return logged(x)", {Action.PRINT}),
        ("return jax.vmap(logged)(x)", {Action.PRINT}),
        ("return RNG.normal()", {Action.RANDOM}),
        ("global RNG; RNG = x", {Action.REBIND}),
        ("np.save('a', x)", {Action.IO}),
        ("return x()", {Action.UNKNOWN}),
        ("return jax.lax.map(x, 1)", {Action.UNKNOWN}),
    ],
)
def test_effects(body, actions):
    write("def logged(x):\n    print(x)\n", "helpers.py")
    imports = "import jax, jax.numpy as jnp, numpy as np\nfrom helpers import logged\n"
    module = analysed(f"{imports}RNG = np.random.default_rng()\ndef f(x):\n    {body}")
    effects = reach_of(module, [function(module, "f").node]).effects()
    assert {effect.action for effect in effects} == actions
