import pytest
from keys_support import assert_ends_the_repeats, with_imports
from support import decline_reason, findings, rewritten, write

import isomod

RULE = "key-not-returned"

STATE = """
import typing

class State(typing.NamedTuple):
    x: float
    key: object

def run(key):
    return step(step(State(0.0, key))).x
"""
LOOP = """
def step(x, key):
    key, sub = jr.split(key)
    return x + jr.normal(sub), x

def run(key, x=0.0):
    for _ in range(3):
        x, last = step(x, key)
    return x
"""
SAMPLER = """
class Sampler:
    def __init__(self, key):
        self.key = key

    def draw(self):
        key, sub = jr.split(self.key)
        return jr.normal(sub)

def run(key):
    sampler = Sampler(key)
    return sampler.draw(), sampler.draw()
"""

FIXED = {
    "state._replace(x=jr.normal(sub), key=key)": STATE
    + """
def step(state):
    key, sub = jr.split(state.key)
    state = state._replace(x=jr.normal(sub))
    return state
""",
    "State(jr.normal(sub), next_key)": STATE
    + """
def step(state):
    _, sub = jr.split(state.key)
    return State(jr.normal(sub), state.key)
""",
    '{**state, "x": jr.normal(a) + jr.normal(b), "rng": rng}': """
def step(state):
    rng, a = jr.split(state["rng"])
    rng, b = jr.split(rng)
    return {**state, "x": jr.normal(a) + jr.normal(b)}

def run(key):
    return step(step({"rng": key}))["x"]
""",
    "return x + jr.normal(sub), new": """
def run(key):
    def body(i, carry):
        x, key = carry
        new, sub = jr.split(key)
        return x + jr.normal(sub), key
    return jax.lax.fori_loop(0, 3, body, (0.0, key))[0]
""",
    "self.key, sub = jr.split(self.key)": SAMPLER,
    "x, last, key = step(x, key)": LOOP,
    "pair, key = step(x, key)": LOOP.replace("x, last =", "pair =").replace(
        "return x\n", "return pair\n"
    ),
}

DECLINED = {
    "cannot follow": LOOP + "\nsteps = jax.vmap(step)\n",
    "not a plain assignment": LOOP + "\ndef once(key):\n    return step(0.0, key)\n",
    "traced or wrapped": SAMPLER.replace("    def draw", "    @jax.jit\n    def draw"),
    "no subkey": STATE
    + """
def step(state):
    a, b = jr.split(state.key)
    return state._replace(x=jr.normal(a) + jr.normal(b))
""",
}


@pytest.mark.parametrize("expected", FIXED)
def test_the_fix_advances_the_state(expected):
    before = with_imports(FIXED[expected])
    after = rewritten(before, RULE)
    assert expected in after
    assert not findings(after, "randomness")
    assert_ends_the_repeats(before, after)


@pytest.mark.parametrize("reason", DECLINED)
def test_a_fix_that_could_go_wrong_is_declined(reason):
    assert reason in decline_reason(with_imports(DECLINED[reason]), RULE)


def test_a_callers_loop_is_repaired_once():
    path = write(with_imports(LOOP))
    settings = isomod.Settings(
        select=("randomness",), unsafe_fixes=True, allow_unverified=True, run=("true",)
    )
    isomod.fix(["."], settings)
    assert path.read_text().count("split") == 1
    assert_ends_the_repeats(with_imports(LOOP), path.read_text())
