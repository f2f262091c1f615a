"""A pytest plugin that calls each edited function beside its original. It uses none of isomod.

An edit gains the `tests` in which it ran on concrete values, and whether it `changes` a result or a
gradient there, by more than a relative 1e-4 in some element.
"""

import contextlib
import functools
import importlib
import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mutation.edits import MARKER

TESTS_PER_EDIT, CALLS_PER_TEST, CASES_PER_TEST = 2, 2, 4
PLAN = Path(os.environ["MUTATION_PLAN"])
edits = [{**edit, "tests": [], "changes": False} for edit in json.loads(PLAN.read_text())]
calls = Counter()
state = {"test": None, "is_busy": False, "ran": False}


def mark(value):
    state["ran"] = True
    return value


def is_float(leaf):
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)


def results(function, args, kwargs):
    """The numbers that it returns, and their gradient where it has one."""
    leaves, structure = jax.tree.flatten((args, kwargs))

    def call(floats):
        rest = iter(floats)
        given = structure.unflatten([next(rest) if is_float(leaf) else leaf for leaf in leaves])
        return jax.tree.leaves(function(*given[0], **given[1]))

    def total(floats):
        outputs = (leaf for leaf in call(floats) if is_float(leaf))
        return sum(jnp.sum(x * np.linspace(1, 2, x.size).reshape(x.shape)) for x in outputs)

    floats = list(filter(is_float, leaves))
    found = [leaf for leaf in call(floats) if hasattr(leaf, "dtype") or np.isscalar(leaf)]
    with contextlib.suppress(Exception):
        found += jax.grad(total)(floats)
    return [np.asarray(leaf) for leaf in found]


def are_alike(old, new):
    if old.dtype != new.dtype or old.shape != new.shape or old.dtype.kind in "biuOUS":
        return old.dtype == new.dtype and np.array_equal(old, new)
    old, new = old.astype(complex), new.astype(complex)
    floor = 1e-5 * max(np.abs(np.nan_to_num(old, posinf=0, neginf=0)).max(initial=0), 0.1)
    return np.allclose(old, new, rtol=1e-4, atol=floor, equal_nan=True)


def observe(edit, variant, original, args, kwargs):
    expected = results(original, args, kwargs)
    state["ran"] = False
    try:
        found = results(variant, args, kwargs)
        is_same = len(found) == len(expected) and all(map(are_alike, expected, found))
    except Exception:
        is_same = False
    if state["ran"] and expected:
        edit["changes"] |= not is_same
        edit["tests"] = list(dict.fromkeys([*edit["tests"], state["test"]]))


def beside(original, variants):
    @functools.wraps(original)
    def call(*args, **kwargs):
        for edit, variant in variants if state["test"] and not state["is_busy"] else ():
            has_room = len(edit["tests"]) < TESTS_PER_EDIT or state["test"] in edit["tests"]
            calls[key := (id(edit), state["test"])] += 1
            if has_room and calls[key] <= CALLS_PER_TEST:
                state["is_busy"] = True
                # The original raises, or works on tracers.
                with contextlib.suppress(Exception):
                    observe(edit, variant, original, args, kwargs)
                state["is_busy"] = False
        return original(*args, **kwargs)

    return call


def pytest_sessionstart():
    variants = defaultdict(list)
    for edit in edits:
        # A module may need a package that is not installed.
        with contextlib.suppress(Exception):
            module = importlib.import_module(edit["path"].removesuffix(".py").replace("/", "."))
            namespace = {**vars(module), MARKER: mark}
            exec(edit["marked"], namespace)
            variants[getattr(module, edit["name"])].append((edit, namespace[edit["name"]]))
    stand_ins = {id(found): beside(found, others) for found, others in variants.items()}
    packages = {Path(edit["path"]).parts[0] for edit in edits}
    for module in [m for name, m in sys.modules.items() if name.partition(".")[0] in packages]:
        for name, value in list(vars(module).items()):
            if id(value) in stand_ins and not hasattr(value, "defjvp"):
                setattr(module, name, stand_ins[id(value)])


def pytest_collection_modifyitems(items):
    """The first cases of each parameterised test reach the same code as the rest."""
    seen, kept = Counter(), []
    for item in items:
        seen[name := (item.path, item.cls, getattr(item.function, "__name__", item.name))] += 1
        kept += [item] if seen[name] <= CASES_PER_TEST else []
    items[:] = kept


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    state["test"] = item.nodeid
    try:
        return (yield)
    finally:
        state["test"] = None


def pytest_sessionfinish():
    PLAN.write_text(json.dumps(edits))
