"""The loop rules with the verifier on."""

from dataclasses import replace

import pytest
from support import write

import isomod
from isomod.codemods import loop_to_scan

LOGISTIC = """
    import jax
    import jax.numpy as jnp


    def orbit(x: jax.Array):
        for _ in range(120):
            x = 1.0 - 1.9 * jnp.cos(x) * x * x + 0.1 * x
            x = jnp.sin(3.0 * x)
        return x


    if __name__ == "__main__":
        orbit(jnp.linspace(0.1, 0.9, 16))
    """


def fix_of(code):
    write(code)
    settings = isomod.Settings(select=("loops",), allow_slower=True, run=("python module.py",))
    (finding,) = isomod.fix(["."], settings).findings
    return finding.fix.verification


def test_a_chaotic_recurrence_is_verified_step_by_step(monkeypatch):
    # On a GPU the loop and the scan round alike.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    verification = fix_of(LOGISTIC)
    assert verification.verdict == "close"
    assert verification.largest_error > 1e-2
    assert verification.notes[0].startswith("verified step by step")


@pytest.mark.parametrize(("right", "wrong"), [("1.9", "1.90001"), ("x, 120", "x, 119")])
def test_steps_do_not_excuse_a_wrong_recurrence(right, wrong, monkeypatch):
    honest = loop_to_scan.rewrite

    def broken(match, editor):
        made = honest(match, editor)
        assert any(right in edit.text for edit in made.edits)
        edits = [replace(edit, text=edit.text.replace(right, wrong)) for edit in made.edits]
        return replace(made, edits=tuple(edits))

    monkeypatch.setattr(loop_to_scan, "rewrite", broken)
    assert fix_of(LOGISTIC).verdict == "differs"
