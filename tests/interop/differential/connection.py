"""One connection, on which any request can be sent at any version."""

import socket
import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

from differential.codec import Fields, api_keys, layout
from harness.processes import LIMIT_S

CLOSED: Fields = {"connection": "closed"}

_CLIENT_ID = b"differential"


@dataclass(frozen=True)
class Request:
    api: str
    fields: Fields
    version: int | None = None
    """`None` leaves the choice to the round."""
    body: bytes | None = None
    """Sent in place of the fields."""

    def at(self, version: int) -> "Request":
        return replace(self, version=version)

    def but(self, **fields: Any) -> "Request":
        return replace(self, fields=self.fields | fields)


def request(api: str, /, **fields: Any) -> Request:
    return Request(api, fields)


class Connection:
    def __init__(self, port: int, host: str = "127.0.0.1", limit_s: float = LIMIT_S) -> None:
        self._socket = socket.create_connection((host, port), limit_s)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._input = self._socket.makefile("rb")
        self._sent = 0

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def send(self, request: Request, version: int) -> None:
        self._sent += 1
        message = layout(f"{request.api}Request", version)
        header = struct.pack(">hhih", api_keys()[request.api], version, self._sent, len(_CLIENT_ID))
        no_tags = b"\0" if message.is_flexible else b""
        body = message.encode(request.fields) if request.body is None else request.body
        self.send_frame(header + _CLIENT_ID + no_tags + body)

    def send_frame(self, frame: bytes) -> None:
        # If the broker has closed the connection, the next read says so.
        with suppress(ConnectionError):
            self._socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive_frame(self) -> bytes | None:
        """`None` if the connection is closed."""
        try:
            length = self._input.read(4)
        except ConnectionResetError:
            return None
        return self._input.read(int.from_bytes(length)) if length else None

    def receive(self, api: str, version: int) -> Fields:
        """The answer to the latest request, which must fit its schema exactly, or `CLOSED`."""
        if (frame := self.receive_frame()) is None:
            return CLOSED
        source = BytesIO(frame)
        assert int.from_bytes(source.read(4)) == self._sent, "the answer is to another request"
        message = layout(f"{api}Response", version)
        if message.is_flexible and api != "ApiVersions":
            assert source.read(1) == b"\0", "the answer's header has tagged fields"
        answer = message.decode(source)
        assert not source.read(), f"bytes are left after the answer to {api} v{version}"
        return answer
