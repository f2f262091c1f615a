"""Libraries, members and changes of behaviour that the source alone shows."""

import importlib
import sys
from pathlib import Path

import flax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import decline_reason, findings, load, rewrite_project, rewritten, write

RULE = "removed-api"
HEAD = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"

FIXED = {
    "numpy": ("result = [np.float(2), 2 ** np.NINF, np.product([2, 3])]", [2, 0, 6]),
    "standard library": ("import collections\nresult = isinstance({}, collections.Mapping)", True),
    "only compared": ("from jax.api import hessian\nresult = hessian(lambda x: x**3)(1.0)", 6),
    "method": ("result = (jnp.ones(2) + 1).split(\n    2,\n)", [[2], [2]]),
    "keywords in order": ("result = jnp.where(jnp.ones(1) > 0, x=3, y=4)", [3]),
    "list as index": ("rows = [2, 0]\nresult = jnp.arange(3)[rows]", [2, 0]),
    "list as array": ("result = jnp.sum([2 * n for n in range(3)])", 6),
    "static by position": ("result = jax.jit(jnp.zeros, 0)(2)", [0, 0]),
    "dead option": ("if True:\n    jax.config.update('jax_array', True)\nresult = 1", 1),
    "helper beside its alias": (
        "from jax.util import safe_zip\nzip = safe_zip\nresult = zip([1], [2])",
        [(1, 2)],
    ),
    "array class": (
        "is_ready = lambda x: not isinstance(x, (np.ndarray, jnp.DeviceArray))\n"
        "result = [is_ready(jnp.ones(1)), eval('jax.jit(is_ready)(1.0)')]",
        [False, True],
    ),
    "array class beside Tracer": (
        "ARRAYS = (jnp.DeviceArray, jax.core.Tracer)\nresult = isinstance(jnp.ones(1), ARRAYS)",
        True,
    ),
    "None as prefix": (
        "params = [jnp.ones(1), jnp.ones(2)]\n"
        "masks = jax.tree.map(lambda p: p * 2 if p.size > 1 else None, params)\n"
        "result = jax.tree.map(jnp.add, masks, params)",
        [None, [3, 3]],
    ),
    "row fed back": (
        "double = jax.pmap(lambda x: 2 * x)\nrows = double(jnp.ones(2))\n"
        "result = double(jnp.stack([rows[0], rows[0]]))",
        None,
    ),
}
STAYS = [
    "names = 'a b'.split(' ')\nparts = np.arange(4)[[0, 1]]",
    "def rows(table):\n    return table[[0, 1]], table.split(2), table.device()",
    "def parts(tensor):\n    return tensor.reshape(tensor.shape[0], -1).split(1, dim=1)",
    "total = np.sum([1, 2]) + sum([1, 2])",
    "inf = np.infty if hasattr(np, 'infty') else np.inf",
    "try:\n    from collections.abc import Mapping\nexcept ImportError:\n"
    "    from collections import Mapping",
    "def both(a, b):\n    return jax.tree.map(jnp.add, a, b)",
    "step = jax.pmap(lambda x: (x, x))\nboth = step(jnp.ones(1))\nstep(both[0])",
    "import flax\n\ndef take(table):\n    a, b = table.pop('pair')\n    return table.copy()",
    "jax.config.update('jax_enable_x64', False)",
]
REFUSED = {
    "jax.config.update('jax_array', False)": "only `True`",
    "jnp.in1d(x, y, invert=True)": "exact only",
    "jax.lax.tie_in(print(1), 2)": "no longer run",
    "float = 3\nx = np.float(2)": "built-in `float`",
    "frame = jax.core.axis_frame('i')": "`size`",
    "jax.jit(lambda x: isinstance(x, jnp.DeviceArray))": "tracers reach",
    "jax.pmap(jax.pmap(abs))": "no exact replacement",
    "import flax\nflax.optim.Adam().create(model, focus=part)": "would lack",
}


@pytest.mark.parametrize("name", FIXED)
def test_the_rewritten_code_runs(name):
    code, expected = FIXED[name]
    after = rewritten(f"{HEAD}{code}\n", RULE)
    assert not findings(after, RULE)
    if expected is None:
        assert after.count("jax.device_get(rows[0])") == 2
    else:
        np.testing.assert_equal(jax.device_get(load(after).result), expected)


@pytest.mark.parametrize("code", STAYS)
def test_working_code_is_not_reported(code):
    assert not findings(f"{HEAD}{code}\n", RULE)


@pytest.mark.parametrize("code", REFUSED)
def test_refusals(code):
    assert REFUSED[code] in decline_reason(f"{HEAD}{code}\n", RULE)


def test_a_library_that_is_pinned_to_an_old_release_keeps_its_names():
    write("jax==0.4.13\nnumpy==1.24.4\n", "requirements.txt")
    assert [found.line for found in findings(f"{HEAD}np.infty\nnp.float\n", RULE)] == [5]


def test_the_helper_for_device_put_works_under_a_mesh():
    module = load(rewritten(f"{HEAD}put = jax.device_put_replicated\n", RULE))
    with jax.set_mesh(jax.sharding.Mesh(jax.devices(), ("data",))):
        assert module.put(np.ones(3), jax.devices()).shape == (jax.device_count(), 3)


def test_one_module_of_optimisers_serves_a_package_and_loads_an_old_checkpoint(monkeypatch):
    write("", "legacy_net/__init__.py")
    write("import flax\nfrom . import fit\n\nKind = flax.optim.Optimizer\n", "legacy_net/kinds.py")
    write("from flax import optim\n\nadam = optim.Adam(0.5)\n", "legacy_net/fit.py")
    assert not rewrite_project(RULE)[1]
    assert "Momentum" not in Path("legacy_net/flax_optim.py").read_text()
    monkeypatch.syspath_prepend(Path.cwd())
    kinds = importlib.import_module("legacy_net.kinds")
    for name in [name for name in sys.modules if name.startswith("legacy_net")]:
        del sys.modules[name]
    moments = {"w": {"grad_ema": np.float32([0.1]), "grad_sq_ema": np.float32([0.001])}}
    saved = {"target": {"w": np.float32([1])}, "state": {"step": 1, "param_states": moments}}
    optimizer = flax.serialization.from_state_dict(kinds.fit.adam.create({"w": jnp.ones(1)}), saved)
    stepped = jax.jit(lambda o: o.apply_gradient({"w": jnp.ones(1)}, learning_rate=0.25))(optimizer)
    assert isinstance(stepped, kinds.Kind) and stepped.state.step == 2
    # With a constant gradient, each of Adam's steps is the learning rate.
    np.testing.assert_allclose(stepped.target["w"], [0.75], rtol=1e-4)


def test_nnx_gets_its_containers_and_its_optimisers_arguments():
    after = rewritten(
        """
        import optax
        from flax import nnx


        class Stack(nnx.Module):
            def __init__(self, rngs):
                self.sizes = [1, 1]
                self.layers = []
                for size in self.sizes:
                    self.layers.append(nnx.Linear(size, 1, rngs=rngs))


        def bias_after_a_step():
            model = Stack(nnx.Rngs(0))
            optimizer = nnx.Optimizer(model, optax.sgd(0.5))
            grads = nnx.grad(lambda net: net.layers[0].bias[0])(model)
            optimizer.update(grads)
            return model.layers[0].bias[0]
        """,
        RULE,
    )
    assert "self.sizes = [1, 1]" in after and load(after).bias_after_a_step() == -0.5
