"""The rules, found by walking the matchers package, and the choice among them."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from isomod import matchers
from isomod.errors import IsomodError, unknown_name
from isomod.project.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`fixes` is "always", "sometimes" or "never". `documentation` is Markdown."""

    name: str
    category: str
    fixes: str
    summary: str
    documentation: str


@cache
def all_rules() -> tuple[Rule, ...]:
    rules = []
    for found in pkgutil.iter_modules(matchers.__path__):
        module = importlib.import_module(f"{matchers.__name__}.{found.name}")
        summary, _, rest = inspect.cleandoc(module.__doc__ or "").partition("\n\n")
        rules.append(
            Rule(
                name=found.name.replace("_", "-"),
                category=module.CATEGORY,
                fixes=module.FIXES,
                summary=summary,
                documentation=rest,
            )
        )
    return tuple(rules)


def matcher_of(rule: Rule) -> ModuleType:
    return importlib.import_module(f"isomod.matchers.{rule.name.replace('-', '_')}")


def codemod_of(rule: Rule) -> ModuleType:
    return importlib.import_module(f"isomod.codemods.{rule.name.replace('-', '_')}")


def stage_of(rule: Rule) -> int:
    """Fixes of a lower stage are finished first. A codemod may declare its `STAGE`."""
    return 1 if rule.fixes == matchers.Fixes.NEVER else getattr(codemod_of(rule), "STAGE", 1)


def rule_named(name: str) -> Rule:
    by_name = {rule.name: rule for rule in all_rules()}
    if name not in by_name:
        raise IsomodError(unknown_name("rule", name, by_name))
    return by_name[name]


def selected_rules(settings: Settings) -> list[Rule]:
    """A rule that is selected by its own name stays, even if its category is ignored."""
    selected = _expand(("all",) if settings.select is None else settings.select)
    named = set(settings.select or ()) - set(settings.ignore)
    ignored = {rule for rule in _expand(settings.ignore) if rule.name not in named}
    return [rule for rule in all_rules() if rule in selected - ignored]


def _expand(names: Iterable[str]) -> set[Rule]:
    rules: set[Rule] = set()
    for name in names:
        found = {rule for rule in all_rules() if name.lower() in ("all", rule.name, rule.category)}
        if not found:
            valid = {word for rule in all_rules() for word in (rule.name, rule.category)}
            raise IsomodError(unknown_name("rule or category", name, valid))
        rules |= found
    return rules
