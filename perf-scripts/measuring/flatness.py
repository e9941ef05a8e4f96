"""Whether a series of samples has stopped growing."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from measuring.programs import ScriptError

_PARTS = 5
_LEAST_IN_A_PART = 3
_SHARE = 0.05


@dataclass(frozen=True)
class Trend:
    medians: list[float]
    """Of equal parts of the series. A median sees through spikes, and teeth shorter than a part."""
    slack: float
    """A rise that is allowed however low the level is."""

    @property
    def rise(self) -> float:
        """From the lowest earlier part to the last, so that an early fall hides no later leak."""
        return self.medians[-1] - min(self.medians[:-1])

    @property
    def allowance(self) -> float:
        return max(self.slack, _SHARE * min(self.medians[:-1]))

    @property
    def is_flat(self) -> bool:
        return self.rise <= self.allowance


def trend(samples: Sequence[float], slack: float) -> Trend:
    count = len(samples)
    if count < _PARTS * _LEAST_IN_A_PART:
        raise ScriptError(f"{count} samples are too few to show a trend; run for longer")
    parts = (
        samples[count * part // _PARTS : count * (part + 1) // _PARTS] for part in range(_PARTS)
    )
    return Trend([median(part) for part in parts], slack)
