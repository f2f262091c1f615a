"""Compilations and times, from the records of a rewrite's first region."""

import statistics
from collections.abc import Sequence

from isomod.results import Cost
from isomod.verify.runs import Record, type_of

# On a shared machine, small ratios and fractions of a millisecond are noise.
_SLOWER_RATIO = 1.5
_SLOWER_SECONDS = 0.0005
_MIN_REPEATS = 2
# A few calls in a row can all land in one busy moment.
_ENOUGH_REPEATS = 4
_SLOWER_RATIO_OF_FEW = 5


def costs(pairs: Sequence[tuple[Record, Record]]) -> tuple[Cost | None, Cost | None, bool]:
    """The costs before and after, and whether after is clearly slower, from the timed records."""
    timed = [p for p in pairs if not (p[0].may_be_unpaired or p[0].variation or p[0].error)]
    if not timed:
        return None, None, False
    # Calls with other shapes or settings compile again, and are not repeats.
    signatures = [_signature(old) for old, _ in timed]
    commonest = max(signatures, key=signatures.count)
    repeats = [pair for pair, found in zip(timed, signatures, strict=True) if found == commonest][
        1:
    ]
    old_times, new_times = ([pair[side].seconds for pair in repeats] for side in (0, 1))
    before, after = (
        Cost(
            compilations=sum(pair[side].compilations for pair in timed),
            first_call_seconds=timed[0][side].seconds,
            repeat_seconds=statistics.median(times) if times else None,
        )
        for side, times in enumerate((old_times, new_times))
    )
    ratio = _SLOWER_RATIO if len(repeats) >= _ENOUGH_REPEATS else _SLOWER_RATIO_OF_FEW
    slower = len(repeats) >= _MIN_REPEATS and min(new_times) > (
        statistics.median(old_times) * ratio + _SLOWER_SECONDS
    )
    return before, after, slower


def _signature(record: Record) -> frozenset[str]:
    return frozenset(type_of(leaf) for leaf in record.inputs.values() if "data" in leaf)
