"""One module per CUDA rule, declared as those of `isomod.matchers` are.

`find(unit)` is called for each reading of a file, and of equal matches the first is kept. A matcher
declares `WORDS`, a pattern without which a file holds nothing for it, so that most are not parsed.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from isomod.cuda_rewrites.reading.unit import Unit
from isomod.results import Fixes, Severity

__all__ = ["CppMatch", "Fixes", "Severity"]

SubjectT_co = TypeVar("SubjectT_co", covariant=True)


@dataclass(frozen=True)
class CppMatch(Generic[SubjectT_co]):
    """`start` is an offset into the file. `message` gives the impact, `trigger` the execution that
    has it, and `advice` a specific fix. `subject` is what the rule's codemod needs to know.
    `excuse` says which name suggests that the code is meant so, and makes the finding a note.
    Of the matches that rest on one `guess`, only a project's first is reported, with their number.
    """

    unit: Unit
    start: int
    message: str
    subject: SubjectT_co
    _: KW_ONLY
    severity: Severity | None = None
    trigger: str | None = None
    advice: str | None = None
    excuse: str | None = None
    guess: str | None = None
