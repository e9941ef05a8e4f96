"""Requests with no client library. Batches go exactly as they are given, as in no real client."""

import socket
import struct
from contextlib import AbstractContextManager

from harness.processes import LIMIT_S, wait_until
from harness.records import Partition

_PRODUCE = 0, 7
_FETCH = 1, 4
_API_VERSIONS = 18, 0
_DELETE_TOPICS = 20, 1
_UNKNOWN_TOPIC_OR_PARTITION = 3
_NOT_LEADER_OR_FOLLOWER = 6
_BATCH_START = struct.Struct(">qi11xi")
_BEFORE_BATCH_LENGTH_COUNTS = 12


class Connection(AbstractContextManager["Connection"]):
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), LIMIT_S)
        self._input = self._socket.makefile("rb")

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self._socket.close()

    def ping(self) -> None:
        self._call(_API_VERSIONS, b"")

    def produce(self, partition: Partition, batch: bytes) -> None:
        """Appends with acks=all, waiting for the broker to lead the partition."""
        topic = struct.pack(">ih", 1, len(partition.topic)) + partition.topic.encode()
        no_transaction_and_acks_all = struct.pack(">hhi", -1, -1, LIMIT_S * 1000)
        one_partition = struct.pack(">iii", 1, partition.number, len(batch))
        request = no_transaction_and_acks_all + topic + one_partition + batch

        def appended() -> bool:
            (error,) = struct.unpack_from(">8xh", self._call(_PRODUCE, request), len(topic))
            if error in (_UNKNOWN_TOPIC_OR_PARTITION, _NOT_LEADER_OR_FOLLOWER):
                return False
            assert error == 0, f"producing to {partition} failed with error {error}"
            return True

        wait_until(f"the broker leads {partition}", appended)

    def fetch(self, partition: Partition, offset: int, most_bytes: int) -> tuple[int, int]:
        """Discards the batches. Returns the offset after the last whole one, and their size."""
        consumer_that_does_not_wait = struct.pack(">iiiib", -1, 0, 0, most_bytes, 0)
        topic = struct.pack(">ih", 1, len(partition.topic)) + partition.topic.encode()
        one_partition = struct.pack(">iiqi", 1, partition.number, offset, most_bytes)
        answer = self._call(_FETCH, consumer_that_does_not_wait + topic + one_partition)
        up_to_the_batches = struct.Struct(f">4x{len(topic)}x8xh24x")
        (error,) = up_to_the_batches.unpack_from(answer)
        assert error == 0, f"fetching from {partition} failed with error {error}"

        position = up_to_the_batches.size
        while position + _BATCH_START.size <= len(answer):
            base_offset, length, last_offset_delta = _BATCH_START.unpack_from(answer, position)
            if (end := position + _BEFORE_BATCH_LENGTH_COUNTS + length) > len(answer):
                break
            position, offset = end, base_offset + last_offset_delta + 1
        return offset, position - up_to_the_batches.size

    def delete_topic(self, name: str) -> None:
        one_topic = struct.pack(">ih", 1, len(name)) + name.encode()
        answer = self._call(_DELETE_TOPICS, one_topic + struct.pack(">i", LIMIT_S * 1000))
        (error,) = struct.unpack(">h", answer[-2:])
        assert error == 0, f"deleting {name} failed with error {error}"

    def _call(self, key_and_version: tuple[int, int], body: bytes) -> bytes:
        correlation_id, no_client_id = 1, -1
        request = struct.pack(">hhih", *key_and_version, correlation_id, no_client_id) + body
        self._socket.sendall(struct.pack(">i", len(request)) + request)
        length, _ = struct.unpack(">ii", self._read(8))
        return self._read(length - 4)

    def _read(self, length: int) -> bytes:
        data = self._input.read(length)
        if len(data) < length:
            raise ConnectionResetError("the broker closed the connection")
        return data
