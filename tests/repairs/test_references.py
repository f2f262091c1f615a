"""The verifier on repairs, right and wrong. Each kind shares its runs, which are slow."""

import dataclasses

import pytest
from planting import verifier_for
from repairs_support import module
from support import write

import isomod
from isomod.engine.checking import finding, matches
from isomod.engine.proposals import propose
from isomod.engine.rules import selected_rules
from isomod.engine.targets import targets
from isomod.verify.verifier import Verifier


@pytest.fixture
def verdicts(monkeypatch):
    """Verifies the fix of each function, after putting the given mistake into it."""
    settle = Verifier._settle
    # The functions are independent, so a failing batch need not be halved.
    monkeypatch.setattr(Verifier, "_settle", lambda self, *given: settle(self, *given[:2], ()))
    monkeypatch.setattr(Verifier, "_trials", lambda *_: iter(()))

    def run(code, **mistakes):
        write(module(code))
        settings = isomod.Settings(select=("inplace-update", "traced-branch", "unstable-math"))
        (codebase,), rewrites = targets(["."], settings, []).python, {}
        for rule, match in matches(codebase, selected_rules(settings), []):
            found = finding(rule, match, match.module.source, 0)
            rewrite = propose(codebase, rule, match, found, {}).rewrite
            name = match.module.function(match.node).name
            rewrites[name] = spoiled(rewrite, *mistakes[name]) if name in mistakes else rewrite
        results = verifier_for(*rewrites.values(), run=("python module.py",)).verify_each()
        return dict(zip(rewrites, results, strict=True))

    return run


def spoiled(rewrite, right, wrong):
    assert sum(edit.text.count(right) for edit in rewrite.edits) == 1, rewrite.edits
    edits = (dataclasses.replace(e, text=e.text.replace(right, wrong)) for e in rewrite.edits)
    return dataclasses.replace(rewrite, edits=tuple(edits))


def assert_verdict(result, verdict, words):
    text = " ".join([result.reason or "", *result.notes])
    assert result.verdict == verdict and words in text, f"{result.verdict}: {text}"


FAILING = """
    def right(x):
        return jnp.sqrt(x) if x > 0 else x

    def swapped(x):
        return 2 * x if x > 0 else x

    def nan_gradient(x):
        return jnp.sqrt(x) if x > 0 else x

    def still_python(x):
        return 3 * x if x > 0 else x

    def one_way(x):
        return 4 * x if x < 100 else x

    def updated(x):
        y = x + jnp.zeros(2)
        y[0] += x
        return y.sum()

    def counted_twice(x):
        y, at = x + jnp.zeros(2), jnp.array([0, 0])
        y[at] += x
        return y.sum()

    def lost_alias(x):
        y = x + jnp.zeros(2)
        z = globals().setdefault("kept", locals())["y"]
        globals().pop("kept")
        y[0] = 1
        return y.sum() + z.sum()

    branching = [right, swapped, nan_gradient, still_python, one_way]
    jax.jit(right), jax.jit(swapped), jax.jit(nan_gradient), jax.jit(still_python), jax.jit(one_way)
    for f in [*branching, updated, counted_twice, lost_alias]:
        try:
            for x in (jnp.float32(2), jnp.float32(-1)):
                f(x), jax.grad(f)(x)
            jax.jit(f)(x)
        except TypeError:
            pass
"""


def test_repairs_of_code_that_fails(verdicts):
    results = verdicts(
        FAILING,
        swapped=("x > 0", "x <= 0"),
        nan_gradient=(
            "jax.lax.cond(x > 0, lambda: jnp.sqrt(x), lambda: x)",
            "jnp.where(x > 0, jnp.sqrt(x), x)",
        ),
        still_python=("x > 0", "bool(x > 0)"),
        counted_twice=("set(y[at] + x)", "add(x)"),
    )
    assert_verdict(results["right"], "identical", "also under a gradient")
    assert_verdict(results["swapped"], "differs", "against the original with jit off")
    assert_verdict(results["nan_gradient"], "differs", "is now nan")
    assert_verdict(results["still_python"], "differs", "with jit on, the rewritten code raised")
    assert_verdict(results["one_way"], "unverified", "did not take every branch")
    assert_verdict(results["updated"], "identical", "NumPy's in-place semantics")
    assert_verdict(results["counted_twice"], "differs", "`y` at [0] was 4 and is now 6")
    assert_verdict(results["lost_alias"], "differs", "the return value was 6 and is now 7")


UNSTABLE = """
    def right(x):
        return jnp.log(jnp.exp(x).sum(-1))

    def wrong_axis(x):
        return jnp.log(jnp.exp(x).sum(0))

    def still_unstable(x):
        return jnp.log(1 + jnp.exp(x))

    def clipped(x):
        return jnp.log1p(jnp.exp(x))

    for f in (right, wrong_axis, still_unstable, clipped):
        f(jnp.array([[0.5, -1.0], [2.0, 1.5]]))
"""


def test_repairs_of_unstable_formulas(verdicts):
    results = verdicts(
        UNSTABLE,
        wrong_axis=("axis=0", "axis=1"),
        still_unstable=("jax.nn.softplus(x)", "jnp.log1p(jnp.exp(x))"),
        clipped=("softplus(x)", "softplus(jnp.minimum(x, 50))"),
    )
    assert_verdict(results["right"], "close", "on extreme operands")
    assert_verdict(results["wrong_axis"], "differs", "the return value at")
    assert_verdict(results["still_unstable"], "differs", "is not finite")
    assert_verdict(results["clipped"], "differs", "the original in float64 gives")
