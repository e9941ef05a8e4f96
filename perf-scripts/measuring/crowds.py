"""Ill-behaved clients of a broker on this machine. One that is dropped comes back."""

import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, Lock

FRAME_BYTES = 100_000_000
# Times 200, it is more than the broker's cap.
SENT_BYTES = 8 << 20
FETCH_BYTES = 50 << 20

_PRODUCE, _FETCH, _API_VERSIONS = (0, 7), (1, 4), (18, 0)
# Keeps the script's own share of the kernel's socket memory small.
_BUFFER_BYTES = 64 << 10
_CHUNK = bytes(_BUFFER_BYTES)
_CONNECT_LIMIT_S = 20
_PAUSE_S = 0.25
# How often a waiting thread looks whether the flood is over.
_TICK_S = 1


@dataclass
class Crowd:
    name: str
    size: int
    held: set[socket.socket] = field(default_factory=set)
    dropped: int = 0
    """Connections that the broker closed or refused."""
    _lock: Lock = field(default_factory=Lock)

    def count_drop(self) -> None:
        with self._lock:
            self.dropped += 1


class Flood:
    """Each method runs on a thread of its own, until `over` is set."""

    def __init__(self, port: int, tls: ssl.SSLContext | None) -> None:
        self._port = port
        self._tls = tls
        self.over = Event()

    def idle(self, crowd: Crowd, count: int) -> None:
        """Some of the crowd. Each greets the broker, as a real client does, and says no more."""
        hang_ups = select.poll()
        by_descriptor: dict[int, socket.socket] = {}
        while not self.over.is_set():
            while len(by_descriptor) < count and not self.over.is_set():
                try:
                    connection = self._greeted()
                except OSError:
                    crowd.count_drop()
                    break
                crowd.held.add(connection)
                by_descriptor[connection.fileno()] = connection
                hang_ups.register(connection, select.POLLRDHUP)
            self.over.wait(_PAUSE_S)
            for descriptor, _ in hang_ups.poll(0):
                hang_ups.unregister(descriptor)
                crowd.held.remove(by_descriptor[descriptor])
                by_descriptor.pop(descriptor).close()
                crowd.count_drop()
        for connection in by_descriptor.values():
            connection.close()

    def stall(self, crowd: Crowd) -> None:
        """One of the crowd. It announces a large frame, and sends only a part."""

        def behave(connection: socket.socket) -> None:
            connection.sendall(struct.pack(">i", FRAME_BYTES) + _header(_PRODUCE))
            sent = 0
            while sent < SENT_BYTES and not self.over.is_set():
                with suppress(TimeoutError):
                    sent += connection.send(_CHUNK)
            while self._is_still_held(connection):
                pass

        self._again_and_again(crowd, behave)

    def hoard(self, crowd: Crowd, topic: str) -> None:
        """One of the crowd. It fetches the start of a topic over and over, and reads nothing."""
        limits = struct.pack(">iiiib", -1, 0, 0, FETCH_BYTES, 0)
        name = struct.pack(">ih", 1, len(topic)) + topic.encode()
        request = _frame(_FETCH, limits + name + struct.pack(">iiqi", 1, 0, 0, FETCH_BYTES))

        def behave(connection: socket.socket) -> None:
            # Only a write shows that it was closed, since the news waits behind the unread bytes.
            connection.sendall(request)
            while self._is_still_held(connection):
                connection.sendall(request)

        self._again_and_again(crowd, behave)

    def _again_and_again(self, crowd: Crowd, behave: Callable[[socket.socket], None]) -> None:
        while not self.over.is_set():
            with suppress(OSError), self._greeted() as connection:
                connection.settimeout(_TICK_S)
                crowd.held.add(connection)
                try:
                    behave(connection)
                finally:
                    crowd.held.remove(connection)
            if not self.over.is_set():
                crowd.count_drop()
            self.over.wait(_PAUSE_S)

    def _is_still_held(self, connection: socket.socket) -> bool:
        hang_up = select.poll()
        hang_up.register(connection, select.POLLRDHUP)
        return not hang_up.poll(_TICK_S * 1000) and not self.over.is_set()

    def _greeted(self) -> socket.socket:
        connection = socket.socket()
        try:
            for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                connection.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(_CONNECT_LIMIT_S)
            connection.connect(("127.0.0.1", self._port))
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_hostname="127.0.0.1")
            connection.sendall(_frame(_API_VERSIONS, b""))
            with connection.makefile("rb") as answer:
                if not answer.read(int.from_bytes(answer.read(4))):
                    raise ConnectionResetError("the broker closed the connection")
        except OSError:
            connection.close()
            raise
        return connection


def _header(key_and_version: tuple[int, int]) -> bytes:
    correlation_id, no_client_id = 1, -1
    return struct.pack(">hhih", *key_and_version, correlation_id, no_client_id)


def _frame(key_and_version: tuple[int, int], body: bytes) -> bytes:
    request = _header(key_and_version) + body
    return struct.pack(">i", len(request)) + request
