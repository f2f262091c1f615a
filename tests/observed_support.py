"""Gives matchers and codemods the facts of a run: those that a test states, or a real run's."""

import ast
from dataclasses import dataclass, field

from isomod.analysis.model.syntax import Def, Loop
from isomod.analysis.observed.questions import key_of
from isomod.analysis.observed.records import Facts, Form, Held, Measurement, Observation, Runs
from isomod.engine.profiling import observed_projects


@dataclass
class Seen:
    """`held` and `obstacles` go by an expression's text, `passes` and `runs` by the start of a
    statement or comprehension, and `calls` by a function's name. All of it ran eagerly."""

    held: dict = field(default_factory=dict)
    passes: dict = field(default_factory=dict)
    runs: dict = field(default_factory=dict)
    calls: dict = field(default_factory=dict)
    obstacles: dict = field(default_factory=dict)
    compilations: tuple = ()

    def facts_of(self, node):
        text = ast.unparse(node)
        name = node.arg if isinstance(node, ast.arg) else text
        held = _by_text(self.held).get(name, ()) if not isinstance(node, ast.stmt) else ()
        body = _starting(self.passes, text) if isinstance(node, Loop) else None
        runs = _starting(self.runs, text) if isinstance(node, ast.stmt) else None
        if body is not None and runs is None:
            runs = body + 1 if isinstance(node, ast.While) else 1
        if isinstance(node, Def):
            body = self.calls.get(node.name)
        return Facts(
            held=held if isinstance(held, tuple) else (held,),
            runs=None if runs is None else Runs(runs, was_eager=True),
            body=None if body is None else Runs(body, was_eager=True),
            obstacle=_by_text(self.obstacles).get(text),
        )


def array(*shape, dtype="float32", **more):
    return Held(form=Form.JAX_ARRAY, type="jaxlib._jax.ArrayImpl", shape=shape, dtype=dtype, **more)


def numpy_array(*shape, dtype="float64"):
    return Held(form=Form.NUMPY_ARRAY, type="numpy.ndarray", shape=shape, dtype=dtype)


def number(kind=int):
    return Held(form=Form(kind.__name__), type=f"builtins.{kind.__name__}")


def tree(*leaves, type="builtins.dict", **more):
    forms = frozenset({Form.JAX_ARRAY})
    return Held(form=Form.TREE, type=type, leaves=leaves, leaf_forms=forms, **more)


def function(**more):
    return Held(form=Form.FUNCTION, type="builtins.function", is_frozen=True, **more)


def observed(codebase, seen=None):
    if seen is None:
        return observed_projects([codebase])[0] if codebase.settings.run else codebase
    facts = tuple(
        (key_of(module, node), seen.facts_of(node))
        for module in map(codebase.module, codebase.checked)
        for node in ast.walk(module.tree)
        if isinstance(node, ast.stmt | ast.expr | ast.arg)
    )
    run = Measurement(
        command="python module.py",
        is_whole=True,
        seconds=1,
        cpu_seconds=1,
        compilations=seen.compilations,
    )
    return codebase.observed([Observation(run, facts)])


def _by_text(table):
    return {ast.unparse(ast.parse(text)): value for text, value in table.items()}


def _starting(table, text):
    starts = ((start.replace('"', "'"), count) for start, count in table.items())
    return next((count for start, count in starts if text.startswith(start)), None)
