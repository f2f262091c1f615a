import functools
import os
import sys
from unittest import mock

import pytest
from git_support import commit
from migration_support import TWO_RULES

from isomod import Settings
from isomod.verify.interpreter import describe_interpreter

_this_interpreter = functools.cache(lambda: describe_interpreter(sys.executable, Settings()))


@pytest.fixture(autouse=True)
def no_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    for name in ("EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def interpreter_described_once(monkeypatch):
    """Each description imports JAX in a child, and a migration asks for one per rule."""
    monkeypatch.setattr("isomod.engine.fixing.find_interpreter", lambda *_: _this_interpreter())


@pytest.fixture(autouse=True)
def no_collection(monkeypatch):
    """Unlike a worker, the tests' process holds all of JAX, which takes long to scan."""
    monkeypatch.setattr("isomod.migration.turns.gc", mock.Mock())


@pytest.fixture
def repository(tmp_path):
    commit(tmp_path / "repo", TWO_RULES)
    return tmp_path.resolve() / "repo"
