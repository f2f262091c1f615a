"""Imported by the `sitecustomize` of a measured run, in each Python process of the command."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from .. import failures
from . import meter

meter.start()
failures.watch()

# The environment may have a `sitecustomize` of its own, which that of the run now hides.
_others = [folder for folder in sys.path if Path(folder) != Path(__file__).parents[2]]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
