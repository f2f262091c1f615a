"""Rewrites a module with the facts of one real run, which many tests then share."""

import contextlib
import sys
import textwrap
from dataclasses import dataclass

from observed_support import observed
from support import assert_same, load, outcome

import isomod
from isomod.codemods.editing.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.proposals import forms_of
from isomod.engine.rules import selected_rules
from isomod.engine.targets import targets
from isomod.rewrite import Declined


@dataclass
class Site:
    message: str
    forms: list
    declined: str | None


class Observed:
    """`sites` holds each finding by its rule and the top-level function or class that it is in."""

    def __init__(self, code, folder, *rules):
        self.before, self.sites = textwrap.dedent(code).lstrip("\n"), {}
        (folder / "pyproject.toml").touch()
        (folder / "module.py").write_text(self.before)
        settings = isomod.Settings(
            select=rules, run=("python module.py",), python=sys.executable, cache=False
        )
        errors = []
        with contextlib.chdir(folder):
            (codebase,) = targets(["."], settings, errors).python
            codebase = observed(codebase)
            assert codebase.observations[0].measurement.is_whole
            for rule, match in matches(codebase, selected_rules(settings), errors):
                home = getattr(match.module.top_statement(match.node), "name", "")
                self.sites.setdefault((rule.name, home), _site(codebase, rule, match))
        assert not errors

    def after(self, rule, home, form=0):
        site = self.sites[rule, home]
        assert site.forms, site.declined
        return site.forms[form]

    def assert_same(self, rule, home, *calls, form=0):
        """Each call takes a loaded module, and must return and print the same in both."""
        old, new = load(self.before), load(self.after(rule, home, form))
        for call in calls:
            expected = outcome(lambda c=call: c(old))
            assert not isinstance(expected[0], type), expected
            assert_same(expected, outcome(lambda c=call: c(new)), 1e-4)
        return new


def _site(codebase, rule, match):
    found = finding(rule, match, match.module.source, 0)
    try:
        forms = forms_of(codebase, rule, match, found, {}) if rule.fixes != "never" else []
    except Declined as reason:
        return Site(found.message, [], str(reason))
    sources = (render(codebase, [form.rewrite]).sources for form in forms)
    return Site(found.message, [made[match.module.path].text for made in sources], None)


@contextlib.contextmanager
def counted_compilations():
    import jax

    seen = []

    def listen(name, *_, **__):
        seen.extend([name] * name.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
