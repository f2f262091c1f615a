"""The differences between the records of two runs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from isomod.verify.gaps import FLOAT32_EPSILON, epsilon_of, gap_between, magnitude_of
from isomod.verify.printed_numbers import differ_in_last_digits
from isomod.verify.runs import Leaf, Record, Run, type_of
from isomod.verify.runtime.observation import DIFFERENTIATED
from isomod.verify.runtime.progress import EXCEPTION, HALF_PRECISIONS, PRINTED_TEXT, Variation
from isomod.verify.runtime.tallies import TALLY

# In epsilons. Right rewrites measure about 2; a wrong constant can be near 100.
_SURELY_ROUNDING = 4
# A step may magnify an error in its inputs by this much and still count as the same step.
_AMPLIFICATION = 100
# Beyond this, the inputs have drifted too far apart for the outputs to say anything.
_MAX_DRIFT = 1e-3
# Where results come within a tenth of the largest float16, any order of operations may overflow.
_NEAR_HALF_OVERFLOW = 6_500
_ABSENT = {"text": "absent"}


class Aspect(Enum):
    VALUE = auto()
    WEAK_TYPE = auto()
    # The last digits of the numbers in a text.
    LAST_DIGITS = auto()
    # The code ran on one side only.
    REACH = auto()


@dataclass(frozen=True)
class Difference:
    """How the value at `path` differs between the sides. `error` and `size` are as in `Gap`."""

    record: Record
    path: str
    text: str
    error: float | None = None
    size: float = 0.0
    aspect: Aspect = Aspect.VALUE
    is_input: bool = False
    old: Leaf = field(default_factory=dict)
    new: Leaf = field(default_factory=dict)

    @property
    def name(self) -> str:
        name = self.path if self.path.startswith("the ") else f"`{self.path}`"
        return f"the input {name}" if self.is_input else name

    @property
    def epsilon(self) -> float:
        return epsilon_of(self.old) if "data" in self.old else FLOAT32_EPSILON

    @property
    def is_array(self) -> bool:
        kinds = {leaf.get("kind", "Python number") for leaf in (self.old, self.new)}
        return kinds != {"Python number"}

    @property
    def is_on_host(self) -> bool:
        """Whether both sides hold a Python or NumPy value or a text, which could be a duration."""
        is_jax = any("JAX" in leaf.get("kind", "") for leaf in (self.old, self.new))
        return self.aspect is not Aspect.REACH and self.path != EXCEPTION and not is_jax

    @property
    def is_surely_rounding(self) -> bool:
        """Whether the error is tiny. In the code's own half precision, any error could be a bug."""
        is_half = self.epsilon > FLOAT32_EPSILON
        if is_half and self.record.variation not in HALF_PRECISIONS:
            return self.error == 0
        return self.is_within(_SURELY_ROUNDING)

    def is_within(self, epsilons: float) -> bool:
        return self.error is not None and self.error <= epsilons * self.epsilon

    def __str__(self) -> str:
        return f"{self.name} {self.text} ({self.record.place})"


@dataclass(frozen=True)
class Comparison:
    """Where earlier rounding has moved a record's inputs, it is `inexact`.

    If its results then differ by more than rounding, it is `unsettled` too. Where the inputs have
    moved far, it has also `drifted`, and is in no pair.
    """

    pairs: list[tuple[Record, Record]] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    inexact: list[Record] = field(default_factory=list)
    unsettled: list[Record] = field(default_factory=list)
    drifted: list[Record] = field(default_factory=list)


def compare(
    before: Run, after: Run, owners: Collection[int], moved_keys: Collection[str] = ()
) -> Comparison:
    """Goes in the order of the original's records, since rounding explains only what follows it.

    A tally has no inputs. They have moved if those of its region have, here or in `moved_keys`.
    """
    later = {record.identity: record for record in after.records}
    invalid = {record.episode for record in before.records if _is_invalid(record)}

    def counts(record: Record) -> bool:
        return record.owner in (None, *owners) and record.episode not in invalid

    result, has_rounded, cut_short, moved = Comparison(), False, set(), set(moved_keys)
    unpaired = []
    for old in filter(counts, before.records):
        new = later.pop(old.identity, None)
        if stacked_nothing(old):
            cut_short.add(old.episode)
            continue
        if new is None:
            unpaired.append(old)
            continue
        shared = [path for path in old.inputs if path in new.inputs]
        inputs = [d for path in shared for d in _at(old, path, old.inputs, new.inputs, True)]
        paths = [p for p in {**old.outputs, **new.outputs} if not _is_incidental(p, old, new)]
        outputs = [d for path in paths for d in _at(old, path, old.outputs, new.outputs, False)]
        drift = max((found.error or 0.0 for found in inputs), default=0.0)
        if old.traced and inputs and not has_rounded:
            # Another call of a compiled function, and so nothing that its sites did.
            continue
        is_blind = bool(old.tallied) and old.key.removesuffix(TALLY) in moved
        if has_rounded and (drift or is_blind):
            result.inexact.append(old)
            moved.add(old.key)
            if not all(found.is_surely_rounding for found in outputs):
                result.unsettled.append(old)
            if drift > _MAX_DRIFT or (is_blind and outputs):
                result.drifted.append(old)
                continue
            inputs = [found for found in inputs if found.error is None]
            outputs = [d for d in outputs if d.error is None or d.error > drift * _AMPLIFICATION]
        has_rounded |= any(found.error for found in inputs + outputs)
        result.pairs.append((old, new))
        result.differences.extend(inputs + outputs)
    if after.is_whole or "cut short" in after.facts:
        result.differences.extend(_one_sided(unpaired, after, "no longer runs here"))
    if before.is_whole:
        extra = [new for new in later.values() if counts(new) and new.episode not in cut_short]
        result.differences.extend(_one_sided(extra, before, "now runs here too"))
    return result


def stacked_nothing(record: Record) -> bool:
    """Whether the call failed by stacking an empty list. A rewrite need not fail there too."""
    return bool(record.error and "Need at least one array to stack" in record.error)


def _is_invalid(record: Record) -> bool:
    """Whether a made-up call failed or nearly overflowed on the original, and shows nothing."""
    if record.variation is Variation.LARGE_HALF_PRECISION and not record.error:
        return magnitude_of(record.outputs) > _NEAR_HALF_OVERFLOW
    return bool(record.error) and (record.is_replay or record.variation is Variation.GRADIENT)


def _one_sided(records: list[Record], other: Run, text: str) -> Iterator[Difference]:
    tallied = {record.key.removesuffix(TALLY) for record in other.records if record.tallied}
    for record in records:
        if not record.may_be_unpaired and record.key not in tallied:
            yield Difference(record, "the code", text, aspect=Aspect.REACH)


def _is_incidental(path: str, old: Record, new: Record) -> bool:
    """Whether a value may differ: a function that only one side names, or printed tracers."""
    if path == PRINTED_TEXT:
        return old.variation is Variation.GRADIENT
    leaves = (record.outputs.get(path, {"text": "code"}) for record in (old, new))
    return all(leaf.get("text") == "code" for leaf in leaves)


def _at(
    record: Record, path: str, olds: dict[str, Leaf], news: dict[str, Leaf], is_input: bool
) -> Iterator[Difference]:
    old, new = olds.get(path, _ABSENT), news.get(path, _ABSENT)
    if old == new:
        return
    found = partial(Difference, record, path, is_input=is_input, old=old, new=new)
    text = f"was {_describe(old)} and is now {_describe(new)}"
    if {old.get("kind"), new.get("kind")} == {"JAX array", "weakly typed JAX array"}:
        if _has_meaningful_weak_types(record):
            yield found(text, aspect=Aspect.WEAK_TYPE)
        new = {**new, "kind": old["kind"]}
    if "data" not in old or "data" not in new or _describe(old) != _describe(new):
        is_near = differ_in_last_digits(old.get("text", ""), new.get("text", ""))
        yield found(text, aspect=Aspect.LAST_DIGITS if is_near else Aspect.VALUE)
    elif old["digest"] != new["digest"]:
        if gap := gap_between(old, new, only_where_finite=record.variation is not None):
            yield found(gap.text, gap.error, gap.size)


def _has_meaningful_weak_types(record: Record) -> bool:
    """False for gradients and for integer inputs, whose weak types a right rewrite may change."""
    is_made_up = record.variation in (Variation.INTEGERS, Variation.GRADIENT)
    return not is_made_up and DIFFERENTIATED not in record.marks


def _describe(leaf: Leaf) -> str:
    return f"a {leaf['kind']} of {type_of(leaf)}" if "data" in leaf else str(leaf["text"])[:120]
