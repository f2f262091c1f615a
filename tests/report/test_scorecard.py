import json
import re

import pytest
from samples_support import HEADER, looping, printed
from support import write

REUSES_KEY = """

def noise(key):
    return jax.random.normal(key, (2,)) + jax.random.uniform(key, (2,))
"""
CHECK = ("check", "--scorecard", "--ignore=loops")


@pytest.fixture(autouse=True)
def program():
    write(HEADER + looping("apply") + REUSES_KEY + "\n\nleaves = jax.tree_leaves([])\n")


def grades():
    scores = json.loads(printed(*CHECK, "--output-format=json")[1])["scorecard"]
    return {score["category"]: (score["grade"], score["blocking"]) for score in scores}


def test_each_category_is_graded_and_only_some_block():
    expected = {
        "randomness": ("red", True),
        "legacy": ("red", False),
        "compilation": ("amber", False),
        "sharding": ("not-applicable", False),
        "cuda-types": ("not-applicable", False),
        "loops": ("not-checked", False),
    }
    assert grades().items() >= expected.items()
    write(HEADER + "key = jax.random.key(0)\n")
    assert grades()["randomness"] == ("green", False)


def test_a_file_that_cannot_be_read_may_hold_anything():
    write("broken(", "other.py")
    assert grades()["sharding"] == ("not-checked", False)


def test_text_and_markdown_say_the_same():
    status, text = printed(*CHECK)
    assert status == 1
    assert re.search(r"(?m)^randomness +red, blocking +1 finding$", text)
    assert re.search(r"(?m)^sharding +not applicable +no code for several devices$", text)
    markdown = printed(*CHECK, "--output-format=markdown")[1]
    assert "| randomness | 🔴 **red, blocking** | 1 finding |" in markdown
    assert "| sharding | ⚪ not applicable | no code for several devices |" in markdown


def test_it_is_shown_only_when_asked_for():
    assert "scorecard" not in json.loads(printed("check", "--output-format=json")[1])


def test_examples_and_tests_are_graded_apart_and_never_block():
    write(HEADER + "key = jax.random.key(0)\n")
    write(HEADER + REUSES_KEY, "examples/noise.py")
    assert grades()["randomness"] == ("green", False)
    assert "in examples, docs and tests: red, 1 finding" in printed(*CHECK)[1]
