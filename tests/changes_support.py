"""Commits a project, changes it, and verifies the change."""

import re
import textwrap
from pathlib import Path

from git_support import commit
from support import write

import isomod
from isomod.changes.working_tree import review


def committed(**files):
    """A `__` in a keyword stands for a slash, and each file is Python."""
    commit(Path.cwd(), {path_of(name): textwrap.dedent(code) for name, code in files.items()})


def path_of(name):
    return f"{name.replace('__', '/')}.py".replace("/init.py", "/__init__.py")


def edit(name, *pairs):
    path = Path(path_of(name))
    text = path.read_text()
    for old, new in pairs:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path.write_text(text)


def reviewed(ref="HEAD", **settings):
    return review(Path.cwd(), ref, isomod.Settings(**settings), lambda _: None)


def results(driver=None, **settings):
    """By name, or by file where there is none. `driver` is a new script to run."""
    if driver:
        write(driver, "drive.py")
        settings["run"] = ("python drive.py",)
    return {o.name or o.path.name: o.verification for o in reviewed(**settings).outcomes}


def verdicts(found):
    return {name: result.verdict.value for name, result in found.items()}


def listing(name):
    """A file as docs/extending.md shows it."""
    page = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
    return re.search(rf"`{name}`:\n\n```\w+\n(.*?)```", page, re.DOTALL)[1]
