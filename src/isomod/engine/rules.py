"""The rules, found by walking the matcher packages, and the choice among them."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from isomod.engine.plugins import installed_rules
from isomod.errors import IsomodError, unknown_name
from isomod.project.settings import Settings
from isomod.results import Expense, Fixes, Severity

# Each holds a `matchers` and a `codemods` package.
_HOMES = {"python": "isomod", "cuda": "isomod.cuda_rewrites"}
_DECLARATION = re.compile(
    r"^(CATEGORY|FIXES|SEVERITY|IS_DEFAULT|NEEDS_NAMING) = (.+)$", re.MULTILINE
)
_ENUMS: dict[str, type[Fixes] | type[Severity]] = {"Fixes": Fixes, "Severity": Severity}
# The categories whose rewrites have no purpose but speed, and the losses that their findings cause.
FOR_SPEED = {
    "compilation": (Expense.RECOMPILATION, Expense.EAGER_DISPATCH),
    "host": (Expense.WAITS, Expense.EAGER_DISPATCH),
    "loops": (Expense.EAGER_DISPATCH, Expense.WAITS, Expense.UNROLLING),
}


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`fixes` is "always", "sometimes" or "never". `language` is "python" or "cuda".

    `documentation` is Markdown. A rule that is not `is_default` runs only where it is selected.
    One that `needs_naming` starts a program, so no category and no `all` selects it.
    """

    name: str
    category: str
    fixes: str
    summary: str
    documentation: str
    language: str = "python"
    severity: Severity = Severity.WARNING
    is_default: bool = True
    needs_naming: bool = False


@cache
def all_rules() -> tuple[Rule, ...]:
    rules = []
    for language, home in _HOMES.items():
        folder = Path(__file__).parents[2].joinpath(*home.split("."), "matchers")
        for file in sorted(folder.glob("[a-z]*.py")):
            rules.append(_described(file.stem.replace("_", "-"), _declared_in(file), language))
    taken = {word for rule in rules for word in (rule.name, rule.category)}
    for name, matcher in installed_rules().items():
        if name in taken:
            raise IsomodError(f"a package adds a rule `{name}`, but isomod has that name already")
        rules.append(_described(name, vars(matcher), "python"))
    return tuple(rules)


def _declared_in(matcher: Path) -> dict[str, Any]:
    """Read and not imported, since importing every matcher takes longer than most checks."""
    text = matcher.read_text(encoding="utf-8")
    declared = {"__doc__": ast.literal_eval(text[: text.index('\n"""\n') + 4])}
    for name, value in _DECLARATION.findall(text):
        kind, _, member = value.partition(".")
        declared[name] = _ENUMS[kind][member] if kind in _ENUMS else ast.literal_eval(value)
    return declared


def _described(name: str, declared: Mapping[str, Any], language: str) -> Rule:
    summary, _, rest = inspect.cleandoc(declared["__doc__"]).partition("\n\n")
    return Rule(
        name=name,
        category=declared["CATEGORY"],
        fixes=declared["FIXES"],
        summary=summary,
        documentation=rest,
        language=language,
        severity=declared.get("SEVERITY", Severity.WARNING),
        is_default=declared.get("IS_DEFAULT", True),
        needs_naming=declared.get("NEEDS_NAMING", False),
    )


def matcher_of(rule: Rule) -> ModuleType:
    return _module_of(rule, "matchers")


def codemod_of(rule: Rule) -> ModuleType:
    return _module_of(rule, "codemods")


def _module_of(rule: Rule, package: str) -> ModuleType:
    if rule.name in installed_rules():
        return installed_rules()[rule.name]
    name = rule.name.replace("-", "_")
    return importlib.import_module(f"{_HOMES[rule.language]}.{package}.{name}")


def stage_of(rule: Rule) -> int:
    """Fixes of a lower stage are finished first. A codemod may declare its `STAGE`."""
    return 1 if rule.fixes == Fixes.NEVER else getattr(codemod_of(rule), "STAGE", 1)


def expenses_of(rule: Rule) -> tuple[Expense, ...]:
    """The losses of a run that a finding is charged with. A matcher may declare its `EXPENSES`."""
    return getattr(matcher_of(rule), "EXPENSES", FOR_SPEED.get(rule.category, ()))


def rule_named(name: str) -> Rule:
    by_name = {rule.name: rule for rule in all_rules()}
    if name not in by_name:
        raise IsomodError(unknown_name("rule", name, by_name))
    return by_name[name]


def selected_rules(settings: Settings) -> list[Rule]:
    """A rule that is selected by its own name stays, even if its category is ignored."""
    defaults = {rule for rule in all_rules() if rule.is_default}
    selected = defaults if settings.select is None else _expand(settings.select)
    named = set(settings.select or ()) - set(settings.ignore)
    ignored = {rule for rule in _expand(settings.ignore) if rule.name not in named}
    ignored |= {rule for rule in selected if rule.needs_naming and rule.name not in named}
    return [rule for rule in all_rules() if rule in selected - ignored]


def rules_by_language(settings: Settings) -> tuple[list[Rule], list[Rule]]:
    rules = selected_rules(settings)
    return [r for r in rules if r.language == "python"], [r for r in rules if r.language == "cuda"]


def _expand(names: Iterable[str]) -> set[Rule]:
    rules: set[Rule] = set()
    for name in names:
        found = {rule for rule in all_rules() if name.lower() in ("all", rule.name, rule.category)}
        if not found:
            valid = {word for rule in all_rules() for word in (rule.name, rule.category)}
            raise IsomodError(unknown_name("rule or category", name, valid))
        rules |= found
    return rules
