"""Kinds of good code from public projects that look like faults, each beside its bad twin."""

import pytest
from support import findings

TIMED_SCAN = """
    import time
    import jax

    def bench(x):
        def step(carry, _):
            {}
            return carry @ carry, None

        start = time.time()
        y = jax.jit(lambda v: jax.lax.scan(step, v, length=9)[0])(x)
        return time.time() - start, y
"""
PARTIAL = """
    import equinox as eqx
    import jax

    def scale(factor, x):
        return factor * x

    def scaled(factor, x):
        return eqx.filter_jit({})(x)

    for n in range(1000):
        scaled(2, jax.numpy.ones(3))
"""
SETTING = """
    import jax

    config = {{"rate": 1.0}}

    @jax.jit
    def step(x):
        return x * config["rate"]

    def train(x, done):
        for _ in range(1000):
            x = step(x)
            if done(x):
                {}
                config["rate"] = 0.5
        return x
"""


@pytest.mark.parametrize(
    ("rule", "code", "good", "bad"),
    [
        ("unblocked-timing", TIMED_SCAN, "jax.debug.callback(print, carry)", "pass"),
        ("jit-per-call", PARTIAL, "eqx.Partial(scale, factor)", "lambda v: scale(factor, v)"),
        ("global-state", SETTING, "break", "pass"),
    ],
    ids=["a callback waits", "Equinox caches by parts", "nothing runs after a break"],
)
def test_only_the_bad_twin_is_reported(rule, code, good, bad):
    assert findings(code.format(bad), rule)
    assert not findings(code.format(good), rule)
