"""Reads the batch headers in a partition's segment files."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

from harness.records import Codec

_HEADER = struct.Struct(">qi9xh20xq6xi")
_BYTES_BEFORE_LENGTH_ENDS = 12
_TRANSACTIONAL = 0x10
_CONTROL = 0x20


@dataclass(frozen=True)
class StoredBatch:
    base_offset: int
    content: bytes = field(repr=False)
    size: int
    codec: Codec
    producer_id: int
    count: int
    is_transactional: bool
    is_marker: bool


def stored_batches(partition_directory: Path, may_be_torn: bool = False) -> list[StoredBatch]:
    """A log `may_be_torn` at its end while a broker writes it, or has been killed."""
    batches = []
    for segment in sorted(partition_directory.glob("*.log")):
        data, position = segment.read_bytes(), 0
        while position + _HEADER.size <= len(data):
            offset, length, attributes, producer_id, count = _HEADER.unpack_from(data, position)
            size = _BYTES_BEFORE_LENGTH_ENDS + length
            if not _HEADER.size <= size <= len(data) - position:
                break
            flags = bool(attributes & _TRANSACTIONAL), bool(attributes & _CONTROL)
            codec = list(Codec)[attributes & 7]
            content = data[position : position + size]
            batches.append(StoredBatch(offset, content, size, codec, producer_id, count, *flags))
            position += size
        assert may_be_torn or position == len(data), f"{segment} breaks at {position}"
    return batches


def has_open_transaction(partition_directory: Path) -> bool:
    batches = stored_batches(partition_directory, may_be_torn=True)
    latest = {batch.producer_id: batch for batch in batches if batch.is_transactional}
    return not all(batch.is_marker for batch in latest.values())
