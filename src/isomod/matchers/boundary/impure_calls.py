"""Host randomness and clocks in traced code."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.library import about
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Module
from isomod.analysis.values import Fact, Level, Trace, facts_of, library_name, traced_nodes
from isomod.analysis.values.domain import Library, Made
from isomod.matchers.boundary.sureness import surest

_DRAWS = re.compile(
    r"((numpy\.)?random|secrets)\.(\w+\(\)\.)?(?!seed$|default_rng$|[gs]et_?state$)[a-z_]+$"
    r"|os\.urandom$|scipy\.stats\..*\.rvs$"
)


def impure_calls(module: Module) -> Iterator[tuple[ast.Call, Action, Trace, Fact]]:
    """`grad` runs its function on every call, and so does `vmap`, but once for all rows."""
    seeded = set()
    for call in traced_nodes(module, ast.Call):
        facts = [
            fact
            for fact in facts_of(module, call.func)
            if isinstance(fact.value, Library | Made) and fact.trace
            if fact.trace.level >= Level.BATCHED and not fact.trace.only_inspects
        ]
        name = library_name(module, call.func) or (
            getattr(facts[0].value, "by", "") if facts else ""
        )
        if name.endswith("random.seed") and call.args:
            seeded.add(module.frame(call))
        elif about(name).tells_time:
            if (fact := surest(f for f in facts if f.trace and f.trace.stages)) and fact.trace:
                yield call, Action.CLOCK, fact.trace.at(Level.STAGED), fact
        elif _DRAWS.match(name) and module.frame(call) not in seeded:
            if (fact := surest(facts)) and fact.trace:
                yield call, Action.RANDOM, fact.trace.at(fact.trace.level), fact
