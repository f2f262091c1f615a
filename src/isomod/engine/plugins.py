"""Third-party rules, made to look like a matcher and a codemod of isomod's own."""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from isomod.analysis.model.module import Module
from isomod.errors import IsomodError
from isomod.matchers import Match
from isomod.project.parsing import parse_expression
from isomod.results import Fixes, Severity
from isomod.rewrite import Declined, Rewrite

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from isomod.codemods.editing.editor import Editor

_GROUP = "isomod.rules"
_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_BINDS_TIGHTLY = ast.Name | ast.Call | ast.Attribute | ast.Subscript


@functools.cache
def installed_rules() -> dict[str, ModuleType]:
    """Only installing a package adds a rule: no setting names code for `check` to import."""
    # Imported here, since it is slow to load and `--help` has no use for it.
    from importlib.metadata import entry_points

    found: dict[str, ModuleType] = {}
    for point in sorted(entry_points(group=_GROUP), key=lambda point: point.name):
        # `python -m` searches the working folder, where the change under review can plant metadata.
        if point.dist is None or Path(str(point.dist.locate_file(""))).resolve() == Path.cwd():
            continue
        try:
            if point.name in found:
                raise ValueError("another package has a rule of that name")
            found[point.name] = _adapted(point)
        except Exception as error:
            raise IsomodError(
                f"cannot load the rule `{point.name}` of the package `{point.dist.name}`: "
                f"{type(error).__name__}: {error}"
            ) from error
    return found


def _adapted(point: "EntryPoint") -> ModuleType:
    rule = point.load()
    if not isinstance(rule, ModuleType) or not rule.__doc__ or not hasattr(rule, "find"):
        raise ValueError(f"`{point.value}` must be a module with a docstring and `find`")
    for name in (point.name, rule.CATEGORY):
        if not _NAME.fullmatch(name) or name == "all":
            raise ValueError(f"`{name}` is not a name such as `my-rule`")
    adapter = ModuleType(point.name, rule.__doc__)
    vars(adapter).update(
        CATEGORY=rule.CATEGORY,
        SEVERITY=Severity(getattr(rule, "SEVERITY", Severity.WARNING)),
        FIXES=Fixes.SOMETIMES if hasattr(rule, "fix") else Fixes.NEVER,
        find=functools.partial(_find, rule),
        rewrite=functools.partial(_rewrite, rule),
    )
    return adapter


def _find(rule: ModuleType, module: Module) -> Iterator[Match[None]]:
    # Imported here, so that a check from the cache does without the analysis.
    from isomod.plugin import File, Problem

    for problem in rule.find(File(module)):
        if not isinstance(problem, Problem) or not isinstance(problem.node, ast.expr | ast.stmt):
            raise TypeError("`find` must yield a `Problem` at an expression or a statement")
        if module.parent(problem.node) is None:
            raise TypeError("a problem's node must be part of `file.tree`")
        yield Match(module, problem.node, str(problem.message), None)


def _rewrite(rule: ModuleType, match: Match[None], editor: "Editor") -> Rewrite:
    """Only an expression is replaced, so that what its statement leaves behind is all it does."""
    module, node = match.module, match.node
    if not isinstance(node, ast.expr):
        raise Declined("a third-party rule can replace only an expression")
    from isomod.plugin import File

    code = rule.fix(File(module), node, lambda dotted: editor.spell(dotted, node)).strip()
    try:
        new = parse_expression(code)
    except SyntaxError as error:
        raise Declined(f"the rule's replacement is not an expression: {error.msg}") from error
    if ast.unparse(new) == ast.unparse(node):
        raise Declined("the rule's replacement is the same code")
    parent = module.parent(node)
    is_argument = isinstance(parent, ast.Call) and node is not parent.func
    stands_alone = is_argument or isinstance(parent, ast.stmt | ast.keyword)
    is_safe = isinstance(new, _BINDS_TIGHTLY) or (stands_alone and not isinstance(new, ast.Tuple))
    editor.replace(node, code if is_safe else f"({code})")
    return Rewrite(
        edits=editor.edits,
        regions=(editor.region(module.statement(node)),),
        explanation=f"The fix comes from `{rule.__name__}`. Only the run vouches for it.",
        measure_next="",
    )
