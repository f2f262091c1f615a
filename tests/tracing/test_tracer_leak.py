import jax
import jax.numpy as jnp
import pytest
from marks import assert_marked, program
from support import load, named

RULE = "tracer-leak"
HEAD = """
import collections, types
from functools import partial
import jax
import jax.numpy as jnp
"""


@named(
    global_variable="""
    @jax.jit
    def f(x):
        global last
        last = x * 2  # <- here
    def leaked():
        f(1.0)
        return last
    """,
    nonlocal_under_grad="""
    def leaked():
        aux = None
        def loss(w):
            nonlocal aux
            aux = w * 2  # <- here
            return aux
        jax.grad(loss)(1.0)
        return aux
    """,
    running_total="""
    def leaked():
        total = 0.0
        def body(i, x):
            nonlocal total
            total += x  # <- here
            return x
        jax.lax.fori_loop(0, 2, body, 1.0)
        return total
    """,
    field_of_static_self="""
    class Model:
        @partial(jax.jit, static_argnums=0)
        def f(self, x):
            self.calls = 1
            self.hidden = jnp.tanh(x)  # <- here
    def leaked():
        model = Model()
        model.f(1.0)
        return model.hidden
    """,
    list_in_a_field="""
    class Model:
        def __init__(self):
            self.history = []
            self.step = jax.jit(self._step)
        def _step(self, x):
            self.history.append({"x": x})  # <- here
    def leaked():
        model = Model()
        model.step(1.0)
        return model.history[0]["x"]
    """,
    through_a_helper="""
    def record(log, value):
        log.append(value)  # <- here
    def leaked():
        log = []
        jax.vmap(lambda x: record(log, x + 1))(jnp.ones(2))
        return log[0]
    """,
    nested_container="""
    METRICS = collections.defaultdict(list)
    @jax.jit
    def f(x):
        METRICS["loss"].append(x.sum())  # <- here
    def leaked():
        f(1.0)
        return METRICS["loss"][0]
    """,
    setdefault_and_append="""
    METRICS = {}
    @jax.jit
    def f(x):
        METRICS.setdefault("loss", []).append(x)  # <- here
    def leaked():
        f(1.0)
        return METRICS["loss"][0]
    """,
    namespace="""
    state = types.SimpleNamespace()
    @jax.jit
    def f(x):
        state.last = x  # <- here
    def leaked():
        f(1.0)
        return state.last
    """,
    cached_constant="""
    TABLES = {}
    def table(n):
        if n not in TABLES:
            TABLES[n] = jnp.cos(jnp.ones(n))  # <- here
        return TABLES[n]
    def leaked():
        jax.jit(lambda x: x * table(2))(1.0)
        return table(2)
    """,
    mutable_default="""
    @jax.jit
    def f(x, seen=[]):
        seen.append(x)  # <- here
    def leaked():
        f(1.0)
        return f.__wrapped__.__defaults__[0][0]
    """,
    key_in_a_field="""
    class Sampler:
        def __init__(self):
            self.key = jax.random.PRNGKey(0)
        def draw(self):
            self.key, key = jax.random.split(self.key)  # <- here
            return jax.random.normal(key)
    sampler = Sampler()
    def leaked():
        jax.jit(lambda x: x + sampler.draw())(1.0)
        return sampler.key
    """,
)
def test_what_is_reported_really_leaks(case):
    code = program(HEAD, case)
    assert_marked(code, RULE)
    assert isinstance(load(code).leaked(), jax.core.Tracer)


def test_a_leaked_tracer_raises_when_it_is_used():
    code = program(HEAD, "seen = []\nf = jax.jit(lambda x: seen.append(x))  # <- here")
    assert_marked(code, RULE)
    module = load(code)
    module.f(1.0)
    with pytest.raises(jax.errors.UnexpectedTracerError):
        jnp.sin(module.seen[0])


@named(
    made_in_the_trace="""
    class Tape:
        def __init__(self):
            self.items = []
        def add(self, x):
            self.items.append(x)
            self.last = x
    @jax.jit
    def f(x):
        tape, total, parts = Tape(), 0.0, {}
        def add(v):
            nonlocal total
            total += v
            parts["v"] = v
        add(x)
        tape.add(x)
        return total, tape.last
    """,
    pytree_argument="""
    @jax.jit
    def f(state, x):
        state["x"] = x
        state["history"].append(x)
        return state
    def run(x):
        return f({"history": []}, x)
    """,
    python_values="""
    SEEN = {}
    @partial(jax.jit, static_argnames="name")
    def f(x, name):
        SEEN[name] = (x.shape, x.dtype, len(x), name)
        return x
    """,
    ref="""
    total = jax.new_ref(jnp.zeros(3))
    @jax.jit
    def f(x):
        total[...] += x
        total[0] = x[0]
    def make(counter):
        @jax.jit
        def g(x):
            counter[...] = x
        return g
    """,
    extended_in_place="""
    LOG = []
    @jax.jit
    def f(x):
        global LOG
        LOG += [x]  # <- here
        alias, copy = LOG, list(LOG)
        alias.append(x)  # <- here
        copy.append(x)
    """,
    restored="""
    def rollout(env, systems):
        def step(system):
            old = env.system
            try:
                env.system = system
                return env.step()
            finally:
                env.unwrapped.system = old
        return jax.vmap(step)(systems)
    """,
    callback="""
    LOG = []
    @jax.jit
    def f(x):
        jax.debug.callback(lambda v: LOG.append(v), x)
    """,
    outer_list_of_an_inner_trace="""
    @jax.jit
    def f(xs):
        seen = []
        def body(c, x):
            seen.append(x)  # <- here
            return c, x
        seen.append(xs)
        return jax.lax.scan(body, 0, xs)
    """,
    unknown_outer_list="""
    def make(log, metrics, tracker):
        @jax.jit
        def f(x):
            log.append(x)  # <- here
            metrics["x"] = x  # <- here
            tracker.last = x  # <- here
        return f
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)
