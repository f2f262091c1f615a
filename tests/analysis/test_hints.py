"""A name or a comment may lower a finding's severity, but no error disappears because of one."""

import ast
import random
import re
from pathlib import Path

import pytest
from support import findings

import isomod
from isomod.analysis.hints import Hint

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = """eps xs flags params state cache config main train init benchmark dispatch compile warmup
    depth layers batch_index max_value shifted dummy fixed_noise rngs table history debug""".split()
COMMENTS = [
    "BUG: the same key is passed to both draws.",
    "The same key on purpose, for common random numbers.",
    "Only the dispatch overhead, before compilation.",
    "A deliberate dummy, which is arbitrary. Saves memory.",
]
RULES = [r for r in isomod.all_rules() if r.language == "python" and r.severity == "error"]
every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


def faulty_programs(rule):
    """The rule's page and fixtures, with one statement to a line, and the lines of their errors."""
    page = re.search(r"```python\n(.*?)```", rule.documentation, re.DOTALL)[1]
    # The page's benchmark keeps its result, which makes only a warning.
    page = page.replace("return seconds, y", "return seconds")
    # So does a setter that nothing calls.
    page += "for x in xs:\n    probabilities(x)\n    anneal(0.9)" if "anneal" in page else ""
    fixtures = (path.read_text() for path in sorted((FIXTURES / rule.name).glob("*.before.py")))
    programs = {}
    for code in (ast.unparse(ast.parse(text)) for text in (page, *fixtures)):
        if lines := {
            f.line for f in findings(code, rule.name, cache=False) if f.severity == "error"
        }:
            programs[code] = lines
    assert programs
    return programs.items()


def reported_lines(code, rule):
    return {found.line for found in findings(code, rule.name, cache=False)}


def renamed(code, chance):
    """Names that are also spelled as a keyword, an attribute or a text keep their meaning."""
    tree = ast.parse(code)
    fields = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}
    nodes = [node for node in ast.walk(tree) if type(node) in fields]
    bound = {
        getattr(node, fields[type(node)])
        for node in nodes
        if not isinstance(getattr(node, "ctx", None), ast.Load)
    }
    free = [name for name in NAMES if not re.search(rf"\b{name}\b", code)]
    chance.shuffle(free)
    pattern = r"[.']{0}\b|\b{0}=|(global|nonlocal|import) .*\b{0}\b"
    olds = [old for old in sorted(bound) if not re.search(pattern.format(old), code)]
    chance.shuffle(olds)
    news = dict(zip([old for old in olds if old not in ("_", "self")], free, strict=False))
    for node in nodes:
        old = getattr(node, fields[type(node)])
        setattr(node, fields[type(node)], old if old.startswith("__") else news.get(old, old))
    return ast.unparse(tree)


@every_rule
def test_renaming_variables_removes_no_error(rule):
    chance = random.Random(0)
    for code, lines in faulty_programs(rule):
        for variant in (renamed(code, chance) for _ in range(6)):
            assert reported_lines(variant, rule) >= lines, variant


@every_rule
def test_a_comment_removes_no_error(rule):
    for code, lines in faulty_programs(rule):
        for comment in COMMENTS:
            variant = "".join(f"{line}  # {comment}\n" for line in code.splitlines())
            assert reported_lines(variant, rule) >= lines, variant


@every_rule
@pytest.mark.parametrize("fits", [True, False])
def test_no_guess_removes_an_error(rule, fits, monkeypatch):
    programs = faulty_programs(rule)
    monkeypatch.setattr(Hint, "fits", lambda *_: fits)
    for code, lines in programs:
        assert reported_lines(code, rule) >= lines, code
