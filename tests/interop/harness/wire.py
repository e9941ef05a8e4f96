"""Requests with no client library. Batches go exactly as they are given, as in no real client."""

import socket
import ssl
import struct
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from harness.answers import Metadata, Quorum, parse_metadata, parse_quorum
from harness.processes import LIMIT_S, wait_until
from harness.records import Partition

_PRODUCE = 0, 7
_FETCH = 1, 4
_METADATA = 3, 7
_SASL_HANDSHAKE = 17, 1
_API_VERSIONS = 18, 0
_CREATE_TOPICS = 19, 2
_DELETE_TOPICS = 20, 1
_SASL_AUTHENTICATE = 36, 1
_DESCRIBE_QUORUM = 55, 0
_UNKNOWN_TOPIC_OR_PARTITION = 3
_NOT_LEADER_OR_FOLLOWER = 6
_BATCH_START = struct.Struct(">qi11xi")
_BEFORE_BATCH_LENGTH_COUNTS = 12


def _string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


class Connection(AbstractContextManager["Connection"]):
    def __init__(
        self, port: int, tls: ssl.SSLContext | None = None, host: str = "127.0.0.1"
    ) -> None:
        self._socket = socket.create_connection((host, port), LIMIT_S)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=host)
        self._input = self._socket.makefile("rb")

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self._socket.close()

    def ping(self) -> None:
        self._call(_API_VERSIONS, b"")

    def certificate(self) -> bytes | None:
        """The broker's, in DER."""
        assert isinstance(self._socket, ssl.SSLSocket)
        return self._socket.getpeercert(binary_form=True)

    def log_in(self, user: str, password: str) -> None:
        """By PLAIN."""
        token = f"\0{user}\0{password}".encode()
        for api, request in [
            (_SASL_HANDSHAKE, _string("PLAIN")),
            (_SASL_AUTHENTICATE, struct.pack(">i", len(token)) + token),
        ]:
            (error,) = struct.unpack_from(">h", self._call(api, request))
            assert error == 0, f"logging in as {user} failed with error {error}"

    def produce(
        self, partition: Partition, batch: bytes, transactional_id: str | None = None
    ) -> None:
        """Appends with acks=all, waiting for the broker to lead the partition."""
        topic = struct.pack(">ih", 1, len(partition.topic)) + partition.topic.encode()
        transaction = (
            struct.pack(">h", -1) if transactional_id is None else _string(transactional_id)
        )
        acks_all = struct.pack(">hi", -1, LIMIT_S * 1000)
        one_partition = struct.pack(">iii", 1, partition.number, len(batch))
        request = transaction + acks_all + topic + one_partition + batch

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

    def metadata(self, *topics: str) -> Metadata:
        names = struct.pack(">i", len(topics)) + b"".join(map(_string, topics))
        create_none = b"\0"
        return parse_metadata(self._call(_METADATA, names + create_none))

    def quorum(self) -> Quorum | None:
        """`None` while no controller answers for it."""
        # In this layout a length is one too high, and each structure ends with a count of tags.
        name = b"__cluster_metadata"
        one_partition = struct.pack(">bib", 2, 0, 0)
        request = bytes([0, 2, len(name) + 1]) + name + one_partition + bytes([0, 0])
        return parse_quorum(self._call(_DESCRIBE_QUORUM, request))

    def create_topic(
        self, name: str, assignment: Sequence[Sequence[int]], configs: Mapping[str, str | int]
    ) -> None:
        """`assignment` has each partition's replicas, the leader first."""
        request = (
            struct.pack(">i", 1) + _string(name) + struct.pack(">ihi", -1, -1, len(assignment))
        )
        for number, replicas in enumerate(assignment):
            request += struct.pack(f">ii{len(replicas)}i", number, len(replicas), *replicas)
        request += struct.pack(">i", len(configs))
        request += b"".join(_string(key) + _string(str(value)) for key, value in configs.items())
        answer = self._call(_CREATE_TOPICS, request + struct.pack(">i?", LIMIT_S * 1000, False))
        (error,) = struct.unpack_from(">8xh", answer, len(_string(name)))
        assert error == 0, f"creating {name} failed with error {error}"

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
