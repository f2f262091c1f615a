"""One module per JAX rule. The module's name is the rule's, and its docstring is the rule's page.

A matcher declares `CATEGORY` and `FIXES`, and has `find(module)`, which yields `Match` objects. It
may declare `SEVERITY` (else a warning), `ADVICE`, and `IS_DEFAULT = False`. With
`NEEDS_NAMING = True`, selecting its category does not select it.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Located
from isomod.results import Fixes, Severity

__all__ = ["Fixes", "Match", "Severity"]

SubjectT_co = TypeVar("SubjectT_co", covariant=True)


@dataclass(frozen=True)
class Match(Generic[SubjectT_co]):
    """`subject` is whatever the rule's codemod needs to know.

    `severity` and `advice` take the place of the rule's own. `yields_to` names rules that say the
    same of this node: where one of them reports it too, this match is dropped. `excuse`
    says which name or comment suggests that the code is meant so. It makes a note without a fix.
    One that is not `is_default` is true but seldom worth a change, and needs its rule selected
    or a run that loses time at it. What a run lost at the `costly` nodes counts towards the
    finding, as at its own.
    """

    module: Module
    node: Located
    message: str
    subject: SubjectT_co
    _: KW_ONLY
    severity: Severity | None = None
    traced_by: str | None = None
    advice: str | None = None
    yields_to: tuple[str, ...] = ()
    excuse: str | None = None
    is_default: bool = True
    costly: tuple[Located, ...] = ()
