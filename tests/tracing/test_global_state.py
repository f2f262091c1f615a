import jax
import jax.numpy as jnp
import numpy as np
from marks import assert_marked, program
from support import findings, load, named, write

RULE = "global-state"
HEAD = """
import datetime, random, time
from functools import partial
import jax
import jax.numpy as jnp
import numpy as np
"""


@named(
    setter="""
    SCALE = 1.0
    def set_scale(value):
        global SCALE
        SCALE = value
    @jax.jit
    def f(x):
        return x * SCALE  # <- here
    def results():
        first = f(1.0)
        set_scale(2.0)
        return first, f(1.0)
    """,
    dict_entry="""
    CONFIG = {"rate": 1.0, "width": 2}
    def decay():
        CONFIG["rate"] *= 0.5
    @jax.jit
    def f(x):
        x = x * CONFIG["width"]
        return x * CONFIG.get("rate")  # <- here
    def results():
        return [(f(1.0), decay())[0] for _ in range(2)]
    """,
    captured_loop_variable="""
    def results():
        @jax.jit
        def f(x):
            return x * rate  # <- here
        out = []
        for rate in (1.0, 2.0):
            out.append(f(1.0))
        return out
    """,
    nonlocal_of_a_factory="""
    def make():
        rate = 1.0
        def decay():
            nonlocal rate
            rate /= 2
        return jax.jit(lambda x: x * rate), decay  # <- here
    def results():
        f, decay = make()
        first = f(1.0)
        decay()
        return first, f(1.0)
    """,
    wrapped_again="""
    def f(x):
        return x + offset  # <- here
    offset = 0.0
    first = jax.jit(f)(1.0)
    offset = 1.0
    second = jax.jit(f)(1.0)
    def results():
        return first, second
    """,
    static_self="""
    class Model:
        def __init__(self):
            self.rate, self.width = 1.0, 2
        def decay(self):
            self.rate *= 0.5
        @partial(jax.jit, static_argnums=0)
        def f(self, x):
            x = x * self.width
            return x * self.rate  # <- here
    def results():
        model = Model()
        first = model.f(1.0)
        model.decay()
        return first, model.f(1.0)
    """,
    class_attribute="""
    class Settings:
        rate = 1.0
    @jax.jit
    def f(x):
        return x * Settings.rate  # <- here
    def results():
        first = f(1.0)
        Settings.rate = 2.0
        return first, f(1.0)
    """,
    numpy_buffer="""
    weights = np.ones(2)
    @jax.jit
    def f(x):
        return x * weights.sum()  # <- here
    def results():
        first = f(1.0)
        weights[0] = 5.0
        return first, f(1.0)
    """,
    counter="""
    calls = 0
    @jax.jit
    def f(x):
        global calls
        calls += 1  # <- here
        return x
    def results():
        return [(f(1.0), calls)[1] for _ in range(2)]
    """,
    scan_body="""
    GAIN = 1.0
    def body(carry, x):
        return carry + GAIN * x, None  # <- here
    def results():
        global GAIN
        out = []
        for GAIN in (1.0, 2.0):
            out.append(jax.lax.scan(body, 0.0, jnp.ones(2))[0])
        return out
    """,
    numpy_draw="""
    @jax.jit
    def f(x):
        return x + np.random.normal()  # <- here
    def results():
        return f(0.0), f(0.0)
    """,
    shared_generator="""
    rng = np.random.default_rng(0)
    def noise():
        return rng.normal()  # <- here
    def results():
        return jax.lax.scan(lambda c, _: (c, noise()), 0, None, length=2)[1]
    """,
    clock="""
    START = time.perf_counter()
    @jax.jit
    def f(x):
        return x + (time.perf_counter() - START)  # <- here
    def results():
        return f(0.0), f(0.0)
    """,
)
def test_what_is_reported_really_freezes(case):
    """`results()` gives two values, which differ in plain Python."""
    code = program(HEAD, case)
    for found in assert_marked(code, RULE):
        assert "traces" in found.traced_by
    first, second = load(code).results()
    assert first == second
    with jax.disable_jit():
        first, second = load(code).results()
    assert first != second


def test_all_rows_of_a_vmap_share_a_draw():
    code = program(HEAD, "jitter = jax.vmap(lambda x: x + random.random())  # <- here")
    assert "all rows" in assert_marked(code, RULE)[0].message
    assert len(np.unique(load(code).jitter(jnp.zeros(3)))) == 1


@named(
    uncalled_dict_update="""
    OPTIONS = {"rate": 1.0}
    def configure(**options):
        OPTIONS.update(options)
    @jax.jit
    def f(x):
        return x * OPTIONS["rate"]  # <- here
    """,
    flag="""
    TRAINING = True
    def evaluate(x):
        global TRAINING
        TRAINING = False
        return f(x)
    @jax.jit
    def f(x):
        return x / 2 if TRAINING else x  # <- here
    """,
    growing_list="""
    GAINS = [1.0]
    def add_gain(gain):
        GAINS.append(gain)
    f = jax.jit(lambda x: x * sum(GAINS))  # <- here
    """,
    record="""
    from types import SimpleNamespace
    config = SimpleNamespace(rate=1.0, width=2)
    def decay():
        config.rate /= 2
    @jax.jit
    def f(x):
        x = x * config.width
        return x * config.rate  # <- here
    """,
    compiled_bound_method="""
    class Agent:
        def __init__(self):
            self.epsilon = 1.0
            self.act = jax.jit(self._act)
        def _act(self, q):
            return q + self.epsilon  # <- here
        def decay(self):
            self.epsilon *= 0.9
    """,
    unseeded_generator_and_date="""
    @jax.jit
    def f(x):
        x = x + np.random.default_rng().normal()  # <- here
        return x + datetime.datetime.now().second  # <- here
    """,
    set_before_the_first_call="""
    SCALE = 1.0
    SCALE *= 2
    def set_scale(value):
        global SCALE
        SCALE = value
    @jax.jit
    def f(x):
        return x * SCALE
    def main():
        set_scale(3.0)
        for _ in range(100):
            f(1.0)
    if __name__ == "__main__":
        main()
    """,
    traced_anew="""
    SCALE = 1.0
    def set_scale(value):
        global SCALE
        SCALE = value
    def total(xs):
        return jax.lax.scan(lambda c, x: (c + SCALE * x, None), 0.0, xs)[0]
    def sweep(x):
        for rate in (1.0, 2.0):
            f = jax.jit(lambda v: v * rate)
            x = f(x)
        return x
    """,
    changed_between_calls_that_trace_anew="""
    class Params:
        rate = 1.0
    def total(params, xs):
        return jax.lax.scan(lambda c, x: (c + params.rate * x, None), 0.0, xs)[0]
    params = Params()
    total(params, jnp.ones(2))
    params.rate = 2.0
    total(params, jnp.ones(2))
    """,
    a_new_object_each_time="""
    class Model:
        @partial(jax.jit, static_argnums=0)
        def f(self, x):
            return x * self.rate
    for rate in (1.0, 2.0):
        model = Model()
        model.rate = rate
        model.f(1.0)
    """,
    only_differentiated="""
    SCALE = 1.0
    def set_scale(value):
        global SCALE
        SCALE = value
    slope = jax.grad(lambda x: x * SCALE + np.random.normal())
    """,
    cache_cleared="""
    SCALE = 1.0
    def set_scale(value):
        global SCALE
        SCALE = value
        f.clear_cache()
    @jax.jit
    def f(x):
        return x * SCALE
    """,
    hashed_by_value="""
    class Model:
        def __init__(self):
            self.rate = 1.0
        def decay(self):
            self.rate /= 2
        def __hash__(self):
            return hash(self.rate)
        @partial(jax.jit, static_argnums=0)
        def f(self, x):
            return x * self.rate
    """,
    seeded_inside="""
    @jax.jit
    def project(x):
        rng = np.random.RandomState(0)
        return x @ rng.normal(size=(3, 3)) + np.random.default_rng(1).normal()
    """,
    in_a_callback="""
    def draw(x):
        return np.float32(np.random.normal() + time.time())
    f = jax.jit(lambda x: jax.experimental.io_callback(draw, x, x))
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)


def test_follows_state_across_modules():
    write("RATE = 1.0\nOPTIONS = {'gain': 1.0}", "settings.py")
    write(
        """
        import module, settings
        def train(x):
            for step in range(100):
                settings.RATE = 1 / (step + 1)
                settings.OPTIONS["gain"] = step
                x = module.f(x)
        """,
        "train.py",
    )
    code = """
    import jax, settings
    from settings import OPTIONS, RATE
    @jax.jit
    def f(x):
        x = x * RATE
        x = x * OPTIONS["gain"]  # <- here
        return x * settings.RATE  # <- here
    """
    assert "at train.py:4" in assert_marked(code, RULE)[1].message


def test_a_test_that_patches_a_constant_changes_nothing():
    write("import module\ndef test_f():\n    module.RATE = 2.0", "test_module.py")
    assert not findings("import jax\nRATE = 1.0\nf = jax.jit(lambda x: x * RATE)", RULE)
