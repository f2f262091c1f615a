"""One module per rule. The module's name is the rule's, and its docstring is the rule's page.

A matcher declares `CATEGORY` and `FIXES`, and has `find(module)`, which yields `Match` objects.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from isomod.analysis.module import Module
from isomod.analysis.syntax import Located

SubjectT_co = TypeVar("SubjectT_co", covariant=True)


class Fixes(StrEnum):
    ALWAYS = "always"
    SOMETIMES = "sometimes"
    NEVER = "never"


@dataclass(frozen=True)
class Match(Generic[SubjectT_co]):
    """`subject` is whatever the rule's codemod needs to know."""

    module: Module
    node: Located
    message: str
    subject: SubjectT_co
