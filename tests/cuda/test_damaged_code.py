import random
import re
from pathlib import Path

from support import write

import isomod

FIXTURES = Path(__file__).parents[1] / "fixtures"
RULES = [rule for rule in isomod.all_rules() if rule.category == "cuda-device"]


def damaged(code, chance):
    tokens = re.findall(r"\w+|\s+|.", code)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(tokens))
        tokens[start : start + chance.randint(0, 4)] = chance.choices(
            tokens, k=chance.randint(0, 2)
        )
    return "".join(tokens)


def test_no_review_rule_crashes_on_code_that_is_half_edited():
    chance = random.Random(0)
    examples = [re.search(r"```cuda\n(.*?)```", r.documentation, re.DOTALL)[1] for r in RULES]
    examples += [p.read_text() for r in RULES for p in sorted((FIXTURES / r.name).glob("*.cu"))]
    for number in range(240):
        write(damaged(examples[number % len(examples)], chance), f"kernel_{number}.cu")
    report = isomod.check(["."], isomod.Settings(select=("cuda-device",)))
    assert not report.errors
    assert {finding.rule for finding in report.findings} == {rule.name for rule in RULES}
