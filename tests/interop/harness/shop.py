"""A small shop's traffic, for scenarios that look at a cluster at work."""

import math
import time
from contextlib import AbstractContextManager
from threading import Event, Thread

from confluent_kafka import Consumer, Producer, TopicPartition

from harness.cluster import Cluster

TOPICS = {"orders": 12, "payments": 6, "clicks": 6}
_GROUPS = {
    "billing": "orders",
    "shipping": "orders",
    "fraud-scoring": "payments",
    "search-indexer": "clicks",
    "analytics": "clicks",
}
_STEP_S = 0.02
_LONGEST_S = 900


def commit_from_the_start(bootstrap: str, group: str, topic: str) -> None:
    """Leaves a group that has no member, and lags by all of the topic."""
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": group, "log_level": 0})
    offsets = [TopicPartition(topic, number, 0) for number in range(TOPICS[topic])]
    try:
        consumer.commit(offsets=offsets, asynchronous=False)
    finally:
        consumer.close()


class Shop(AbstractContextManager["Shop"]):
    """`checkout` writes in waves. Five groups keep up with it, and `audit` reads nothing."""

    def __init__(self, cluster: Cluster) -> None:
        small = {"segment.bytes": 8 << 20, "retention.bytes": 8 << 20}
        for topic, partitions in TOPICS.items():
            cluster.create_topic(topic, cluster.spread(partitions), small)
        commit_from_the_start(cluster.bootstrap, "audit", "payments")
        self._common = {"bootstrap.servers": cluster.bootstrap, "log_level": 0}
        self._closing = Event()
        self._thread = Thread(target=self._trade, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def _member(self, group: str, topic: str) -> Consumer:
        consumer = Consumer({**self._common, "group.id": group, "client.id": group})
        consumer.subscribe([topic])
        return consumer

    def _trade(self) -> None:
        producer = Producer({**self._common, "client.id": "checkout", "linger.ms": 10})
        members = [self._member(group, topic) for group, topic in _GROUPS.items()]
        started = time.monotonic()
        while not self._closing.wait(_STEP_S) and time.monotonic() < started + _LONGEST_S:
            wave = 1 + 0.4 * math.sin((time.monotonic() - started) / 5)
            for topic, partitions in TOPICS.items():
                for _ in range(round(partitions * wave) if len(producer) < 10_000 else 0):
                    producer.produce(topic, bytes(1000))
            producer.poll(0)
            for member in members:
                member.consume(1000, 0)
        producer.purge()
        for member in members:
            member.close()
