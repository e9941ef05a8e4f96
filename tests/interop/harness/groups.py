"""A consumer group of real clients, and what its members say that they own and read."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaAdminClient

from harness.brokers import Broker, Settings
from harness.clients import Client, GroupProtocol, Program
from harness.cluster import Cluster
from harness.processes import wait_until
from harness.running_driver import RunningDriver

QUICK_HEARTBEATS: Settings = {
    "group.consumer.min.heartbeat.interval.ms": 300,
    "group.consumer.heartbeat.interval.ms": 300,
}


class Event(NamedTuple):
    time_ns: int
    member: str
    kind: str
    """`assigned`, `revoked`, `lost` or `record`."""
    partition: int
    offset: int | None = None


class Member(RunningDriver):
    def __init__(self, directory: Path, name: str, command: list[str]) -> None:
        super().__init__(directory, name, command)
        self._events: list[Event] = []

    def events(self) -> list[Event]:
        for time_ns, kind, numbers in self._new_reports():
            self._events.append(Event(time_ns, self.name, kind, *numbers))
        return self._events

    def owned(self) -> dict[int, bool]:
        """Its partitions, and whether a record has come from each since it was assigned."""
        owned = {}
        for event in self.events():
            if event.kind == "assigned":
                owned[event.partition] = False
            elif event.kind != "record":
                owned.pop(event.partition, None)
            elif event.partition in owned:
                owned[event.partition] = True
        return owned

    def leave(self) -> None:
        self.finish()
        assert not self.owned(), f"{self.name} left without giving up its partitions"

    def kill(self) -> None:
        """The dead own nothing."""
        super().kill()
        now_ns = time.monotonic_ns()
        self._events += [Event(now_ns, self.name, "lost", number) for number in self.owned()]


class Group(AbstractContextManager["Group"]):
    def __init__(
        self, broker: Broker | Cluster, name: str, topic: str, session_timeout_ms: int = 45_000
    ) -> None:
        """Under the `consumer` protocol, the broker's session timeout counts instead."""
        self.name = name
        self._broker = broker
        self._topic = topic
        self._session_timeout_ms = session_timeout_ms
        self._members: list[Member] = []

    def __exit__(self, *_: object) -> None:
        for member in self._members:
            member.__exit__()

    def join(self, client: Client, protocol: GroupProtocol) -> Member:
        assert protocol in client.group_protocols
        assert isinstance(client.driver, Program)
        membership = [self.name, self._topic, protocol, str(self._session_timeout_ms)]
        command = [*client.driver.command, "member", self._broker.bootstrap, *membership]
        name = f"{self.name}.{len(self._members)}.{client}"
        member = Member(self._broker.directory, name, command)
        self._members.append(member)
        return member

    def leave(self) -> None:
        for member in self._present():
            member.leave()

    def events(self) -> list[Event]:
        return sorted(event for member in self._members for event in member.events())

    def deliveries(self) -> Counter[tuple[int, int | None]]:
        """How often each partition and offset has been read."""
        records = (event for event in self.events() if event.kind == "record")
        return Counter((record.partition, record.offset) for record in records)

    def wait_until_balanced(self, partitions: int, flowing: bool = True) -> None:
        """Until the members have equal shares and, if records flow, each partition has sent one."""

        def balanced() -> bool:
            shares = [member.owned() for member in self._present()]
            served = [n for share in shares for n in share if share[n] or not flowing]
            sizes = [len(share) for share in shares]
            return sorted(served) == list(range(partitions)) and max(sizes) - min(sizes) <= 1

        wait_until(f"the members of {self.name} share every partition", balanced)

    def wait_until_committed(self, enough: Callable[[Mapping[int, int]], bool]) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self._broker.bootstrap)) as admin:

            def committed() -> bool:
                self.events()
                offsets = admin.list_group_offsets(self.name)[self.name]
                return enough({key.partition: value.offset for key, value in offsets.items()})

            wait_until(f"{self.name} has committed", committed, interval_s=0.1)

    def _present(self) -> list[Member]:
        return [member for member in self._members if member.present]


def double_ownerships(events: list[Event]) -> Iterator[str]:
    """Each time that a member was assigned a partition which another had not yet given up."""
    owners: dict[int, set[str]] = {}
    for time_ns, member, kind, partition, _ in sorted(events):
        current = owners.setdefault(partition, set())
        if kind == "assigned":
            for other in current - {member}:
                yield f"at {time_ns}, {member} got partition {partition} while {other} had it"
            current.add(member)
        elif kind != "record":
            current.discard(member)
