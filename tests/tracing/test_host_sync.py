import jax.numpy as jnp
import pytest
from marks import assert_marked, program
from support import load, named, outcome

RULE = "host-sync"
HEAD = """
import logging, math, time
import jax
import jax.numpy as jnp
import numpy as np

@jax.jit
def step(w):
    return w / 2, w.sum()
"""
TRACED = "def f(x):\n    y = {}\n    return x.sum()\ng = jax.{}(f)\n"


@pytest.mark.parametrize(
    "case",
    [
        *(f"jit {e}" for e in ("float(x[0])", "int(x[0])", "x[0].item()", "x.tolist()")),
        *(f"jit {e}" for e in ("np.asarray(x)", "np.stack([x, x])", "math.exp(x[0])")),
        *(f"jit {e}" for e in ("x.block_until_ready()", "np.ones(3)[x.argmax()]")),
        *(
            "jit [1, 2, 3][x.argmax()]",
            "jit jax.tree.map(np.array, [x])",
            "jit print(f'{x[0]:.2f}')",
        ),
        *("vmap x.item()", "grad float(x[0])", "grad np.exp(x)"),
    ],
)
def test_what_is_called_an_error_raises(case):
    transformation, expression = case.split(" ", 1)
    code = program(HEAD, TRACED.format(f"{expression}  # <- here", transformation))
    assert assert_marked(code, RULE)[0].severity == "error"
    with pytest.raises((TypeError, AttributeError), match=r"(?i)trace"):
        load(code).g(jnp.ones(3))


@pytest.mark.parametrize(
    "case",
    [
        *(f"jit {e}" for e in ("float(len(x))", "np.sqrt(x.shape[0])", "np.ones(3).tolist()")),
        *(f"jit {e}" for e in ("np.mean(x)", "np.shape(x)", "print(x.shape)")),
        *("jit jnp.asarray([1, 2, 3])[x.argmax()]", "jit int(np.prod(x.shape))"),
        *("grad x[0].item()", "grad int(x[0])", "jit jax.debug.print('{}', x)"),
    ],
)
def test_what_is_not_reported_works(case):
    transformation, expression = case.split(" ", 1)
    code = program(HEAD, TRACED.format(expression, transformation))
    assert_marked(code, RULE)
    assert load(code).g(jnp.ones(3)).sum() == 3


def test_print_shows_a_tracer_once():
    code = program(HEAD, TRACED.format("print('x is', x)  # <- here", "jit"))
    assert assert_marked(code, RULE)[0].severity == "warning"
    g = load(code).g
    assert "Tracer" in outcome(lambda: g(jnp.ones(3)))[1]
    assert outcome(lambda: g(jnp.ones(3)))[1] == ""


def test_a_callback_in_a_scan_goes_to_the_host_on_each_step():
    case = """
    seen = []
    def body(w, _):
        jax.debug.callback(seen.append, w)  # <- here
        return w, None
    jax.lax.scan(body, 1.0, None, length=5)
    jax.effects_barrier()
    """
    assert assert_marked(program(HEAD, case), RULE)[0].severity == "note"
    assert len(load(program(HEAD, case)).seen) == 5


LOOP = """
def train(w, steps):
    history, total = [], 0.0
    for i in range(steps):
        w, loss = step(w)
        {}
"""


@named(
    converted=("history.append(float(loss))  # <- here", 20),
    summed=("total += float(loss)  # <- here", 20),
    printed=("print(f'{i}: {loss:.3f}')  # <- here", 20),
    fetched=("history.append(jax.device_get({'loss': loss}))  # <- here", 20),
    kept=("history.append(loss)", 0),
    now_and_then=("if i % 10 == 0: history.append(float(loss))", 2),
)
def test_a_reported_loop_fetches_on_each_step(case, monkeypatch):
    statement, expected = case
    code = program(HEAD, LOOP.format(statement))
    assert_marked(code, RULE)
    array_type = type(jnp.ones(1))
    fetched, value = [], array_type._value
    spy = property(lambda array: fetched.append(array) or value.fget(array))
    monkeypatch.setattr(array_type, "_value", spy)
    load(code).train(jnp.ones(3), 20)
    assert len(set(map(id, fetched))) == expected


@named(
    in_a_helper="""
    def record(history, loss):
        history.append(float(loss))  # <- here
    def train(w, batches, history):
        for batch in batches:
            w, loss = step(w)
            record(history, loss)
    """,
    dict_of_metrics="""
    @jax.jit
    def update(w):
        return w, {"loss": w.sum(), "norm": w.max()}
    def train(w, batches, writer):
        for batch in batches:
            w, metrics = update(w)
            writer.write({name: float(value) for name, value in metrics.items()})  # <- here
    """,
    fetched_always_and_shown_seldom="""
    def train(w, steps):
        for i in range(steps):
            w, loss = step(w)
            loss = float(loss)  # <- here
            if i % 100 == 0:
                print(loss)
    """,
    one_finding_for_a_chain="""
    def train(w, steps, history):
        for i in range(steps):
            w, loss = step(w)
            history.append(float(np.asarray(loss)))  # <- here
    """,
    round_trip="""
    def train(w, steps):
        for i in range(steps):
            w = np.asarray(step(w)[0])  # <- here
    """,
    method_of_a_trainer="""
    class Trainer:
        def __init__(self, update):
            self.update = jax.jit(update)
        def fit(self, w, batches):
            for batch in batches:
                w, loss = self.update(w, batch)
                self.last = loss.item()  # <- here
    """,
    gathers_outputs="""
    def embed(batches):
        outputs = []
        for batch in batches:
            outputs.append(np.array(step(batch)[0]))
        return np.concatenate(outputs)
    """,
    once_per_epoch="""
    def train(w, epochs, batches):
        for epoch in range(epochs):
            for batch in batches:
                w, loss = step(w)
            print(float(loss))
    """,
    after_a_continue="""
    def train(w, steps):
        for i in range(steps):
            w, loss = step(w)
            if i % 100:
                continue
            print(float(loss))
    """,
    converges="""
    def solve(w, history):
        while True:
            w, loss = step(w)
            history.append(float(loss))
            if loss < 1e-6:
                return w
    """,
    drives_a_simulator="""
    def play(env, state):
        for _ in range(1000):
            action, _ = step(state)
            state = env.step(np.asarray(action))
    """,
    is_timed="""
    def benchmark(w, times):
        for _ in range(100):
            start = time.perf_counter()
            float(step(w)[1])
            times.append(time.perf_counter() - start)
    """,
    shows_elapsed_time="""
    def train(w, start):
        for _ in range(100):
            w, loss = step(w)
            print(time.time() - start, loss)  # <- here
    """,
    publishes_weights="""
    class Learner:
        def run(self, w, steps):
            for i in range(steps):
                w, loss = step(w)
                self.for_actors = (i, jax.device_get(w))
    """,
    chosen_by_type="""
    def make(table):
        return jax.jit(lambda i: np.take(table, i) if isinstance(table, list) else table[i])
    """,
    few_passes="""
    for _ in range(3):
        print(step(jnp.ones(2)))
    """,
    guarded_callbacks="""
    def run(w, verbose):
        def body(w, i):
            if verbose:
                jax.debug.print("{}", w)
            jax.lax.cond(i % 100 == 0, lambda: jax.debug.print("{}", w), lambda: None)
            jax.debug.print("{}", w)  # <- here
            return w, None
        return jax.lax.scan(body, w, jnp.arange(1000))
    """,
    either_array_module="""
    def norm(x, xnp):
        return xnp.sqrt(xnp.square(x).sum())
    on_host = norm(np.ones(3), np)
    on_device = jax.jit(lambda x: norm(x, jnp))
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)
