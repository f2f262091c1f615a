"""What the analysis knows of one expression, from one of the times that it ran it."""

from dataclasses import dataclass

from isomod.analysis.interpret import Condition
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.values.domain import (
    UNKNOWN,
    Data,
    Form,
    Level,
    Value,
    is_host,
    level_of,
    parts,
)
from isomod.analysis.values.doubts import Doubt
from isomod.analysis.values.frames import Frame, Trace


@dataclass(frozen=True)
class Fact:
    """What an expression held in one run, under `trace`."""

    value: Value = UNKNOWN
    trace: Trace | None = None
    frame: Frame | None = None
    conditions: tuple[Condition, ...] = ()

    @property
    def route_doubts(self) -> tuple[Doubt, ...]:
        """Why a call of the outermost transformed function may not get here."""
        return self.frame.doubts(self.conditions) if self.frame else ()

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those about the value, then those about the route."""
        return (*_value_doubts(self.value), *self.route_doubts)

    @property
    def certainty(self) -> Certainty:
        return Certainty.POSSIBLE if self.doubts else Certainty.CERTAIN

    @property
    def level(self) -> Level:
        return level_of(self.value)

    @property
    def depth(self) -> int:
        """How many traces were open."""
        return len(self.trace.chain) if self.trace else 0

    @property
    def holds_tracers(self) -> bool:
        """Also true of a list, a dict or an object with tracers inside."""
        return self.level > Level.NONE

    @property
    def is_traced(self) -> bool:
        return isinstance(self.value, Data) and self.holds_tracers

    @property
    def is_abstract(self) -> bool:
        """Traced so that Python cannot have its value. Under `grad` alone it can."""
        return self.is_traced and self.level >= Level.BATCHED

    @property
    def is_array(self) -> bool:
        """One JAX array. A bare parameter of a traced function may be any pytree."""
        return isinstance(self.value, Data) and self.value.form >= Form.ARRAY

    @property
    def is_mask(self) -> bool:
        return isinstance(self.value, Data) and self.value.form is Form.MASK

    @property
    def is_device(self) -> bool:
        value = self.value
        is_concrete = isinstance(value, Data) and not value.level and value.form >= Form.TREE
        return is_concrete and self.trace is None

    @property
    def is_host(self) -> bool:
        return is_host(self.value)

    @property
    def traced_by(self) -> str | None:
        """For a closure that is run by unknown code, this explains the function around it."""
        trace, frame = self.trace, self.frame
        while trace is None and frame is not None:
            trace, frame = frame.trace, frame.parent
        return trace.at(self.level).sentence if trace and self.holds_tracers else None


def _value_doubts(value: Value) -> list[Doubt]:
    """A container holds tracers for certain if one of its entries does."""
    if isinstance(value, Data):
        return [value.doubt] if value.doubt else []
    each = [_value_doubts(part) for part in parts(value) if level_of(part)]
    return each[0] if each and all(each) else []
