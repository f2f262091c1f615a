"""How sure an answer of the analysis is."""

from enum import IntEnum


class Certainty(IntEnum):
    """An error needs a certain answer. A possible one can lower a finding or withhold a fix.

    Ordered, so that `min` gives the certainty of a conclusion from that of its premises.
    """

    UNKNOWN = 0  # Nothing speaks for it, which does not show that it is false.
    POSSIBLE = 1  # It rests on a path that may never be taken, or on a caller that may not exist.
    CERTAIN = 2
