"""For cases that mark each line to be reported with `# <- here`."""

import re
import textwrap

from support import findings, load

import isomod


def assert_marked(code, rule):
    """Returns the findings."""
    lines = textwrap.dedent(code).lstrip("\n").splitlines()
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# <- here")]
    found = findings(code, rule)
    assert [finding.line for finding in found] == marked, [finding.message for finding in found]
    return found


def program(head, case):
    return textwrap.dedent(head) + textwrap.dedent(case)


def example(rule):
    """The bad and the good example on a rule's page, loaded."""
    page = next(found.documentation for found in isomod.all_rules() if found.name == rule)
    return [load(code) for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]]
