import sys
from pathlib import Path

import jax
import pytest

from isomod.changes import comparing
from isomod.changes.programs import Programs
from isomod.verify.interpreter import Interpreter


@pytest.fixture(autouse=True)
def known_interpreter(monkeypatch):
    """Saves each test the process that would describe it."""
    python = Interpreter(Path(sys.executable), jax.__version__, True, 0)
    monkeypatch.setattr(comparing, "find_interpreter", lambda *_: python)


@pytest.fixture
def only_the_command(monkeypatch):
    """Made-up inputs would find the bugs that a test wants the command to miss."""
    monkeypatch.setattr(Programs, "trials", lambda *_, **__: iter(()))
