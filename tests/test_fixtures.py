"""Runs each rule over its folder in `fixtures/`.

`NAME.before.py` must become `NAME.after.py`, and the `results()` of both must agree. In
`NAME.stay.py` the rule must find nothing.
"""

from pathlib import Path

import pytest
from support import assert_behaves_the_same, findings, rewritten

import isomod

FIXTURES = Path(__file__).with_name("fixtures")


def cases(pattern):
    paths = sorted(FIXTURES.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


@cases("*.before.py")
def test_becomes_its_after_file_and_behaves_the_same(path):
    before = path.read_text()
    after = rewritten(before, path.parent.name)
    assert after == path.with_name(path.name.replace(".before.", ".after.")).read_text()
    assert_behaves_the_same(before, after, lambda module: module.results())


@cases("*.stay.py")
def test_good_code_is_not_reported(path):
    assert not findings(path.read_text(), path.parent.name)


@pytest.mark.parametrize("rule", isomod.all_rules(), ids=lambda rule: rule.name)
def test_every_rule_has_fixtures(rule):
    assert list((FIXTURES / rule.name).glob("*.stay.*"))
