import dataclasses

import pytest
from keys_support import with_imports
from planting import plant, verifier_for, verify
from support import write

import isomod
from isomod.results import Verdict
from isomod.rewrite import KeyParameter, NewKeys

EXAMPLE = '\n\nif __name__ == "__main__":\n    run(jr.PRNGKey(0))\n'
DRAWS = """
def run(key):
    a = jr.normal(key)
    return a + jr.normal(key) + 0.9 * jr.uniform(key)
"""
WALK = """
@jax.jit
def run(key):
    def body(carry, _):
        key, x = carry
        return (key, x + jr.normal(key)), x

    return jax.lax.scan(body, (key, 0.0), length=3)[1]
"""
HIDDEN = """
def run():
    return jr.normal(jr.key(0))
"""


def fix(code, rule, **settings):
    write(with_imports(code))
    (found,) = isomod.fix(["."], isomod.Settings(select=(rule,), **settings)).findings
    return found.fix


def verify_planted(code, old, new, **fields):
    """Observes the whole body of `run`, as the codemods do."""
    text = write(with_imports(code)).read_text()
    rewrite = plant(old, new, **fields)
    start = text.index("\n", text.index("def run")) + 1
    end = text.index("\n\n\nif __name__") if "__name__" in text else len(text) - 1
    (region,) = rewrite.regions
    body = dataclasses.replace(region.span, start=start, end=end)
    rewrite = dataclasses.replace(rewrite, regions=(dataclasses.replace(region, span=body),))
    if "key_parameters" in fields:
        function = dataclasses.replace(body, start=text.index("def run"))
        rewrite = dataclasses.replace(rewrite, key_parameters=(KeyParameter(function, "key"),))
    return verify(rewrite, run=("python module.py",))


def test_a_right_fix_is_keys_only_and_needs_unsafe_fixes():
    found = fix(WALK + EXAMPLE, "key-reuse", run=("python module.py",))
    assert found.verification.verdict is Verdict.KEYS_ONLY
    assert not found.applied
    assert "seeded results will move (--unsafe-fixes" in found.held_back


def test_a_key_that_is_handed_on_is_keys_only():
    code = """
        def run(key):
            new, sub = jr.split(key)
            return key, jr.normal(sub)

        run(jr.key(0))
        """
    found = fix(code, "key-not-returned", run=("python module.py",), unsafe_fixes=True)
    assert found.verification.verdict is Verdict.KEYS_ONLY
    assert found.applied


@pytest.mark.parametrize(
    ("code", "old", "new", "reason"),
    [
        pytest.param(
            DRAWS,
            "a = jr.normal(key)",
            "key, sub = jr.split(key)\n    a = jr.normal(sub)",
            "still goes to both `normal` in `run` and `uniform` in `run`",
            id="a partial fix",
        ),
        pytest.param(
            WALK,
            "return (key, x + jr.normal(key)), x",
            "_, sub = jr.split(key)\n        return (key, x + jr.normal(sub)), x",
            "still goes to both `split` in `body` and `split` in `body`",
            id="a carry key that does not advance",
        ),
        pytest.param(
            DRAWS,
            "return a + jr.normal(key) + 0.9 * jr.uniform(key)",
            "return a + jr.normal(jr.fold_in(key, 1)) + 0.9001 * jr.uniform(jr.fold_in(key, 2))",
            "with the old keys replayed",
            id="a fix that also changes a constant",
        ),
    ],
)
def test_a_wrong_fix_is_rejected(code, old, new, reason):
    result = verify_planted(code + EXAMPLE, old, new, new_keys=NewKeys())
    assert result.verdict is Verdict.DIFFERS
    assert reason in result.reason


def test_a_run_in_which_the_original_repeats_no_key_shows_nothing():
    code = "def run(key):\n    return [jr.normal(key) for _ in range(1)]\n"
    found = fix(code + EXAMPLE, "key-reuse", run=("python module.py",))
    assert found.verification.verdict is Verdict.UNVERIFIED
    assert "never made the original consume a key twice" in found.verification.reason


def test_an_exposed_key_keeps_the_bits_and_another_changes_them():
    found = fix(HIDDEN + "\nrun()\n", "hidden-key", run=("python module.py",))
    assert found.verification.verdict is Verdict.IDENTICAL
    assert "another key changed the draws" in found.verification.notes
    assert found.applied


def test_a_key_parameter_that_does_nothing_is_not_verified():
    code = HIDDEN.replace("run()", "run(key=None)") + '\n\nif __name__ == "__main__":\n    run()\n'
    result = verify_planted(code, "jr.key(0)", "jr.key(0 + 0)", key_parameters=())
    assert result.verdict is Verdict.UNVERIFIED
    assert "the same results with another key" in result.reason


def test_fixes_that_together_derive_one_key_twice_are_not_both_kept():
    code = """
        def inner(key, n):
            return [jr.bits(key) for i in range(n)]

        def run(key):
            return inner(key, 1), jr.bits(key=key)

        inner(jr.PRNGKey(1), 2), run(jr.PRNGKey(0))
        """
    write(with_imports(code))
    verifier = verifier_for(
        plant("jr.bits(key)", "jr.bits(jr.fold_in(key, i))", new_keys=NewKeys()),
        plant("jr.bits(key=key)", "jr.bits(jr.fold_in(key, 0))", new_keys=NewKeys()),
        run=("python module.py",),
    )
    assert {result.verdict for result in verifier.verify_each()} == {Verdict.KEYS_ONLY}
    (dropped,) = verifier.verify_together([0, 1]).values()
    assert "a key still goes to both" in dropped.reason
