"""Times and sizes, as people read them."""

from collections.abc import Sequence


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def size(number_of_bytes: int) -> str:
    megabytes = number_of_bytes / 1e6
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 999.5 else f"{megabytes:.0f} MB"


def step_words(doing: str, sites: Sequence[str], done: int, total: int) -> str:
    """Such as "compiling, for a.cu:3 and 2 more (1 of 6 done)"."""
    more = f" and {len(sites) - 1} more" if len(sites) > 1 else ""
    return f"{doing}{f', for {sites[0]}{more}' if sites else ''} ({done} of {total} done)"


def clock(seconds: float) -> str:
    return f"[{int(seconds) // 60}:{int(seconds) % 60:02}]"
