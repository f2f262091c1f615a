from pathlib import Path

from isomod.api import rule_named
from isomod.migration.message import commit_message
from isomod.results import Cost, Evidence, Finding, Fix, Verdict, Verification
from isomod.verify.judge import STOPPED_NOTE


def message(lines, seconds, **fields):
    cost = Cost(compilations=1, first_call_seconds=seconds, repeat_seconds=seconds)
    run = {"evidence": Evidence.COMMAND, "source": "`train`", "before": cost, "after": cost}
    result = Verification(verdict=Verdict.CLOSE, **run, **fields)
    fix = Fix(diff="", explanation="", measure_next="", assumptions=(), verification=result)
    shared = {"rule": "loop-to-scan", "column": 1, "message": "", "source_line": "", "fix": fix}
    findings = [Finding(path=Path("a.py").absolute(), line=line, **shared) for line in lines]
    return commit_message(rule_named("loop-to-scan"), findings, str)


def test_a_slower_machine_writes_the_same_message():
    fast = message([3, 12], 0.1, records=12, largest_error=4e-7, notes=("a limit",))
    slow = message([12, 3], 9.0, records=8, largest_error=2e-7, notes=(STOPPED_NOTE, "a limit"))
    assert fast == slow
    assert "compared up to there" in fast
    assert fast.endswith(
        "* a.py:3:1\n"
        "* a.py:12:1\n"
        "  Verdict: close, largest error at most 1e-6\n"
        "  Evidence: command: `train`\n"
        "  Notes: a limit\n"
    )
