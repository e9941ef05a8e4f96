"""Numbered JSON events, which librdkafka writes to a topic."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random
from threading import Event as Signal
from typing import Any, NamedTuple

from confluent_kafka import Producer, TopicPartition, admin

from harness.processes import LIMIT_S, wait_until

HOUR_MS = 3_600_000
_PAGES = ("Main Page", "Zürich", "東京", 'a "quoted", page', "100%/x=y")


class Event(NamedTuple):
    time_ms: int
    id: int
    page: str
    amount: int

    def as_json(self) -> bytes:
        stamp = datetime.fromtimestamp(self.time_ms / 1000, UTC).isoformat(timespec="milliseconds")
        fields = {"time": stamp, "id": self.id, "page": self.page, "amount": self.amount}
        return json.dumps(fields, ensure_ascii=self.id % 2 == 0).encode()


class EventTopic:
    """`committed` is what a read_committed consumer must find."""

    def __init__(self, name: str, bootstrap: str, login: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.bootstrap = bootstrap
        self.partitions = 0
        self.committed: list[Event] = []
        self._settings = {"bootstrap.servers": bootstrap, "log_level": 0, **(login or {})}
        self._admin = admin.AdminClient(self._settings)
        self._random = Random(name)
        self._now_ms = time.time_ns() // 1_000_000
        self._made = 0
        self._producer: Producer | None = None

    def create(self, partitions: int, configs: Mapping[str, str] | None = None) -> None:
        topic = admin.NewTopic(self.name, partitions, config=dict(configs or {}))
        self._admin.create_topics([topic])[self.name].result(LIMIT_S)
        self._wait_for_partitions(partitions)

    def grow_to(self, partitions: int) -> None:
        more = admin.NewPartitions(self.name, partitions)
        self._admin.create_partitions([more])[self.name].result(LIMIT_S)
        self._wait_for_partitions(partitions)

    def delete(self) -> None:
        self._admin.delete_topics([self.name])[self.name].result(LIMIT_S)
        self._wait_for_partitions(0)

    def delete_records(self, partition: int, before: int) -> None:
        """Moves the log's start, as retention does."""
        for done in self._admin.delete_records(
            [TopicPartition(self.name, partition, before)]
        ).values():
            done.result(LIMIT_S)

    def end_offsets(self) -> dict[str, int]:
        """The high watermarks, keyed as the indexer's status keys them."""
        partitions = (TopicPartition(self.name, number) for number in range(self.partitions))
        wanted = dict.fromkeys(partitions, admin.OffsetSpec.latest())
        ends: dict[str, int] = {}

        def leaders_answer() -> bool:
            answers = self._admin.list_offsets(wanted, request_timeout=2)
            if {end.exception(LIMIT_S) for end in answers.values()} != {None}:
                # librdkafka's admin client goes on asking a leader that has died.
                self._admin = admin.AdminClient(self._settings)
                return False
            ends.update({str(key.partition): end.result().offset for key, end in answers.items()})
            return True

        wait_until(f"the leaders of {self.name} tell its end", leaders_answer)
        return ends

    def new_events(self, count: int, hours_ago: Sequence[int] = (0, 1, 2)) -> list[Event]:
        first, self._made = self._made, self._made + count
        random = self._random
        return [
            Event(
                self._now_ms - random.choice(hours_ago) * HOUR_MS - random.randrange(600_000),
                number,
                random.choice(_PAGES),
                random.randrange(-1000, 10**12),
            )
            for number in range(first, self._made)
        ]

    def new_producer(self, settings: Mapping[str, str] | None = None) -> Producer:
        producer = Producer({**self._settings, "enable.idempotence": True, **(settings or {})})
        # Or it would look for the leaders only at its next scan, up to a second later.
        producer.list_topics(self.name, LIMIT_S)
        return producer

    def transactional_producer(self, name: str) -> Producer:
        producer = self.new_producer({"transactional.id": f"{self.name}-{name}"})
        producer.init_transactions(LIMIT_S)
        return producer

    def send(self, events: Sequence[Event], producer: Producer | None = None) -> None:
        """To the partitions in turn. Returns when all are acknowledged, and notes none."""
        if producer is None:
            if self._producer is None:
                self._producer = self.new_producer()
            producer = self._producer
        errors: list[Any] = []
        for event in events:
            producer.produce(
                self.name,
                event.as_json(),
                partition=event.id % self.partitions,
                on_delivery=lambda error, _: errors.append(error),
            )
        assert producer.flush(LIMIT_S) == 0
        assert errors == [None] * len(events)

    def write(self, count: int, hours_ago: Sequence[int] = (0, 1, 2)) -> None:
        events = self.new_events(count, hours_ago)
        self.send(events)
        self.committed += events

    def transact(self, producer: Producer, count: int, *, commit: bool) -> None:
        events = self.new_events(count)
        producer.begin_transaction()
        self.send(events, producer)
        if commit:
            producer.commit_transaction(LIMIT_S)
            self.committed += events
        else:
            producer.abort_transaction(LIMIT_S)

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Writes up to 1,000 events a second meanwhile."""
        ended = Signal()

        def keep_writing() -> None:
            while not ended.wait(0.02):
                self.write(20)

        with ThreadPoolExecutor(1) as thread:
            writing = thread.submit(keep_writing)
            try:
                yield
            finally:
                ended.set()
            writing.result()

    def _wait_for_partitions(self, count: int) -> None:
        def has_them() -> bool:
            topic = self._admin.list_topics(timeout=LIMIT_S).topics.get(self.name)
            partitions = topic.partitions.values() if topic else []
            return sum(partition.leader >= 0 for partition in partitions) == count

        wait_until(f"{self.name} has {count} partitions", has_them)
        self.partitions = count
        self._producer = None
