"""One place where code relies on something outdated."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.module import Module
from isomod.matchers.legacy.lookup import outdated
from isomod.matchers.legacy.table import Api


@dataclass(frozen=True)
class Use:
    """An expression or a keyword. `quoted` is the name as a string annotation spells it.

    `parts` are other expressions that the entry's template names. One that is not `is_certain`
    fails only for some values or on some machines.
    """

    node: ast.expr | ast.keyword
    api: Api
    quoted: str | None = None
    parts: tuple[tuple[str, ast.expr], ...] = ()
    is_certain: bool = True


def changed(
    module: Module, key: str, node: ast.expr, *, is_certain: bool = True, **parts: ast.expr
) -> Iterator[Use]:
    """Empty where the target still behaves in the old way."""
    if api := outdated(module.codebase, key):
        yield Use(node, api, parts=tuple(parts.items()), is_certain=is_certain)
