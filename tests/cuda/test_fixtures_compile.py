"""`NAME.before.cu` must become `NAME.after.cu`, and compile to the same machine code."""

from pathlib import Path

import pytest
from cuda_support import assert_stays, cuda_fix, cuda_rewritten, needs_nvcc

import isomod

FIXTURES = Path(__file__).parents[1] / "fixtures"
REWRITE_RULES = [rule.name for rule in isomod.all_rules() if rule.category == "cuda-types"]
every_before = pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.before.cu")), ids=lambda path: path.parent.name
)


def after_text(path):
    return path.with_name(path.name.replace(".before.", ".after.")).read_text()


@every_before
def test_becomes_its_after_file(path):
    assert cuda_rewritten(path.read_text(), path.parent.name) == (after_text(path), [])


@needs_nvcc
@every_before
def test_fix_shows_that_the_machine_code_stays(path):
    found = cuda_fix(path.read_text(), select=(path.parent.name,))
    assert {(f.fix.verification.verdict, f.fix.verification.evidence) for f in found} == {
        ("identical", "machine-code")
    }
    assert Path("kernel.cu").read_text() == after_text(path)


@pytest.mark.parametrize("rule", REWRITE_RULES)
def test_good_code_is_left_alone(rule):
    assert assert_stays((FIXTURES / rule / "sound.stay.cu").read_text(), rule) == ""
