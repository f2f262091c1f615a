"""An error is certain. What is only possible is a warning that says so, or nothing."""

import jax
import jax.numpy as jnp
import pytest
from support import findings, load, named

HEAD = """
import random
from functools import partial
import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
"""


def said(code, rule):
    return [(str(found.severity), found.message) for found in findings(HEAD + code, rule)]


def test_a_fault_on_every_call_is_an_error():
    code = """
def shrink(g, mask):
    if mask is not None:
        return g / 2 if (g * mask).sum() > 1 else g
    return g

step = jax.jit(lambda g: shrink(g, g > 0))
"""
    assert [severity for severity, _ in said(code, "traced-branch")] == ["error"]
    with pytest.raises(jax.errors.TracerBoolConversionError):
        load(HEAD + code).step(jnp.ones(2))


def test_a_fault_behind_an_option_names_it():
    code = """
@partial(jax.jit, static_argnames="trim")
def head(x, n, trim):
    return x[:n] if trim else x
"""
    ((severity, message),) = said(code, "dynamic-shape")
    assert (severity, message.partition(",")[0]) == ("warning", "where `trim` is true")


def test_an_optional_parameter_counts_only_if_it_may_be_passed():
    code = "@jax.jit\ndef scale(x, twice=False):\n    return 2 * x if twice else x\n"
    ((severity, message),) = said(code, "traced-branch")
    assert (severity, message.partition(",")[0]) == ("warning", "if a caller passes `twice`")
    assert not said(code + "def use(tools, x):\n    return tools.scale(x)", "traced-branch")
    assert said(code + "y = scale(1.0, True)", "traced-branch")[0][0] == "error"


@named(
    a_fallback_for_a_key_that_is_passed=(
        "global-state",
        """
def noise(key=None):
    if key is None:
        key = jax.random.key(random.getrandbits(8))
    return jax.random.normal(key)
run = jax.jit(lambda: noise(jax.random.key(1)))
""",
    ),
    a_branch_for_another_dtype=(
        "dynamic-shape",
        """
def widen(x):
    return jnp.zeros(x.max()) if x.dtype == jnp.int32 else x
run = lambda: jax.jit(widen)(jnp.ones(2))
""",
    ),
    an_argument_without_a_spec=(
        "traced-branch",
        """
def body(x, n):
    return x / n if n > 1 else x
mesh = jax.sharding.Mesh(jax.devices()[:2], ("d",))
run = lambda: jax.shard_map(body, mesh=mesh, in_specs=(P("d"), None), out_specs=P("d"))(
    jnp.ones(2), 2
)
""",
    ),
    an_update_that_is_no_reduction=(
        "dynamic-shape",
        "run = lambda: jax.jit(lambda i, v: jnp.zeros(2).at[i].min(v))(0, 1.0)",
    ),
    a_scratch_entry_in_jits_own_dict=(
        "tracer-leak",
        """
def loss(w, batch):
    batch["y"] = w * batch["x"]
    return batch["y"]
@jax.jit
def step(w, x):
    return jax.grad(loss)(w, {"x": x})
run = lambda: step(1.0, 2.0)
""",
    ),
    a_dict_that_vmap_rebuilds=(
        "tracer-leak",
        """
def shift(tree, by):
    tree["a"] = tree["a"] + by
    return tree
run = lambda: jax.vmap(shift, in_axes=(None, 0))({"a": 1.0}, jnp.ones(2))
""",
    ),
    a_setter_that_drops_the_compiled_code=(
        "global-state",
        """
class Gain:
    def __init__(self):
        self.gain, self.fast = 1.0, None
    def set(self, gain):
        self.gain, self.fast = gain, None
    def __call__(self, x):
        if self.fast is None:
            self.fast = jax.jit(lambda v: v * self.gain)
        return self.fast(x)
def run():
    gain = Gain()
    gain(1.0)
    gain.set(2.0)
    assert gain(1.0) == 2
""",
    ),
)
def test_working_code_is_not_reported(case):
    rule, code = case
    load(HEAD + code).run()
    assert not said(code, rule)


def test_a_container_that_is_read_after_the_gradient_leaks():
    code = """
def loss(w, seen):
    seen["y"] = 2 * w
    return w
def fit(w):
    seen = {}
    g = jax.grad(loss)(w, seen)
    return g, seen["y"]
"""
    assert isinstance(load(HEAD + code).fit(1.0)[1], jax.core.Tracer)
    assert said(code, "tracer-leak")


def test_a_flag_that_is_handed_on_is_advised_to_be_static():
    code = "@jax.jit\ndef f(x, train):\n    return layer(x, deterministic=not train)"
    (found,) = findings(HEAD + code, "traced-branch")
    assert "static" in found.advice
