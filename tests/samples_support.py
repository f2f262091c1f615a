"""Small programs with known findings, for the tests of reports and of the bot."""

HEADER = "import jax\nimport jax.numpy as jnp\n"


def looping(name):
    """A function with a `jit-in-loop` finding on its last line, whose fix can be verified."""
    return f"\n\ndef {name}(rows):\n    return [jax.jit(lambda v: v * 2)(row) for row in rows]\n"


def calling(*names):
    calls = "".join(f"    {name}(jnp.arange(1.0, 5.0).reshape(2, 2))\n" for name in names)
    return f'\n\nif __name__ == "__main__":\n{calls}'


def unverifiable(name):
    """Its fix cannot be verified, so `fix` starts no child for it."""
    return f"\n\ndef {name}(rows):\n    return [open(jax.jit(abs)(row)) for row in rows]\n"
