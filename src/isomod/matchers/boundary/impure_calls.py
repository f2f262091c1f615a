"""Host randomness and clocks in traced code."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.library import about
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Module
from isomod.analysis.values import Level, Trace, facts_of, library_name, traced_nodes
from isomod.analysis.values.domain import Library, Made

_DRAWS = re.compile(
    r"((numpy\.)?random|secrets)\.(\w+\(\)\.)?(?!seed$|default_rng$|[gs]et_?state$)[a-z_]+$"
    r"|os\.urandom$|scipy\.stats\..*\.rvs$"
)


def impure_calls(module: Module) -> Iterator[tuple[ast.Call, Action, Trace]]:
    """`grad` runs its function on every call, and so does `vmap`, but once for all rows."""
    seeded = set()
    for call in traced_nodes(module, ast.Call):
        for fact in facts_of(module, call.func):
            callee, trace = fact.value, fact.trace
            if trace is None or trace.only_inspects or not isinstance(callee, Library | Made):
                continue
            name = library_name(module, call.func) or getattr(callee, "by", "")
            if name.endswith("random.seed") and call.args:
                seeded.add(module.frame(call))
            elif about(name).tells_time and trace.stages:
                yield call, Action.CLOCK, trace.at(Level.STAGED)
                break
            elif _DRAWS.match(name) and trace.level >= Level.BATCHED:
                if module.frame(call) not in seeded:
                    yield call, Action.RANDOM, trace.at(trace.level)
                break
