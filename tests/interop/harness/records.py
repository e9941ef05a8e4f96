"""Records, as every client sees them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeAlias


class Codec(StrEnum):
    """In the order of their ids in a batch's attributes."""

    NONE = "none"
    GZIP = "gzip"
    SNAPPY = "snappy"
    LZ4 = "lz4"
    ZSTD = "zstd"


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.number}"


Header: TypeAlias = tuple[str, bytes | None]


@dataclass(frozen=True)
class Record:
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...] = ()


Logs: TypeAlias = dict[Partition, list[Record]]
"""The records of some partitions, in order."""

Delivery: TypeAlias = tuple[Partition, int, Record]
"""A record that a consumer got, with its partition and offset."""
