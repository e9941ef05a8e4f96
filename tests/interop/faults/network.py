"""Hosts in network namespaces, joined by a router that drops or delays what it is told to.

The router drops silently, so a sender sees neither an error nor a reset. All that passes between
two hosts goes through it, and the addresses exist nowhere else.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeAlias

from faults.relay import Relay
from harness.processes import run

CLIENTS = 0
"""The host that is this process's own namespace. The others have their nodes' ids."""

Link: TypeAlias = tuple[int, int]
"""One direction, from a host to another."""

_MTU = 9000
_RELAY = "relay"
_RELAY_TABLE = 100
# The priorities of routing rules. A packet that has been through the relay is not sent there again.
_FIRST_CUT, _RELAYED, _DELAY = 1, 30_000, 30_001


def address(host: int) -> str:
    return f"10.77.{host}.2"


def both_ways(some: Iterable[int], others: Iterable[int]) -> list[Link]:
    others = list(others)
    return [link for a in some for b in others if a != b for link in ((a, b), (b, a))]


class Network:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._router = self._new_namespace("router")
        self._hosts: dict[int, list[str]] = {CLIENTS: []}
        self._serials = count(_FIRST_CUT)
        self._relay = Relay(_RELAY)
        _ip([], f"link set {_RELAY} netns {scratch / 'router'}")
        for key, value in {"ip_forward": 1, "conf/*/rp_filter": 0}.items():
            write = f"for file in /proc/sys/net/ipv4/{key}; do echo {value} >$file; done"
            run([*self._router, "sh", "-c", write])
        _ip(
            self._router,
            f"link set {_RELAY} mtu {_MTU} txqueuelen 10000 up",
            f"route add default dev {_RELAY} table {_RELAY_TABLE}",
            f"rule add priority {_RELAYED} iif {_RELAY} lookup main",
        )
        self._wire(CLIENTS)

    def boot(self, host: int) -> list[str]:
        """Gives it a kernel with no sockets, and returns what runs a command there."""
        if host in self._hosts:
            _ip(self._router, f"link delete host{host}")
        self._hosts[host] = self._new_namespace(f"host-{host}-{next(self._serials)}")
        self._wire(host)
        return self._hosts[host]

    @contextmanager
    def cut(self, links: Iterable[Link]) -> Iterator[None]:
        """Cuts may overlap."""
        with self._rules(next(self._serials), set(links), "blackhole"):
            yield

    @contextmanager
    def delayed(self, delays_s: dict[Link, float]) -> Iterator[None]:
        self._relay.delay({(address(a), address(b)): s for (a, b), s in delays_s.items()})
        with self._rules(_DELAY, delays_s, f"lookup {_RELAY_TABLE}"):
            yield

    @contextmanager
    def _rules(self, priority: int, links: Iterable[Link], action: str) -> Iterator[None]:
        rules = [f"priority {priority} from {address(a)} to {address(b)}" for a, b in links]
        _ip(self._router, *(f"rule add {rule} {action}" for rule in rules))
        try:
            yield
        finally:
            _ip(self._router, *(f"rule delete {rule}" for rule in rules))

    def _new_namespace(self, name: str) -> list[str]:
        file = self._scratch / name
        file.touch()
        run(["unshare", f"--net={file}", "true"])
        return ["nsenter", f"--net={file}"]

    def _wire(self, host: int) -> None:
        gateway, router = f"10.77.{host}.1", self._scratch / "router"
        _ip(
            self._hosts[host],
            f"link add wire mtu {_MTU} type veth peer name host{host} mtu {_MTU} netns {router}",
            f"address add {address(host)}/24 dev wire",
            "link set lo up",
            "link set wire up",
            f"route add default via {gateway}",
        )
        _ip(self._router, f"address add {gateway}/24 dev host{host}", f"link set host{host} up")


def _ip(launcher: list[str], *commands: str) -> None:
    run([*launcher, "ip", "-batch", "-"], "".join(f"{line}\n" for line in commands).encode())
