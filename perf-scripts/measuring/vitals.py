"""What a soaking node holds from second to second, and what its files show that it has done."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.brokers import Broker
from measuring import flatness, process, tables


@dataclass(frozen=True)
class Sample:
    seconds: float = 0
    resident_mb: float = 0
    descriptors: int = 0
    rolls: int = 0
    """This and the next two are counted from the start."""
    deletions: int = 0
    cleanings: int = 0


@dataclass(frozen=True)
class _Gauge:
    name: str
    read: Callable[[Sample], float]
    slack: float


_GAUGES = (
    _Gauge("Resident MB", lambda sample: sample.resident_mb, 2),
    _Gauge("Descriptors", lambda sample: sample.descriptors, 4),
)
_CHORES: dict[str, Callable[[Sample], int]] = {
    "Segments rolled": lambda sample: sample.rolls,
    "Segments deleted": lambda sample: sample.deletions,
    "Cleanings": lambda sample: sample.cleanings,
}


class Vitals:
    """Rolls and deletions are of the `expiring` topic. A cleaning shrinks a `compacted` log."""

    def __init__(self, node: Broker, expiring: str, compacted: str) -> None:
        self.samples: list[Sample] = []
        self._node = node
        self._expiring, self._compacted = expiring, compacted
        self._segments = self._segments_of(expiring)
        self._sizes: dict[Path, int] = {}

    def sample(self, seconds: float) -> None:
        self._node.assert_running()
        last = self.samples[-1] if self.samples else Sample()
        segments, sizes = self._segments_of(self._expiring), self._compacted_sizes()
        shrunk = sum(size < self._sizes.get(log, 0) for log, size in sizes.items())
        now = Sample(
            seconds=round(seconds, 1),
            resident_mb=process.resident_bytes(self._node.pid) / 1e6,
            descriptors=process.descriptors(self._node.pid),
            rolls=last.rolls + len(segments - self._segments),
            deletions=last.deletions + len(self._segments - segments),
            cleanings=last.cleanings + shrunk,
        )
        self.samples.append(now)
        self._segments, self._sizes = segments, sizes

    def _segments_of(self, topic: str) -> set[Path]:
        return set(self._node.data.glob(f"{topic}-*/*.log"))

    def _compacted_sizes(self) -> dict[Path, int]:
        sizes: dict[Path, int] = {}
        for segment in self._segments_of(self._compacted):
            with suppress(FileNotFoundError):
                sizes[segment.parent] = sizes.get(segment.parent, 0) + segment.stat().st_size
        return sizes


def judged(nodes: Mapping[int, Sequence[Sample]]) -> tuple[str, list[str]]:
    """The tables for these samples, and each reason to fail."""
    levels, chores, faults = [], [], []
    for node, samples in nodes.items():
        for gauge in _GAUGES:
            trend = flatness.trend([gauge.read(sample) for sample in samples], gauge.slack)
            medians = ", ".join(map(tables.rounded, trend.medians))
            rise = [f"{trend.rise:+.1f}", f"{trend.allowance:.1f}"]
            levels.append(
                [str(node), gauge.name, medians, *rise, "yes" if trend.is_flat else "**no**"]
            )
            if not trend.is_flat:
                faults.append(f"node {node} is not flat in {gauge.name.lower()}: {medians}")
        counts = {name: read(samples[-1]) - read(samples[0]) for name, read in _CHORES.items()}
        chores.append([str(node), *map(str, counts.values())])
        faults += [
            f"node {node} had no {name.lower()}" for name, count in counts.items() if not count
        ]
    header = ["Node", "Figure", "Median of each fifth", "Rise", "At most", "Flat"]
    return f"{tables.table(header, levels)}\n\n{tables.table(['Node', *_CHORES], chores)}", faults
