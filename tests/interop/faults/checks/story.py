"""Histories made up step by step, with which the checks themselves are tested."""

from collections.abc import Iterable
from typing import Any

from faults.checks import Kind, Promises, Verdict, check
from faults.history import (
    Assigned,
    Change,
    Commit,
    EndTransaction,
    Event,
    FetchedOffset,
    FinalRead,
    History,
    Invocation,
    LatestOffset,
    Observation,
    Outcome,
    Partition,
    Poll,
    Record,
    Result,
    Send,
    SettledPartition,
)

LEFT = Partition("left", 0)
RIGHT = Partition("right", 0)
GROUP = "group"
REPLICAS = (1, 2)

Placed = Iterable[tuple[int, str]]
"""Offsets and the ids of their records."""


class Story:
    """Each step happens after the one before. Keywords go to the step's event."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.now = 0

    def wait(self, seconds: int) -> None:
        self.now += seconds * 1_000_000_000

    def add(self, kind: type[Event], **fields: Any) -> None:
        self.now += 10
        if issubclass(kind, Observation):
            fields.setdefault("began", self.now - 1)
        self.events.append(kind(at=self.now, **fields))

    def call(self, kind: type[Invocation], outcome: Outcome | None = "ok", **fields: Any) -> None:
        """With no outcome, it is left without a result."""
        fields.setdefault("id", f"call-{len(self.events)}")
        self.add(kind, **fields)
        if outcome:
            self.add(Result, id=fields["id"], outcome=outcome)

    def send(
        self, name: str, offset: int | None, outcome: Outcome | None = "ok", **fields: Any
    ) -> None:
        defaults = {"partition": LEFT, "client": "producer", "digest": name}
        self.add(Send, id=name, **defaults | fields)
        if outcome:
            self.add(Result, id=name, outcome=outcome, offset=offset)

    def send_each(self, names: str, **fields: Any) -> list[tuple[int, str]]:
        """Sends a record for each letter, to offsets from 0."""
        for offset, name in enumerate(names):
            self.send(name, offset, **fields)
        return list(enumerate(names))

    def end(self, name: str, outcome: Outcome | None = "ok", **fields: Any) -> None:
        defaults = {"commit": True, "client": "producer"}
        self.call(EndTransaction, outcome, id=name, **defaults | fields)

    def poll(self, *records: tuple[int, str], **fields: Any) -> None:
        defaults = {"partition": LEFT, "client": "consumer", "read_committed": True}
        self.add(Poll, records=_records(records), **defaults | fields)

    def assign(self, client: str, generation: int) -> None:
        self.add(Assigned, client=client, group=GROUP, partitions=(LEFT,), generation=generation)

    def commit(self, offset: int, outcome: Outcome | None = "ok", **fields: Any) -> None:
        defaults = {"client": "producer", "group": GROUP, "partition": LEFT}
        self.call(Commit, outcome, offset=offset, **defaults | fields)

    def fetch(self, offset: int | None, stable: bool = True) -> None:
        self.add(FetchedOffset, group=GROUP, partition=LEFT, offset=offset, stable=stable)

    def latest(self, offset: int, **fields: Any) -> None:
        defaults = {"node": 1, "leader_epoch": 0}
        self.add(LatestOffset, partition=LEFT, offset=offset, **defaults | fields)

    def refuse(self, name: str, error: str, client: str = "producer", **fields: Any) -> None:
        """A send that ends in this error."""
        self.send(name, None, None, client=client, **fields)
        self.add(Result, id=name, client=client, outcome="unknown", error=error)

    def change(self, subject: str, value: str | None, outcome: Outcome = "ok") -> None:
        self.call(Change, outcome, subject=subject, value=value)

    def settle(self, partition: Partition = LEFT, **fields: Any) -> None:
        sound = {"leader": 1, "isr": REPLICAS, "high_watermark": 9, "last_stable_offset": 9}
        self.add(SettledPartition, partition=partition, replicas=REPLICAS, **sound | fields)

    def read(self, replica: int, records: Placed, **fields: Any) -> None:
        defaults = {"partition": LEFT, "read_committed": True, "start": 0, "end": 100}
        self.add(FinalRead, replica=replica, records=_records(records), **defaults | fields)

    def finish(
        self, *records: tuple[int, str], partition: Partition = LEFT, start: int = 0
    ) -> None:
        """The partition has healed, and every replica holds these records."""
        self.settle(partition)
        for replica in REPLICAS:
            self.read(replica, records, partition=partition, start=start)

    def verdict(self, **promises: Any) -> Verdict:
        return check(History(self.events), Promises(**promises))

    def found(self, **promises: Any) -> set[Kind]:
        return {anomaly.kind for anomaly in self.verdict(**promises).anomalies}

    def tolerated(self, **promises: Any) -> set[Kind]:
        excused = self.verdict(**promises).tolerated.values()
        return {anomaly.kind for anomalies in excused for anomaly in anomalies}


def _records(placed: Placed) -> tuple[Record, ...]:
    return tuple(Record(offset, name, name) for offset, name in placed)
