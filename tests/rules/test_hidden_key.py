from pathlib import Path

import jax
import pytest
from keys_support import with_imports
from support import assert_behaves_the_same, decline_reason, load, rewritten, write

RULE = "hidden-key"
NOISE = "def noise():\n    return jr.normal(jr.key(0))\n\n"

# The header that `run` must get, and its code.
FIXED = {
    "def run(*sizes, key=None):": """
        def run(*sizes):
            return jr.normal(jr.PRNGKey(0), sizes)
        """,
    "def run(key='a', *, rng=None):": """
        KEYS = jr.split(jr.key(1))

        def run(key='a'):
            return {key: [jr.normal(jr.fold_in(KEYS[0], i)) for i in range(2)]}['a'][1]
        """,
    "def run(n=1, /, *, run_key=None, **options):": """
        def run(n=1, /, **options):
            return jr.normal(jr.key(0)) + options.get("key", n)
        """,
    "def run(*, scale=2, key=None):": """
        SEED = 3

        def run(*, scale=2):
            return jr.normal(jr.key(SEED)) + scale * jr.normal(jr.key(4))
        """,
    "def run(n=2, *, rng=None):": """
        def run(n=2):
            rng = jr.key(0)

            def body(x, i):
                return x + jr.normal(jr.fold_in(rng, i)), None

            return jax.lax.scan(body, 0.0, jnp.arange(n))[0]
        """,
    "def run(*, key=None):": """
        class Layer:
            def __init__(self):
                self.weight = jr.normal(jr.key(0))

        class Wide(Layer):
            def __init__(self):
                super().__init__()

        def run():
            return Wide().weight
        """,
}

DECLINED = {
    "advances": """
        _key = jr.key(0)

        def run():
            global _key
            _key, sub = jr.split(_key)
            return jr.normal(sub)
        """,
    "advances `_calls`": """
        _calls = 0

        def run():
            global _calls
            _calls += 1
            return jr.normal(jr.key(_calls))
        """,
    "advances `_stream`": """
        _stream = jr.key(0)

        def next_key():
            global _stream
            _stream, sub = jr.split(_stream)
            return sub
        """,
    "may depend on the signature": "@jax.custom_jvp\n" + NOISE,
    "no keyword-only": NOISE + "smooth = jax.custom_vjp(noise)\n",
    "fixed arguments": """
        class Data:
            def __getitem__(self, i):
                return jr.normal(jr.key(0))
        """,
    "may not exist": """
        def run(noisy):
            return jr.normal(key) if noisy else 0.0

        if __name__ == "__main__":
            key = jr.key(0)
        """,
}

UNTHREADED = {
    "twice": "def run():\n    return noise() + noise()\n",
    "in a loop": "def run():\n    return [noise() for _ in range(2)]\n",
    "with a key of its own": "def run(k=jr.key(1)):\n    return noise() + jr.normal(k)\n",
    "a generated constructor": (
        "import dataclasses\n\nclass Base:\n    def __init__(self):\n        self.x = noise()\n\n"
        "@dataclasses.dataclass\nclass Child(Base):\n    x: int = 1\n\n"
        "def run():\n    return Child().x\n"
    ),
    "main": "def main():\n    return noise()\n\nrun = main\n",
}


@pytest.mark.parametrize("header", FIXED)
def test_old_calls_keep_their_bits_and_another_key_changes_them(header):
    before = with_imports(FIXED[header])
    after = rewritten(before, RULE)
    assert header in after
    old, new = load(before).run, load(after).run
    name = list(new.__kwdefaults__)[-1]
    assert old() == new()
    assert old() != new(**{name: jax.random.key(99)})


@pytest.mark.parametrize("reason", DECLINED)
def test_a_fix_that_could_go_wrong_is_declined(reason):
    assert reason in decline_reason(with_imports(DECLINED[reason]), RULE)


@pytest.mark.parametrize("name", UNTHREADED)
def test_threading_stops_where_one_key_would_not_do(name):
    before = with_imports(NOISE + UNTHREADED[name])
    after = rewritten(before, RULE)
    assert after.endswith("def " + UNTHREADED[name].rpartition("def ")[2])
    assert_behaves_the_same(before, after, lambda module: module.run())


def test_the_key_is_threaded_across_files_but_not_into_tests():
    test = "from module import noise\n\ndef test_it():\n    assert noise()\n"
    write("import module\n\ndef sample(x):\n    return x + module.noise()\n", "model.py")
    write(test, "test_model.py")
    rewritten(with_imports(NOISE), RULE)
    assert "(x, *, key=None):\n    return x + module.noise(key=key)" in Path("model.py").read_text()
    assert Path("test_model.py").read_text() == test


def test_an_override_outside_the_project_is_not_handed_the_key():
    code = """
        class Base:
            def draw(self):
                return jr.normal(jr.key(0))

            def run(self):
                return self.draw()
        """
    base = load(rewritten(with_imports(code), RULE)).Base
    assert type("Own", (base,), {"draw": lambda self: 1})().run() == 1


def test_a_global_that_is_reseeded_later_still_counts():
    code = """
        KEY = jr.key(0)

        def run():
            return jr.normal(KEY)
        """
    after = load(rewritten(with_imports(code), RULE))
    after.KEY = jax.random.key(5)
    assert after.run() == jax.random.normal(after.KEY)


def test_a_jitted_function_that_froze_a_reseeded_global_keeps_its_one_trace():
    before = with_imports(
        """
        KEY = jr.key(0)

        def seed(value):
            global KEY
            KEY = jr.key(value)

        @jax.jit
        def noise():
            return jr.normal(KEY)

        def run():
            return noise()
        """
    )
    after = rewritten(before, RULE)
    assert_behaves_the_same(before, after, lambda m: (m.noise(), m.seed(1), m.run()))
