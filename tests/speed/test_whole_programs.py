import json
from pathlib import Path

from support import run_isomod, write

import isomod
from isomod.engine.payoff import Timing
from isomod.engine.site_costs import SiteCost
from isomod.migration.message import commit_message

SLOW = """
    import jax
    import jax.numpy as jnp


    def discounted(rewards, gamma):
        back = lambda total, reward: (reward + gamma * total,) * 2
        return jax.lax.scan(back, jnp.zeros(()), rewards)[1]


    def spin():
        return sum(i * i % 7 for i in range(3_000_000))


    for i in range(60):
        print(f"{discounted(jnp.ones(4) * i, 0.9).sum():.2f}")
"""


def test_profile_orders_what_it_measured_and_rewrites_nothing():
    before = write(SLOW + "    spin()\n").read_text()
    result = run_isomod("profile", "--run", "python module.py", "--output-format", "json")
    report = json.loads(result.stdout)
    first, *others = report["findings"]
    assert (first["rule"], first["line"]) == ("jit-per-call", 7)
    assert first["cost"]["recompilations"] == {"closure": 59}
    assert ("costly-line", 11) in [(found["rule"], found["line"]) for found in others]
    shares = [found["cost"]["share"] for found in report["findings"]]
    assert shares == sorted(shares, reverse=True)
    assert report["profile"][0]["compilations"] >= 60
    assert Path("module.py").read_text() == before


def test_fix_ends_with_the_gain_of_the_whole_command():
    write(SLOW)
    settings = isomod.Settings(select=("jit-per-call",), run=("python module.py",), cache=False)
    report = isomod.fix(["."], settings)
    (found,), (outcome,) = report.findings, report.outcomes
    assert "@jax.jit\ndef discounted" in Path("module.py").read_text()
    assert found.fix.payoff.compilations_after < 10 < 59 < found.fix.payoff.compilations_before
    assert outcome.result in ("same", "close") and outcome.speed.speedup > 1
    rule = next(rule for rule in isomod.all_rules() if rule.name == found.rule)
    assert "times faster on cpu" in commit_message(rule, [found], str, [outcome])


def test_a_rewrite_pays_only_if_its_site_costs_less():
    def pays(before, after, *, is_example=False):
        return Timing(SiteCost(*before), SiteCost(*after), is_example).pays

    assert pays((2.0,), (1.0,))
    assert not pays((2.0,), (1.9,))
    assert pays((0.01,), (0.01,), is_example=True)
    assert not pays((0.1,), (0.5,), is_example=True)
    assert not pays((0.01, 1, 0), (0.01, 9, 8), is_example=True)
