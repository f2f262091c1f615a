import re
from pathlib import Path

import pytest
from cuda_support import cuda_findings, cuda_rewritten

import isomod

FIXTURES = Path(__file__).parents[1] / "fixtures"
CUDA_RULES = [rule for rule in isomod.all_rules() if rule.language == "cuda"]


@pytest.mark.parametrize("rule", CUDA_RULES, ids=lambda rule: rule.name)
def test_the_example_is_what_the_rule_finds(rule):
    before, after = re.findall(r"```cuda\n(.*?)```", rule.documentation, re.DOTALL)[:2]
    assert cuda_findings(before, rule.name)
    assert not cuda_findings(after, rule.name)
    if rule.fixes != "never":
        assert cuda_rewritten(before, rule.name) == (after, [])


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.stay.cu")), ids=lambda p: p.parent.name)
def test_good_code_is_not_reported(path):
    assert not cuda_findings(path.read_text(), path.parent.name)
