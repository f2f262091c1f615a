"""Holds the table of outdated APIs, and the recorded samples, against the installed JAX."""

import importlib
import inspect
import re
import warnings

import jax
import numpy as np
import pytest
from support import assert_same, load

from isomod.codemods.legacy import samples
from isomod.codemods.legacy.patterns import pattern_for
from isomod.errors import IsomodError
from isomod.matchers.legacy.table import Change, all_apis
from isomod.project.environment import parse_version

INSTALLED = parse_version(jax.__version__)
APIS = [api for api in all_apis().values() if api.name.startswith("jax.")]
NAMES = [api for api in APIS if not api.keyword and api.change is not Change.SUBMODULE]
REPLACED = [api for api in APIS if api.use and api.affects(INSTALLED)]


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
    if found is not None and not warns and api.deprecated <= INSTALLED:
        with pytest.warns(UserWarning, match="renamed"):
            found()
    elif found is not None:
        assert warns == (api.deprecated <= INSTALLED)


@each([api for api in APIS if api.keyword])
def test_a_keyword_is_refused_and_its_replacement_exists(api):
    function, _ = look_up(api.name)
    if api.change is not Change.POSITIONAL:
        assert set(api.use) <= set(inspect.signature(function).parameters)
    if api.is_removed(INSTALLED):
        with pytest.raises(TypeError, match=api.keyword):
            arguments = [np.eye(2), 0.5][: 2 if re.search("ile|solve", api.name) else 1]
            function(*arguments, **{api.keyword: "stable"})


@each([api for api in NAMES if api.use and api.change is not Change.INDEXED_UPDATE])
def test_a_replacement_exists_and_does_not_warn(api):
    for dotted in api.replacements(INSTALLED):
        found, warns = look_up(dotted)
        assert found is not None and not warns


def test_every_replacement_has_a_current_recording():
    assert set(samples.all_samples()) == {api.key for api in all_apis().values() if api.use}
    for key, sample in samples.all_samples().items():
        found = samples.recording(sample)
        assert found, f"run scripts/record_legacy.py for {key}"
        assert not sample.api.is_removed(parse_version(found["jax"]))


@each(REPLACED)
@pytest.mark.parametrize("is_imported", [False, True], ids=["dotted", "imported"])
@pytest.mark.filterwarnings("error")
def test_the_fixed_sample_gives_the_recorded_values(api, is_imported):
    pattern = pattern_for((api,), INSTALLED, is_imported=is_imported)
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
