import importlib.util
import re
import runpy
from pathlib import Path

import pytest
from support import findings, rewritten

import isomod
from isomod.engine import rules

REPOSITORY = Path(__file__).parents[1]
PYTHON_RULES = [rule for rule in isomod.all_rules() if rule.language == "python"]
every_rule = pytest.mark.parametrize("rule", PYTHON_RULES, ids=lambda rule: rule.name)


@every_rule
def test_the_example_is_what_the_rule_does(rule):
    before, after = re.findall(r"```python\n(.*?)```", rule.documentation, re.DOTALL)[:2]
    assert findings(before, rule.name)
    assert not findings(after, rule.name)
    if rule.fixes != "never":
        # A line such as `...  # the helper` stands for code that is too long for the page.
        shown = re.split(r"(?m)^\.\.\.  #.*$", after)
        assert re.fullmatch("(?s:.+)".join(map(re.escape, shown)), rewritten(before, rule.name))


@every_rule
def test_a_rule_has_a_codemod_if_it_says_that_it_fixes(rule):
    codemod = importlib.util.find_spec(f"isomod.codemods.{rule.name.replace('-', '_')}")
    assert (codemod is None) == (rule.fixes == "never")


def test_the_rules_page_is_current():
    page = runpy.run_path(str(REPOSITORY / "scripts" / "document_rules.py"))["page"]()
    assert (REPOSITORY / "docs" / "rules.md").read_text() == page, "run `make docs`"


@pytest.mark.parametrize("rule", isomod.all_rules(), ids=lambda rule: rule.name)
def test_what_is_read_of_a_matcher_is_what_it_declares(rule):
    assert rule == rules._described(rule.name, vars(rules.matcher_of(rule)), rule.language)
