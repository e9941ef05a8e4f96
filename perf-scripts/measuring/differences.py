"""A figure measured many times with and without something, in pairs that share the noise."""

import math
from dataclasses import dataclass, field
from statistics import median

from measuring import tables

HEADER = "Figure", "Without", "With", "Pairs", "Change", "95% interval", "Limit", "Target"
_DOUBT = 0.05


@dataclass
class Difference:
    figure: str
    limit: float | None
    """The largest change that meets the target, as a fraction."""
    pairs: list[tuple[float, float]] = field(default_factory=list)
    """Without, and with."""

    @property
    def changes(self) -> list[float]:
        return sorted(varied / base - 1 for base, varied in self.pairs)

    def interval(self) -> tuple[float, float] | None:
        """Where the median change lies, by the sign test. Fewer than six pairs cannot tell."""
        changes, count = self.changes, len(self.pairs)
        rank, outcomes = 0, 1
        while 2 * outcomes / 2**count <= _DOUBT:
            rank += 1
            outcomes += math.comb(count, rank)
        return (changes[rank - 1], changes[-rank]) if rank else None

    def verdict(self) -> str:
        if self.limit is None:
            return ""
        word = "met" if median(self.changes) < self.limit else "**missed**"
        interval = self.interval()
        is_sure = interval is not None and not interval[0] < self.limit <= interval[1]
        return word if is_sure else f"{word}, but within the noise"

    def cells(self) -> list[str]:
        """Those of `HEADER`."""
        changes, interval = self.changes, self.interval()
        return [
            self.figure,
            *(tables.spread(side) for side in zip(*self.pairs, strict=True)),
            str(len(changes)),
            f"{median(changes):+.1%} ({changes[0]:+.1%} to {changes[-1]:+.1%})",
            f"{interval[0]:+.1%} to {interval[1]:+.1%}" if interval else "too few pairs",
            "" if self.limit is None else f"{self.limit:.0%}",
            self.verdict(),
        ]


@dataclass(frozen=True)
class Findings:
    differences: list[Difference]
    notes: list[str]
