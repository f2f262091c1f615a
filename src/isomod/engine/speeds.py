"""How much faster a whole command has become."""

from collections.abc import Sequence

from isomod.analysis.observed.records import Activity, Measurement
from isomod.results import Speed

# A smaller change, as a ratio or in seconds, is within what two runs of the same code show.
_LEAST_RATIO, _LEAST_SECONDS = 1.15, 0.3


def speed_of(
    before: Sequence[Measurement], after: Sequence[Measurement], *, is_sought: bool
) -> Speed | None:
    """From the fastest run of each side. A ratio is claimed only where speed `is_sought`."""
    sides = [[run for run in side if run.is_whole and run.cpu_seconds] for side in (before, after)]
    if not all(sides):
        return None
    old, new = (min(side, key=lambda run: run.seconds) for side in sides)
    # The first run reads its libraries from a cold disk, and has probes to compile.
    extra = [max(a - b, 0.0) for a, b in zip(_importing(old), _importing(new), strict=True)]
    seconds, cpu_seconds = old.seconds - extra[0], old.cpu_seconds - extra[1]
    ratios = [_ratio(seconds, new.seconds)]
    device = new.device or old.device
    if "cpu" in (device or "cpu"):
        # Other work on the machine can lengthen either run, but hardly its processor time.
        ratios.append(_ratio(cpu_seconds, new.cpu_seconds))
    modest = min(ratios) if min(ratios) > 1 else min(max(ratios), 1.0)
    return Speed(
        speedup=modest if is_sought else None,
        device=device,
        seconds_before=seconds,
        seconds_after=new.seconds,
        cpu_seconds_before=cpu_seconds,
        cpu_seconds_after=new.cpu_seconds,
        peak_bytes_before=old.peak_device_bytes or old.peak_bytes,
        peak_bytes_after=new.peak_device_bytes or new.peak_bytes,
    )


def _ratio(old: float, new: float) -> float:
    is_clear = abs(old - new) > _LEAST_SECONDS and max(old, new) > _LEAST_RATIO * min(old, new)
    return old / new if is_clear else 1.0


def _importing(run: Measurement) -> tuple[float, float]:
    samples = [sample for sample in run.samples if sample.activity is Activity.IMPORT]
    return sum(sample.seconds for sample in samples), sum(s.cpu_seconds for s in samples)
