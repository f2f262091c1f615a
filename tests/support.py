"""What the tests share. Paths are relative to the empty project that each test starts in."""

import contextlib
import io
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from observed_support import observed

import isomod
from isomod.codemods.editing.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.proposals import forms_of, propose
from isomod.engine.rules import selected_rules
from isomod.engine.targets import targets
from isomod.rewrite import Declined


def named(**cases):
    """Runs a test once for each keyword, with its value as `case`."""
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def write(code, name="module.py"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(textwrap.dedent(code).lstrip("\n").encode())
    return path


def findings(code, rule, seen=None, **settings):
    """With `seen` or `run`, the matchers also have observed facts. See `observed_support.py`."""
    write(code)
    if seen or "run" in settings:
        chosen, errors = isomod.Settings(select=(rule,), **settings), []
        (codebase,) = targets(["."], chosen, errors).python
        found = [
            finding(its_rule, match, match.module.source, match.module.span(match.node).start)
            for its_rule, match in matches(observed(codebase, seen), selected_rules(chosen), errors)
        ]
        assert not errors
        return found
    report = isomod.check(["."], isomod.Settings(select=(rule,), **settings))
    assert not report.errors
    return report.findings


def rewrite_project(rule, seen=None, form=None, **settings):
    """Applies one rule until nothing changes, without the verifier.

    Returns the rewrites that were made, and the reasons for the findings that were declined.
    `form` is a position among a codemod's forms. By default, the first that is not declined.
    """
    chosen = isomod.Settings(select=(rule,), **settings)
    made = []
    for _ in range(20):
        errors, reasons = [], []
        (codebase,) = targets(["."], chosen, errors).python
        codebase = observed(codebase, seen)
        for found_rule, match in matches(codebase, selected_rules(chosen), errors):
            found = finding(found_rule, match, match.module.source, 0)
            try:
                if form is None:
                    made.append(forms_of(codebase, found_rule, match, found, {})[0].rewrite)
                else:
                    made.append(propose(codebase, found_rule, match, found, {}, form).rewrite)
            except Declined as reason:
                reasons.append(str(reason))
                continue
            for path, source in render(codebase, made[-1:]).sources.items():
                path.write_bytes(source.encode())
            break
        else:
            assert not errors
            return made, reasons
    raise AssertionError("the fixes do not converge")


def rewritten(code, rule, **settings):
    path = write(code)
    made, reasons = rewrite_project(rule, **settings)
    assert made, reasons or "no finding"
    return path.read_bytes().decode()


def decline_reason(code, rule, **settings):
    write(code)
    made, reasons = rewrite_project(rule, **settings)
    assert not made, Path("module.py").read_text()
    assert reasons, "no finding"
    return reasons[0]


def load(code):
    module = types.ModuleType("loaded_by_test")
    sys.modules[module.__name__] = module
    exec(compile(textwrap.dedent(code), "<test>", "exec"), vars(module))
    return module


def outcome(call):
    """A call's result or the type of its exception, and what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            result = call()
        except Exception as error:
            result = type(error)
    return result, printed.getvalue()


def assert_same(before, after, tolerance=1e-6):
    """Equal structure, types, shapes and dtypes, and floats within a tolerance scaled per leaf."""
    assert str(jax.tree.structure(before)) == str(jax.tree.structure(after))
    for old, new in zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True):
        assert type(old) is type(new)
        if not isinstance(old, jax.Array | np.ndarray | np.generic | float):
            assert old == new
            continue
        if isinstance(old, jax.Array) and jax.dtypes.issubdtype(old.dtype, jax.dtypes.prng_key):
            old, new = jax.random.key_data(old), jax.random.key_data(new)
        old, new = np.asarray(old), np.asarray(new)
        assert (old.shape, old.dtype) == (new.shape, new.dtype)
        if "float" in old.dtype.name:
            old, new = old.astype(float), new.astype(float)
            scale = np.abs(old[np.isfinite(old)]).max(initial=0.0)
            np.testing.assert_allclose(new, old, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(new, old)


def assert_behaves_the_same(before, after, *calls):
    """Each call takes a loaded module. The first must succeed, so that something is compared."""
    old, new = load(before), load(after)
    assert_same(calls[0](old), calls[0](new))
    for call in calls[1:]:
        assert_same(outcome(lambda c=call: c(old)), outcome(lambda c=call: c(new)))


def run_isomod(*arguments, **options):
    command = [sys.executable, "-m", "isomod", *arguments]
    return subprocess.run(command, capture_output=True, check=False, **{"text": True, **options})
