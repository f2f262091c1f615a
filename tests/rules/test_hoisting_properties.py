"""Generated jits, safe and unsafe. Whatever is written by default, unverified, must agree."""

import copy
import os
import pickle
import random
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from support import assert_same, load, outcome, rewrite_project, write

SEEDS = range(int(os.environ.get("ISOMOD_JIT_SEEDS", "80")))
PROLOGUE = """\
import functools
import os

import jax
import jax.numpy as jnp

GAIN = 2.0
_TABLE = {"gain": 2.0}
_FIXED = {"gain": 2.0}


def table():
    return _TABLE


def activation(v):
    return jnp.tanh(v)


@functools.cache
def cached():
    return {"gain": 2.0}


def remembered(entries={"gain": 2.0}):
    return entries


class Config:
    GAIN = 2.0


activation.gain = 2.0
"""
# An expression of `v`, and the statement that changes the state which it reads.
SAFE = [
    ("v * GAIN", "pass"),
    ("activation(v) + w", "pass"),
    ("v * _FIXED['gain']", "pass"),
    ("v * number", "pass"),
    ("jnp.where(v < number, v, w)", "pass"),
    ("v if flag else -v", "pass"),
    ("sum(v * k for k in range(count))", "pass"),
]
UNSAFE = [
    ("v * GAIN", "globals().update(GAIN=value)"),
    ("v * GAIN", "global GAIN; GAIN = value"),
    ("v * float(os.environ.get('HOISTED_GAIN', 1))", "os.environ['HOISTED_GAIN'] = str(value)"),
    ("v * float(os.getenv('HOISTED_GAIN', 1))", "os.environ['HOISTED_GAIN'] = str(value)"),
    ("v * table()['gain']", "table()['gain'] = value"),
    ("v * _TABLE['gain']", "_TABLE.update(gain=value)"),
    ("activation(v)", "globals()['activation'] = lambda v: v * value"),
    ("activation(v)", "global activation; activation = lambda v: v * value"),
    ("v * cached()['gain']", "cached()['gain'] = value"),
    ("v * remembered()['gain']", "remembered()['gain'] = value"),
    ("v * Config.GAIN", "setattr(Config, 'GAIN', value)"),
    ("v * activation.gain", "activation.gain = value"),
    ("jnp.abs(v) ** count", "pass"),
    ("v * options['gain']", "pass"),
    ("v * (number + 0.1 - number)", "pass"),
]
PARAMETERS = "x, w, number, options, flag=True, count=2"
FORMS = [
    f"def run({PARAMETERS}):\n    return jax.jit(lambda v: BODY)(x)\n",
    f"def run({PARAMETERS}):\n    @jax.jit\n    def inner(v):\n        return BODY\n\n"
    "    return inner(x)\n",
    f"def run({PARAMETERS}):\n    out = []\n    for step in (3.0, 4.0):\n        change(step)\n"
    "        out.append(jax.jit(lambda v: BODY)(x))\n    return out\n",
    f"def run({PARAMETERS}):\n    out = []\n    for options in [options, options]:\n"
    "        number = number + 1\n        out.append(jax.jit(lambda v: BODY)(x))\n    return out\n",
]
MODEL = """
class Model:
    def __init__(self, gain):
        self._gain = gain

    def apply(self, x):
        return jax.jit(lambda v: v * self._gain)(x)
"""


def calls(choose):
    """The same function is called again and again, with other types and after other changes."""
    for value in (1.0, 5.0, 0.5):
        array = choose([jnp.asarray, np.asarray])
        x, w = (array([1, 2, 3], choose(["float32", "float16", "int32"])) * n for n in (1, 2))
        number = choose([2, 0.5, 1e9, np.float32(1.5), jnp.asarray(3)])
        options = choose([{"gain": 2.0}, {"gain": 3, "name": "text"}])
        flag, count = (
            choose([True, 0, jnp.asarray(False)]),
            choose([1, np.int64(2), jnp.asarray(3)]),
        )
        yield value, (x, w, number, options, flag, count)


def behaviour(code, seed):
    module = load(code)
    found = []
    for value, arguments in calls(random.Random(seed).choice):
        module.change(value)
        found.append(outcome(lambda given=arguments: module.run(*given)))
    return found


def test_every_hoist_agrees_with_its_original(monkeypatch):
    monkeypatch.setenv("HOISTED_GAIN", "1")
    fixed, left = [], []
    for seed in SEEDS:
        choose = random.Random(seed).choice
        body, change = choose(SAFE if (is_safe := choose([True, False])) else UNSAFE)
        before = f"{PROLOGUE}\n\ndef change(value):\n    {change}\n\n\n"
        write(before := before + choose(FORMS).replace("BODY", body))
        made = [
            found for rule in ("jit-in-loop", "jit-per-call") for found in rewrite_project(rule)[0]
        ]
        is_written = made and not any(found.unsafe for found in made)
        (fixed if is_written else left).append(is_safe)
        if is_written:
            after = Path("module.py").read_text()
            try:
                assert_same(behaviour(before, seed), behaviour(after, seed), 2e-3)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}:\n{after}") from error
    # Declining everything would agree too.
    assert sum(fixed) >= 0.75 * (sum(fixed) + sum(left))
    assert False in left


def test_a_wrapper_on_the_instance_needs_unsafe_fixes_since_copies_fail():
    original = load(PROLOGUE + MODEL).Model(2.0)
    assert pickle.loads(pickle.dumps(original))._gain == copy.deepcopy(original)._gain
    write(PROLOGUE + MODEL)
    (made,), _ = rewrite_project("jit-per-call")
    assert "pickled" in made.unsafe
    assert outcome(lambda: pickle.dumps(load(Path("module.py").read_text()).Model(2.0)))[0] in (
        AttributeError,
        pickle.PicklingError,
    )


def test_what_another_module_sets_or_swaps_is_not_frozen():
    write(f"{PROLOGUE}\n\ndef run(x):\n    return jax.jit(lambda v: activation(v) * GAIN)(x)\n")
    for change in ("setattr(module, name, value)", "module.activation = value"):
        write(f"import module\n\ndef change(name, value):\n    {change}\n", "other.py")
        made, (reason,) = rewrite_project("jit-per-call")
        assert not made and "may change between calls" in reason
