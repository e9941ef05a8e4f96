"""Delays packets where the kernel has no netem. It costs nothing while none is routed to it."""

import fcntl
import heapq
import os
import select
import socket
import struct
import time
from collections.abc import Mapping
from itertools import count
from threading import Thread

_TUNSETIFF = 0x400454CA
_TUN_WITHOUT_PACKET_INFORMATION = 0x1001
_LARGEST_PACKET = 65_535


class Relay:
    """A tun device that gives each packet back later. It lasts as long as the process."""

    def __init__(self, device: str) -> None:
        self._tun = os.open("/dev/net/tun", os.O_RDWR)
        request = struct.pack("16sH22x", device.encode(), _TUN_WITHOUT_PACKET_INFORMATION)
        fcntl.ioctl(self._tun, _TUNSETIFF, request)
        self._delays_s: dict[bytes, float] = {}
        Thread(target=self._relay, daemon=True).start()

    def delay(self, delays_s: Mapping[tuple[str, str], float]) -> None:
        """By source and destination. Packets that it already holds keep their time."""
        self._delays_s = {b"".join(map(socket.inet_aton, ends)): s for ends, s in delays_s.items()}

    def _relay(self) -> None:
        held: list[tuple[float, int, bytes]] = []
        serials = count()
        while True:
            while held and held[0][0] <= time.monotonic():
                os.write(self._tun, heapq.heappop(held)[2])
            wait_s = max(held[0][0] - time.monotonic(), 0) if held else None
            if select.select([self._tun], [], [], wait_s)[0]:
                packet = os.read(self._tun, _LARGEST_PACKET)
                if packet[0] >> 4 == 4:
                    due = time.monotonic() + self._delays_s.get(packet[12:20], 0)
                    heapq.heappush(held, (due, next(serials), packet))
