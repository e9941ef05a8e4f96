"""What Metadata and DescribeQuorum say about a cluster, in the versions that `wire` asks for."""

import struct
from dataclasses import dataclass
from io import BytesIO

from harness.records import Partition

NO_LEADER = -1


@dataclass(frozen=True)
class Leadership:
    leader: int
    leader_epoch: int
    replicas: list[int]
    isr: set[int]


@dataclass(frozen=True)
class Metadata:
    brokers: set[int]
    partitions: dict[Partition, Leadership]


@dataclass(frozen=True)
class Quorum:
    leader: int
    epoch: int
    high_watermark: int
    voters: dict[int, int]
    """Each one's log end offset."""


class _Fields:
    def __init__(self, answer: bytes) -> None:
        self._input = BytesIO(answer)

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f">{layout}", self._input.read(struct.calcsize(f">{layout}")))

    def number(self, layout: str) -> int:
        (number,) = self.numbers(layout)
        return number

    def text(self, length: int) -> str:
        return self._input.read(max(length, 0)).decode()

    def string(self) -> str:
        return self.text(self.number("h"))

    def ids(self) -> list[int]:
        return list(self.numbers(f"{self.number('i')}i"))


def parse_metadata(answer: bytes) -> Metadata:
    fields = _Fields(answer)
    metadata = Metadata(set(), {})
    for _ in range(fields.number("4xi")):
        metadata.brokers.add(fields.number("i"))
        _host, _port, _rack = fields.string(), fields.number("i"), fields.string()
    _cluster_id, _controller = fields.string(), fields.number("i")
    for _ in range(fields.number("i")):
        _error, topic, _is_internal = fields.number("h"), fields.string(), fields.number("b")
        for _ in range(fields.number("i")):
            number, leader, epoch = fields.numbers("2xiii")
            replicas, isr, _offline = fields.ids(), set(fields.ids()), fields.ids()
            metadata.partitions[Partition(topic, number)] = Leadership(leader, epoch, replicas, isr)
    return metadata


def parse_quorum(answer: bytes) -> Quorum | None:
    """Each length is a varint that is one too high, and here fits a byte. There are no tags."""
    fields = _Fields(answer)
    if fields.number("xh") != 0:
        return None
    _topic = fields.text(fields.number("xB") - 1)
    error, leader, epoch, high_watermark = fields.numbers("5xhiiq")
    if error != 0:
        return None
    voters = (fields.numbers("iqx") for _ in range(fields.number("B") - 1))
    return Quorum(leader, epoch, high_watermark, {voter[0]: voter[1] for voter in voters})
