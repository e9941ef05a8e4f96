"""Whether reads of one overwritable value, such as a group's offset, fit its writes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from faults.checks.floor import Floor


@dataclass(frozen=True)
class Write:
    value: Hashable
    began: int
    landed_by: float
    """It cannot overwrite a write that began after this."""
    readable_from: int
    binding_from: float
    """A read that began after this shows it, or something newer."""


class Register:
    """It starts as None. Values may repeat, and a read then counts as of the likeliest write."""

    def __init__(self, writes: list[Write], reads: Iterable[tuple[int, Hashable]] = ()) -> None:
        """`reads` are the times and values of answers that no later read may fall behind."""
        by_value: dict[Hashable, list[Write]] = defaultdict(list)
        for write in writes:
            by_value[write.value].append(write)
        self._landed = {
            value: Floor((write.readable_from, write.landed_by) for write in same)
            for value, same in by_value.items()
        }
        first = {value: min(write.began for write in same) for value, same in by_value.items()}
        self._newest = Floor(
            [(write.binding_from, write.began) for write in writes]
            + [(at, first[value]) for at, value in reads if value is not None and value in first]
        )

    def was_written(self, value: Hashable, by: int) -> bool:
        return value is None or self._landed_by(value, by) > -math.inf

    def was_overwritten(self, value: Hashable, began: int, at: int) -> bool:
        """Whether a read from `began` to `at` had to show something newer."""
        return self._landed_by(value, at) < self._newest.before(began)

    def _landed_by(self, value: Hashable, at: int) -> float:
        return self._landed[value].before(at) if value in self._landed else -math.inf
