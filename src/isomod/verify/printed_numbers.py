"""Numbers as programs print them."""

import re

_FLOAT = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?")


def last_digit_of(*numbers: str) -> float:
    """The unit of the last digit that the longest of them shows."""
    digits, _, exponent = max(numbers, key=len).lower().partition("e")
    return 10.0 ** max(-300, min(300, int(exponent or 0) - len(digits.partition(".")[2])))


def differ_in_last_digits(old: str, new: str) -> bool:
    """Whether two texts could be the same rounded numbers, printed."""
    skeletons = ("".join(_FLOAT.sub("#", text).split()) for text in (old, new))
    if len(set(skeletons)) > 1 or not _FLOAT.search(old):
        return False
    return all(
        abs(float(a) - float(b)) <= 1.5 * last_digit_of(a, b) + 1e-6 * abs(float(a))
        for a, b in zip(_FLOAT.findall(old), _FLOAT.findall(new), strict=True)
    )
