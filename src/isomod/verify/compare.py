"""The differences between the records of two runs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from isomod.verify.runs import Leaf, Record, Run, type_of, values_of

# A step may magnify an error in its inputs by this much and still count as the same step.
_AMPLIFICATION = 100
# Beyond this, the inputs have drifted too far apart for the outputs to say anything.
_MAX_DRIFT = 1e-3
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float64": 2.0**-52, "complex128": 2.0**-52}
_FLOAT32_EPSILON = 2.0**-23
_NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Difference:
    """`error` is max|a-b| / max|a| for floats, and None where the values cannot be near."""

    record: Record
    path: str
    text: str
    error: float | None = None
    epsilon: float = _FLOAT32_EPSILON
    is_array: bool = False
    is_input: bool = False
    is_last_digit: bool = False
    is_sampled: bool = False
    is_weak_type: bool = False
    # A Python or NumPy number or a text on both sides, as a duration is.
    is_on_host: bool = False

    def __str__(self) -> str:
        return f"{self.path} {self.text} ({self.record.place})"


@dataclass(frozen=True)
class Comparison:
    """Where earlier rounding explains a record's differences, it is `inexact`.

    Where that rounding has moved its inputs far, it has `drifted` too, and is in no pair.
    """

    pairs: list[tuple[Record, Record]]
    differences: list[Difference]
    inexact: list[Record]
    drifted: list[Record]


def compare(before: Run, after: Run, owners: Collection[int], *, wide: bool = False) -> Comparison:
    """Goes in the order of the original's records, since rounding explains only what follows it."""
    later = {record.identity: record for record in after.records}
    undifferentiable = {r.episode for r in before.records if r.key == "gradient" and r.error}

    def counts(record: Record) -> bool:
        return record.owner in (None, *owners) and record.episode not in undifferentiable

    result, has_rounded, cut_short = Comparison([], [], [], []), False, set()
    for old in filter(counts, before.records):
        new = later.pop(old.identity, None)
        if stacked_nothing(old):
            cut_short.add(old.episode)
            continue
        if new is None:
            # A rewrite may change how often code is traced, but not how often it runs.
            if not old.traced and (after.is_whole or "cut short" in after.facts):
                result.differences.append(Difference(old, "the code", "no longer runs here"))
            continue
        shared = [path for path in old.inputs if path in new.inputs]
        inputs = [
            found for path in shared for found in _at(old, path, old.inputs, new.inputs, wide, True)
        ]
        paths = [
            path for path in {**old.outputs, **new.outputs} if not _is_incidental(path, old, new)
        ]
        outputs = [
            found
            for path in paths
            for found in _at(old, path, old.outputs, new.outputs, wide, False)
        ]
        drift = max((found.error or 0.0 for found in inputs), default=0.0)
        if has_rounded and drift:
            result.inexact.append(old)
            if drift > _MAX_DRIFT:
                result.drifted.append(old)
                continue
            inputs = [found for found in inputs if found.error is None]
            outputs = [d for d in outputs if d.error is None or d.error > drift * _AMPLIFICATION]
        has_rounded |= any(found.error for found in inputs + outputs)
        result.pairs.append((old, new))
        result.differences.extend(inputs + outputs)
    extra = [new for new in later.values() if counts(new) and not new.traced and before.is_whole]
    extra = [new for new in extra if new.episode not in cut_short]
    result.differences.extend(Difference(new, "the code", "now runs here too") for new in extra)
    return result


def stacked_nothing(record: Record) -> bool:
    """No caller relies on the error of stacking an empty list, so a rewrite may do otherwise."""
    return bool(record.error and "Need at least one array to stack" in record.error)


def _is_incidental(path: str, old: Record, new: Record) -> bool:
    """A function that only one side names, or the text of printed tracers."""
    if path == "the printed text":
        return old.key == "gradient"
    leaves = (record.outputs.get(path, {"text": "code"}) for record in (old, new))
    return all(leaf.get("text") == "code" for leaf in leaves)


def _at(
    record: Record,
    path: str,
    olds: dict[str, Leaf],
    news: dict[str, Leaf],
    wide: bool,
    is_input: bool,
) -> Iterator[Difference]:
    absent = {"text": "absent"}
    old, new = olds.get(path, absent), news.get(path, absent)
    if has_integer_inputs(record):
        old, new = _strongly_typed(old), _strongly_typed(new)
    if old == new:
        return
    name = display_name(path)
    name = f"the input {name}" if is_input else name
    is_array = any(leaf.get("kind", "Python number") != "Python number" for leaf in (old, new))
    if {old.get("kind"), new.get("kind")} == {"JAX array", "weakly typed JAX array"}:
        text = f"was {_describe(old)} and is now {_describe(new)}"
        yield Difference(record, name, text, is_array=True, is_input=is_input, is_weak_type=True)
        if (new := {**new, "kind": old["kind"]}) == old:
            return
    is_on_host = path != "the exception" and not any(
        "JAX" in leaf.get("kind", "") for leaf in (old, new)
    )
    found = partial(
        Difference, record, name, is_array=is_array, is_input=is_input, is_on_host=is_on_host
    )
    if "data" not in old or "data" not in new or _describe(old) != _describe(new):
        text = f"was {_describe(old)} and is now {_describe(new)}"
        is_last_digit = _differ_in_last_digits(old.get("text", ""), new.get("text", ""))
        yield found(text, is_last_digit=is_last_digit)
        return
    text, error = _numeric_difference(old, new)
    # Without x64, a wide float most likely holds the result of 32-bit arithmetic.
    is_widened = old["kind"] != "JAX array" and old["dtype"] == "float64" and not wide
    epsilon = _FLOAT32_EPSILON if is_widened else _EPSILONS.get(old["dtype"], _FLOAT32_EPSILON)
    yield found(text, error, epsilon, is_sampled=old["stride"] > 1)


def display_name(path: str) -> str:
    return path if path.startswith("the ") else f"`{path}`"


def has_integer_inputs(record: Record) -> bool:
    """Integers put in for floats make weak types at every Python float, which floats never do."""
    return record.episode.endswith("int32 inputs")


def _strongly_typed(leaf: Leaf) -> Leaf:
    return {**leaf, "kind": leaf["kind"].removeprefix("weakly typed ")} if "kind" in leaf else leaf


def _describe(leaf: Leaf) -> str:
    return f"a {leaf['kind']} of {type_of(leaf)}" if "data" in leaf else str(leaf["text"])[:120]


def _numeric_difference(old: Leaf, new: Leaf) -> tuple[str, float | None]:
    before, after = values_of(old), values_of(new)
    if before.dtype.kind in "fc":
        before, after = (side.astype(np.result_type(side, np.float64)) for side in (before, after))
        finite = np.isfinite(before) & np.isfinite(after)
        unequal = ~finite & (before != after) & ~(np.isnan(before) & np.isnan(after))
    else:
        unequal = before != after
    error = None
    if unequal.any():
        index = int(unequal.argmax())
    elif before.dtype.kind in "fc" and (old["stride"] == 1 or (before != after).any()):
        gaps = np.abs(np.where(finite, before, 0) - np.where(finite, after, 0))
        scale = np.abs(before[finite]).max(initial=0.0) or gaps.max() or 1.0
        index, error = int(gaps.argmax()), float(gaps.max() / scale)
    else:
        return "differs outside the elements that were sampled", None
    place = [int(n) for n in np.unravel_index(index * old["stride"], old["shape"])]
    where = f"at {place} " if place else ""
    size = f", an error of {error:.1e}" if error else ""
    return f"{where}was {before[index]:.9g} and is now {after[index]:.9g}{size}", error


def _differ_in_last_digits(old: str, new: str) -> bool:
    """Whether two texts could be the same rounded numbers, printed."""
    skeletons = ("".join(_NUMBER.sub("#", text).split()) for text in (old, new))
    if len(set(skeletons)) > 1 or not _NUMBER.search(old):
        return False
    for first, second in zip(_NUMBER.findall(old), _NUMBER.findall(new), strict=True):
        digits, _, exponent = max(first, second, key=len).partition("e")
        unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
        if abs(float(first) - float(second)) > 1.5 * unit + 1e-6 * abs(float(first)):
            return False
    return True
