"""Holds the table of outdated APIs, and the recorded samples, against the installed JAX."""

import importlib
import inspect
import re
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from support import assert_same, load

from isomod.codemods.legacy import samples
from isomod.codemods.legacy.patterns import pattern_for
from isomod.errors import IsomodError
from isomod.matchers.legacy.stack import Stack
from isomod.matchers.legacy.table import Change, all_apis, read_table
from isomod.project.environment import parse_version
from isomod.project.site_packages import installed_versions

VERSIONS = installed_versions(Path(sys.prefix))
INSTALLED = Stack(
    parse_version(jax.__version__), tuple((n, parse_version(v)) for n, v in VERSIONS.items())
)
APIS = [api for api in all_apis().values() if api.library in VERSIONS]
OTHERS = {key for section in read_table("behaviour.toml").values() for key in section}
NAMES = [
    api
    for api in APIS
    if not api.keyword and api.change is not Change.SUBMODULE and api.key not in OTHERS
]
REPLACED = [a for a in APIS if a.use and a.affects(INSTALLED) and a.change is not Change.IMPORT]
# `from numpy import float` hides the name that would replace it, and is declined.
IMPORTED = [a for a in REPLACED if a.key not in OTHERS and not re.match("builtins|math$", a.use[0])]
BY_NAME = (Change.RENAME, Change.TYPE, Change.ARRAY_TYPE, Change.SHARD_MAP, Change.BACKEND)


def each(apis):
    return pytest.mark.parametrize("api", apis, ids=lambda api: api.key)


def look_up(dotted):
    """The object, or None, and whether reaching it warns."""
    package, *parts = dotted.split(".")
    found = importlib.import_module(package)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for part in parts:
            package += f".{part}"
            try:
                found = getattr(found, part, None)
                found = importlib.import_module(package) if found is None else found
            except ImportError:
                return None, False
    return found, bool(caught)


@each(NAMES)
def test_a_name_is_gone_or_warns_exactly_when_the_table_says(api):
    found, warns = look_up(api.name)
    assert (found is None) == api.is_removed(INSTALLED)
    is_deprecated = bool(api.deprecated and api.deprecated <= INSTALLED[api.library])
    if found is not None and not warns and is_deprecated and api.library == "jax":
        with pytest.warns(UserWarning, match="renamed"):
            found()
    elif found is not None and api.library == "jax":
        assert warns == is_deprecated


@each([api for api in APIS if api.keyword and api.key not in OTHERS])
def test_a_keyword_is_refused_and_its_replacement_exists(api):
    function, _ = look_up(api.name)
    if api.change is not Change.POSITIONAL:
        assert set(api.use) <= set(inspect.signature(function).parameters)
    if api.is_removed(INSTALLED):
        with pytest.raises(TypeError, match=api.keyword):
            arguments = [np.eye(2), 0.5][: 2 if re.search("ile|solve", api.name) else 1]
            function(*arguments, **{api.keyword: "stable"})


@each([api for api in NAMES if api.use and api.change in BY_NAME])
def test_a_replacement_exists_and_does_not_warn(api):
    for dotted in api.replacements(INSTALLED):
        found, warns = look_up(dotted)
        assert found is not None and not warns


def test_every_replacement_has_a_current_recording():
    replaced = (api for api in all_apis().values() if api.use and api.change is not Change.IMPORT)
    assert set(samples.all_samples()) == {api.key for api in replaced}
    for key, sample in samples.all_samples().items():
        found = samples.recording(sample)
        assert found, f"run scripts/record_legacy.py for {key}"
        assert sample.fixed or not sample.api.is_removed(Stack(parse_version(found["jax"])))


@pytest.mark.parametrize(
    ("api", "is_imported"),
    [(api, False) for api in REPLACED] + [(a, True) for a in IMPORTED],
    ids=lambda value: getattr(value, "key", value),
)
@pytest.mark.filterwarnings("error")
def test_the_fixed_sample_gives_the_recorded_values(api, is_imported, monkeypatch):
    pattern = pattern_for((api,), INSTALLED, is_imported=is_imported)
    for name, text in pattern.files:
        monkeypatch.setitem(sys.modules, Path(name).stem, load(text))
    recorded, fixed = (
        [case() for case in load(code).cases()] for code in (pattern.before, pattern.after)
    )
    assert_same(recorded, fixed, tolerance=0)
    assert any(isinstance(leaf, jax.Array) and leaf.any() for leaf in jax.tree.leaves(fixed))


def test_a_changed_sample_has_no_recording():
    sample = samples.all_samples()["jax.tree_map"]
    assert not samples.recording(samples.Sample(**{**vars(sample), "cases": ("row",)}))


def test_recordings_of_another_format_are_refused(monkeypatch):
    monkeypatch.setattr(samples, "FORMAT", samples.FORMAT + 1)
    with pytest.raises(IsomodError, match="format"):
        samples._recordings.__wrapped__()
