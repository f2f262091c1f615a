import textwrap

import jax.numpy as jnp
import numpy as np
from support import (
    assert_behaves_the_same,
    decline_reason,
    findings,
    named,
    rewrite_project,
    rewritten,
    write,
)

RULE = "jit-in-loop"
HEADER = "import functools\n\nimport jax\nimport jax.numpy as jnp\nimport numpy as np\n\n"
ROWS = jnp.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0], [2.0, 2.5, -3.0]])


def module(code):
    return HEADER + textwrap.dedent(code)


@named(
    same_function=(
        """
        def double(v):
            return 2 * v
        def f(rows):
            out = []
            for row in rows:
                out.append(jax.jit(double)(row))
            return out
        """,
        "    jitted_double = jax.jit(double)\n    for row",
    ),
    comprehension=(
        """
        def f(rows):
            return [jax.jit(lambda v: v * row)(rows[0]) for row in rows]
        """,
        "[jitted_fn(rows[0], row) for row in rows]",
    ),
    decorated_def_with_changing_capture=(
        """
        def f(rows):
            total = jnp.ones(3)
            for row in rows:
                @jax.jit
                def step(v):  # one step
                    return jnp.tanh(v) + row

                total = step(total)
            return total
        """,
        "def step(v, row):  # one step",
    ),
    helper_def_under_grad=(
        """
        def f(rows):
            w = jnp.ones(3)
            for row in rows:
                def loss(p):
                    return jnp.sum((p - row) ** 2)
                w = w - 0.1 * jax.jit(jax.grad(loss))(w)
            return w
        """,
        "jitted_loss(w, row)",
    ),
    partial_keyword=(
        """
        def shift(v, by):
            return v + by
        def f(rows):
            return [jax.jit(functools.partial(shift, by=row))(rows[0]) for row in rows]
        """,
        "jitted_shift(rows[0], by=row)",
    ),
    partial_position=(
        """
        def project(basis, v):
            return jnp.dot(basis, v)
        def f(rows):
            out = []
            for row in rows:
                g = jax.jit(functools.partial(project, row))
                out.append(g(rows[0]))
            return out
        """,
        "g(row, rows[0])",
    ),
    carry_is_captured=(
        """
        def f(rows):
            state = jnp.ones(3)
            for row in rows:
                state = jax.jit(lambda v: v * state)(row)
            return state
        """,
        "state = jitted_fn(row, state)",
    ),
    call_with_keywords=(
        """
        def f(rows):
            return [jax.jit(lambda v: v - row)(v=rows[0]) for row in rows]
        """,
        "jitted_fn(v=rows[0], row=row)",
    ),
    both_of_two_loops=(
        """
        def f(rows):
            out = []
            for _ in range(2):
                for row in rows:
                    out.append(jax.jit(lambda v: v + 1)(row))
            return out
        """,
        "    jitted_fn = jax.jit(lambda v: v + 1)\n    for _ in",
    ),
    name_is_taken=(
        """
        def f(rows):
            jitted_fn = 3
            return [jax.jit(lambda v: v * jitted_fn)(row) for row in rows]
        """,
        "jitted_fn_2 = ",
    ),
    only_statement_of_a_block=(
        """
        def f(rows):
            out = []
            for row in rows:
                try:
                    g = jax.jit(lambda v: -v)
                finally:
                    out.append("made")
                out.append(g(row))
            return out
        """,
        "try:\n            pass\n",
    ),
    string_inside_moved_code=(
        '''
        def f(rows):
            out = []
            for row in rows:
                @jax.jit
                def g(v):
                    return v * len("""a
                    b""")
                out.append(g(row))
            return out
        ''',
        '\n            b""")',
    ),
    nested_sites=(
        """
        def f(rows):
            return [jax.jit(lambda a: a + 1)(jax.jit(lambda b: b * 2)(row)) for row in rows]
        """,
        "[jitted_fn(jitted_fn_2(row)) for",
    ),
    method_that_reads_settled_state=(
        """
        class Model:
            def __init__(self):
                self.gain, self.steps = 2.0, 0
            def apply(self, v):
                return self.gain * v
            def run(self, rows):
                out = []
                for row in rows:
                    out.append(jax.jit(self.apply)(row))
                    self.steps += 1
                return out, self.steps
        def f(rows):
            return Model().run(rows)
        """,
        "jitted_apply = jax.jit(self.apply)",
    ),
    while_condition=(
        """
        def f(rows):
            v = jnp.abs(rows).sum()
            while jax.jit(lambda u: u > 1)(v):
                v = v / 2
            return v
        """,
        "while jitted_fn(v):",
    ),
    one_argument_per_line=(
        """
        def f(rows):
            out = []
            for row in rows:
                g = jax.jit(
                    lambda a, b: a * b + row,
                )
                out.append(g(
                    rows[0],
                    rows[0],  # twice
                ))
            return out
        """,
        "            row,",
    ),
)
def test_hoists(case):
    before, expected = module(case[0]), case[1]
    after = rewritten(before, RULE)
    assert expected in after
    assert not findings(after, RULE)
    calls = (lambda m, n=n: m.f(ROWS[:n]) for n in (3, 1, 0))
    assert_behaves_the_same(before, after, *calls, lambda m: m.f(np.asarray(ROWS, np.float16)))


def loop(statement, above="pass", below="pass", outside=""):
    return HEADER + (
        f"{textwrap.dedent(outside)}\ndef f(rows, cfg, g=None):\n    {above}\n"
        f"    for i, row in enumerate(rows):\n        y = {statement}\n        {below}\n"
    )


@named(
    python_arithmetic=(loop("jax.jit(lambda v: v * 2 ** -i)(row)"), "Python value"),
    slice_bound=(loop("jax.jit(lambda v: v[:i])(row)"), "Python value"),
    branch=(loop("jax.jit(lambda v: v if i else -v)(row)"), "Python value"),
    prints=(loop("jax.jit(lambda v: print(v))(row)"), "prints"),
    host_noise=(loop("jax.jit(lambda v: v + np.random.rand())(row)"), "randomness"),
    appends=(loop("jax.jit(lambda v: log.append(v))(row)", "log = []"), "in place"),
    dict_changes=(loop("jax.jit(lambda v: v * cfg['a'])(row)", below="cfg['a'] += 1"), "`cfg`"),
    alias_changes=(
        loop("jax.jit(lambda v: v * cfg['a'])(row)", "alias = cfg", "alias['a'] = i"),
        "`cfg`",
    ),
    view_changes=(
        loop("jax.jit(lambda v: v * w)(row)", "w = np.ones(3); head = w[:1]", "head += 1"),
        "`w`",
    ),
    callee_changes_its_argument=(
        loop(
            "jax.jit(lambda v: v * cfg['a'])(row)",
            below="decay(cfg)",
            outside="def decay(settings):\n    settings['a'] /= 2\n",
        ),
        "`cfg`",
    ),
    callee_reads_global=(
        loop(
            "jax.jit(lambda v: scaled(v))(row)",
            below="bump()",
            outside="S = 1\ndef scaled(v):\n    return v * S\n"
            "def bump():\n    global S\n    S += 1",
        ),
        "`S`",
    ),
    helper_reads_loop_variable=(
        loop("jax.jit(lambda v: helper(v))(row)", "helper = lambda v: v * i"),
        "reads `i`",
    ),
    method_called_for_effect=(
        loop("jax.jit(lambda v: v * cfg.rate)(row)", below="cfg.step()"),
        "may change",
    ),
    function_is_swapped=(
        loop("jax.jit(h)(row)", below="swap()", outside="h = abs\ndef swap():\n global h; h = -h"),
        "replaces",
    ),
    shuffled=(loop("jax.jit(lambda v: v + cfg)(row)", below="np.random.shuffle(cfg)"), "in place"),
    handed_to_unknown_code=(loop("jax.jit(lambda v: v + cfg)(row)", below="g(cfg)"), "may change"),
    may_be_none=(loop("jax.jit(jax.grad(g))(row)"), "may not be callable"),
    eager_lookup=(loop("jax.jit(functools.partial(jnp.add, cfg['a']))(row)"), "never ran"),
    would_be_mapped=(loop("jax.pmap(lambda v: v * row)(rows)"), "cannot become"),
    default_is_bound_late=(loop("jax.jit(lambda v, k=i: v * k)(row)"), "cannot become"),
    starred_options=(loop("jax.jit(lambda v: v, **cfg)(row)"), "options"),
    text_is_printed=(loop("f'{jax.jit(lambda v: v)(row)=}'"), "f-string"),
    capture_changes_before_the_call=(
        loop("jax.jit(functools.partial(jnp.add, row))", below="row = -row; y(row)"),
        "changes between",
    ),
)
def test_declines(case):
    assert case[1] in decline_reason(case[0], RULE)


def test_an_unknown_callee_becomes_an_assumption():
    write(loop("jax.jit(lambda v: cfg.apply(v))(row)"))
    (rewrite,), _ = rewrite_project(RULE)
    assert "`cfg.apply` has no side effects" in rewrite.assumptions[0]
    assert rewrite.regions[0].frozen == ("cfg",)


def test_says_whether_the_site_recompiles():
    (fresh,) = findings(loop("jax.jit(lambda v: v)(row)"), RULE)
    (same,) = findings(loop("jax.jit(jnp.sum)(row)"), RULE)
    assert "compiles again" in fresh.message
    assert "compiles once" in same.message
