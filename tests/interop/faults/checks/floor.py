"""A lower bound that rises with time."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

NEVER = math.inf


class Floor:
    """Made of pairs of a time and a value. An offset can stand for the time."""

    def __init__(self, steps: Iterable[tuple[float, float]]) -> None:
        ordered = sorted(steps)
        self._times = [time for time, _ in ordered]
        self._highest = list(accumulate((value for _, value in ordered), max))

    def before(self, time: float) -> float:
        """The highest value from before that time, or minus infinity."""
        count = bisect_left(self._times, time)
        return self._highest[count - 1] if count else -math.inf
