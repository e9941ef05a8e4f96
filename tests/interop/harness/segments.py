"""Reads the batch headers in a partition's segment files."""

import struct
from dataclasses import dataclass
from pathlib import Path

from harness.records import Codec

_HEADER = struct.Struct(">8xi9xh20xq6xi")
_BYTES_BEFORE_LENGTH_ENDS = 12


@dataclass(frozen=True)
class StoredBatch:
    size: int
    codec: Codec
    producer_id: int
    count: int


def stored_batches(partition_directory: Path) -> list[StoredBatch]:
    batches = []
    for segment in sorted(partition_directory.glob("*.log")):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            length, attributes, producer_id, count = _HEADER.unpack_from(data, position)
            size = _BYTES_BEFORE_LENGTH_ENDS + length
            assert _HEADER.size <= size <= len(data) - position, f"{segment} breaks at {position}"
            batches.append(StoredBatch(size, list(Codec)[attributes & 7], producer_id, count))
            position += size
    return batches
