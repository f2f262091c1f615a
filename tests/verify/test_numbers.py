"""How two records are compared, without any run."""

import numpy as np
import pytest
from support import named

from isomod import Verdict
from isomod.verify.compare import compare
from isomod.verify.process import Ending, Exit
from isomod.verify.rounding import may_be_rounding, rule_on
from isomod.verify.runs import Record, Run
from isomod.verify.runtime.snapshot import Snapshot
from isomod.verify.runtime.values import inline, summary_of

DRAWS = np.random.default_rng(0).normal(size=600)
NUDGED = DRAWS * (1 + 1e-7 * np.random.default_rng(1).normal(size=600))


def run_of(result, dtype="float32", *, given=(1.0,), store=lambda flat, _: inline(flat)):
    def leaves(value):
        found = Snapshot(store).add("y", np.asarray(value, dtype)).leaves
        return {path: {**leaf, "kind": "JAX array"} for path, leaf in found.items()}

    record = Record(
        key="0/0", episode="", run=1, process=0, inputs=leaves(given), outputs=leaves(result)
    )
    return Run(Exit(Ending.EXITED, 0, ""), {}, [record])


def difference(old, new, dtype="float32", **options):
    runs = (run_of(side, dtype, **options) for side in (old, new))
    (found,) = compare(*runs, [0]).differences
    return found


def ruling(found, wide_old, wide_new):
    return rule_on([found], lambda: (run_of(wide_old, "float64"), run_of(wide_new, "float64")))


def test_rounding_of_signed_values_needs_no_second_look():
    assert difference(DRAWS, DRAWS + 2e-7 * DRAWS[::-1]).is_surely_rounding


@named(
    a_mask=([-1e9] * 90 + [0.5, 0.25], [-1e9] * 90 + [0.5, 0.26]),
    a_position=([7e6, 1e6, 2e5, 900, 7400], [7e6 + 0.5, 1e6, 2e5, 900.2, 7401.5]),
    one_element=(np.arange(1.0, 400), [*np.arange(1.0, 399), 399.01]),
)
def test_no_element_hides_behind(case):
    assert not difference(*case).is_surely_rounding


def test_a_summary_shows_one_channel_of_three():
    image = np.abs(np.tile(DRAWS, 50)).reshape(-1, 3)
    as_sums = {"store": lambda flat, _: {**inline(summary_of(flat)), "is_summary": True}}
    assert not difference(image, image * [1, 1, 1.001], **as_sums).is_surely_rounding
    assert difference(DRAWS, NUDGED, **as_sums).is_surely_rounding


@pytest.mark.parametrize(
    ("narrow", "wide", "verdict", "words"),
    [
        pytest.param((0, 2e-6), (1e-16, 3e-15), Verdict.CLOSE, "is rounding", id="residual"),
        pytest.param((0, 2e-6), (1e-16, 2.1e-6), Verdict.DIFFERS, "not rounding", id="small bug"),
        pytest.param((1e-4, 0), (1e-4, 1e-4), Verdict.DIFFERS, "lost precision", id="underflow"),
    ],
)
def test_float64_tells(narrow, wide, verdict, words):
    found = difference(*narrow)
    assert may_be_rounding(found)
    assert (ruled := ruling(found, *wide)).verdict is verdict
    assert words in ruled.reason


def test_one_step_of_half_precision_is_not_taken_for_rounding():
    found = difference(1.0, 1.001, "float16")
    assert not found.is_surely_rounding
    assert ruling(found, 1.0, 1.001).verdict is Verdict.DIFFERS
    assert ruling(found, 1.00049, 1.00049).verdict is Verdict.CLOSE
