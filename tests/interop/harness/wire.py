"""Sends batches exactly as they are given, which no real client does."""

import socket
import struct
from contextlib import AbstractContextManager

from harness.processes import LIMIT_S, wait_until
from harness.records import Partition

_PRODUCE = 0, 7
_API_VERSIONS = 18, 0
_UNKNOWN_TOPIC_OR_PARTITION = 3
_NOT_LEADER_OR_FOLLOWER = 6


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
