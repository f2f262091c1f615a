import jax
import jax.numpy as jnp
from marks import assert_marked, example, program
from support import assert_same, named

RULE = "fragmented-jit"
HEAD = """
import jax
import jax.numpy as jnp

@jax.jit
def scale(x):
    return 2 * x

shift, squash = jax.jit(lambda x: x + 1), jax.jit(jnp.tanh)
"""


def test_a_step_is_three_programs_and_could_be_one():
    before, after = example(RULE)
    arguments = jnp.ones(2), jnp.eye(2)
    programs = [len(jax.make_jaxpr(m.train_step)(*arguments).eqns) for m in (before, after)]
    assert programs == [3, 1]
    assert_same(before.train_step(*arguments), after.train_step(*arguments))


@named(
    loop_body="""
        def run(x):
            for n in range(1000):
                y = scale(x)  # <- here
                z = jnp.abs(shift(y)).sum()
                x = squash(x + z)
                print(n)
    """,
    called_from_a_loop="""
        def advance(x):
            return squash(shift(scale(x)))  # <- here
        def run(x, times):
            while times:
                x, times = advance(x), times - 1
    """,
    fields="""
        class Agent:
            def __init__(self):
                self.encode, self.act = jax.jit(jnp.sin), jax.jit(jnp.cos)
            def update(self, x):
                code = self.encode(x)  # <- here
                return scale(self.act(code))
            def train(self, xs):
                for x in xs:
                    self.update(x)
    """,
    runs_once="""
        def prepare(x):
            return squash(shift(scale(x)))
    """,
    compiled_by_its_caller="""
        def step(x):
            return squash(shift(scale(x)))
        fast = jax.jit(step)
    """,
    host_decides_between="""
        def step(x):
            y = shift(scale(x))
            if y.sum() > 0:
                y = -y
            return squash(y)
    """,
    unknown_code_between="""
        def step(env, x):
            action = shift(scale(x))
            seen = env.advance(action)
            return squash(seen)
    """,
    unrelated_calls="""
        def step(x, y, z):
            a = scale(x)
            b = shift(y)
            c = squash(z)
            print(a, b, c)
    """,
    large_piece="""
        rollout = jax.jit(lambda x: jax.lax.fori_loop(0, 999, lambda _, x: x / 2, x))
        def step(x):
            return squash(rollout(scale(x)))
    """,
    static_argument="""
        head = jax.jit(lambda x, n: x[:n], static_argnums=1)
        def step(x, n):
            return squash(head(scale(x), n))
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)
