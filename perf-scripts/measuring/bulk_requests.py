"""Requests that name many partitions at once, with no client library and so no back-off."""

import struct
import time
from collections.abc import Collection, Mapping
from typing import Self

from harness.wire import Connection

_PRODUCE = 0, 7
_OFFSET_COMMIT = 8, 2
_FIND_COORDINATOR = 10, 0
# The Java client's.
_TIMEOUT_MS = 30_000
_PRODUCE_ANSWER = struct.Struct(">ihq16x")


class BulkConnection(Connection):
    def __enter__(self) -> Self:
        return self

    def write_to_each(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        """One record each, with acks=all. Returns the offset of each that was acknowledged."""
        batch = _batch_of_one()
        each = (struct.pack(">ii", number, len(batch)) + batch for number in partitions)
        head = struct.pack(">hhi", -1, -1, _TIMEOUT_MS)
        answer = self._call(_PRODUCE, head + _one_topic(topic, partitions) + b"".join(each))
        outcomes = _PRODUCE_ANSWER.iter_unpack(answer[len(_one_topic(topic, partitions)) : -4])
        return {number: offset for number, error, offset in outcomes if error == 0}

    def coordinator(self, group: str) -> int | None:
        error, node = struct.unpack_from(">hi", self._call(_FIND_COORDINATOR, _string(group)))
        return None if error else int(node)

    def commit(self, group: str, topic: str, offsets: Mapping[int, int]) -> set[int]:
        """From outside any generation, as after `assign`. Returns the codes of any errors."""
        head = _string(group) + struct.pack(">ihq", -1, 0, -1)
        each = (struct.pack(">iqh", *pair, 0) for pair in offsets.items())
        answer = self._call(_OFFSET_COMMIT, head + _one_topic(topic, offsets) + b"".join(each))
        outcomes = struct.iter_unpack(">4xh", answer[len(_one_topic(topic, offsets)) :])
        return {error for (error,) in outcomes if error}


def _string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def _one_topic(name: str, partitions: Collection[int]) -> bytes:
    return struct.pack(">i", 1) + _string(name) + struct.pack(">i", len(partitions))


def _batch_of_one() -> bytes:
    # Zigzag varints: a length of 7, three zeros, no key, a value of one byte, and no headers.
    record = bytes([14, 0, 0, 0, 1, 2, ord("x"), 0])
    now_ms = time.time_ns() // 1_000_000
    checked = struct.pack(">hiqqqhii", 0, 0, now_ms, now_ms, -1, -1, -1, 1) + record
    counted = struct.pack(">ibI", -1, 2, _crc32c(checked)) + checked
    return struct.pack(">qi", 0, len(counted)) + counted


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
