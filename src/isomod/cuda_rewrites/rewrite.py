"""What a CUDA codemod hands to the verifier."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from isomod.cuda_rewrites.reading.text import Range
from isomod.rewrite import Edit


class Sign(Enum):
    """What a canary shows of a place in the original."""

    VALUE = auto()  # The expression is compiled, and its value is used.
    VARIABLE = auto()  # The same, of the variable that is named after the statement's end.
    EXPRESSION = auto()  # The expression is compiled.
    BODY = auto()  # The function with this body is instantiated and compiled.
    TYPE = auto()  # The compiler reads this name of a type.


@dataclass(frozen=True)
class Canary:
    """One of its places must be reached, or equal machine code would show nothing."""

    sign: Sign
    places: tuple[Range, ...]
    variable: str = ""


@dataclass(frozen=True)
class Probe:
    """The old and the new code as bodies of functions from `source x` to `target`."""

    source: str
    target: str
    old: str
    new: str


@dataclass(frozen=True, kw_only=True)
class CppRewrite:
    """A change of one file. Without a `probe`, only the user's command can compare values.

    One rule's rewrites with the same `style_of`, a function's offset, are made all or none.
    """

    path: Path
    edits: tuple[Edit, ...]
    canaries: tuple[Canary, ...]
    explanation: str
    probe: Probe | None = None
    style_of: int | None = None
    assumptions: tuple[str, ...] = ()
    measure_next: str = "build for any target or configuration that the evidence does not name"
    unsafe: str | None = None
