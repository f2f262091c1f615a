"""Hands the verifier rewrites that no codemod would make."""

import ast
import dataclasses
import functools
import tempfile
from pathlib import Path

from isomod import Settings
from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.render import render
from isomod.codemods.keys.checks import KEY_CHECK
from isomod.codemods.loops.stepwise import STEP_CHECK
from isomod.codemods.repairs.references.check import REFERENCE_CHECK
from isomod.rewrite import Calls, Edit, Rewrite, Span
from isomod.verify.interpreter import find_interpreter
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier

interpreter = functools.cache(lambda: find_interpreter(Path.cwd(), Settings()))


def codebase(**settings):
    return Codebase(Path.cwd(), [Path("module.py").resolve()], Settings(**settings))


def plant(old, new, *, min_runs=1, frozen=(), **fields):
    """Replaces text in `module.py`, and observes the statement around it."""
    module = codebase().module(Path("module.py").resolve())
    assert module.source.text.count(old) == 1
    start = module.source.text.index(old)
    span = Span(module.path, start, start + len(old))
    *_, statement = (
        node
        for node in ast.walk(module.tree)
        if isinstance(node, ast.stmt)
        and module.span(node).start <= span.start
        and span.end <= module.span(node).end
    )
    region = Editor(module, {}).region(statement, min_runs=min_runs, frozen=frozen)
    loops = [statement] if isinstance(statement, ast.For) else module.loops(statement)
    return Rewrite(
        edits=(Edit(span, new),),
        regions=(region,),
        loops=tuple(map(module.span, loops)),
        explanation="",
        measure_next="",
        **fields,
    )


def plant_function(old, new, **fields):
    """Replaces an expression that makes a function, and observes that function's calls."""
    rewrite = plant(old, new, **fields)
    return dataclasses.replace(rewrite, regions=(Calls(rewrite.edits[0].span),))


def verifier_for(*rewrites, progress=lambda _: None, old_python=None, **settings):
    project = codebase(**settings)
    folder = Path(tempfile.mkdtemp(dir=project.root.parent))
    environment = RunEnvironment.choose(rewrites, interpreter(), old_python)
    checks = STEP_CHECK, KEY_CHECK, REFERENCE_CHECK
    draw = functools.partial(render, project)
    places = [f"site {number}" for number in range(len(rewrites))]
    return Verifier(Runner(project, environment, folder), draw, rewrites, checks, progress, places)


def verify(rewrite, **settings):
    (result,) = verifier_for(rewrite, **settings).verify_each()
    return result
