"""Drives confluent-kafka, the Python binding of a current librdkafka."""

import time
from collections.abc import Iterator
from functools import partial

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from harness.driver_lines import (
    Flow,
    Membership,
    Route,
    give_up,
    given_settings,
    must_leave,
    report,
    serve,
)
from harness.records import Codec, Delivery, Logs, Partition, Record

STREAM_INTERVAL_S = 0.005


def reaching(bootstrap: str) -> dict[str, object]:
    config: dict[str, object] = {"bootstrap.servers": bootstrap}
    if settings := given_settings():
        config |= {**settings, "error_cb": end_if_refused}
    if settings.get("sasl.mechanism") == "OAUTHBEARER":
        # Told the true expiry, it would keep an expired token from the broker.
        config["oauth_cb"] = lambda _: (settings["sasl.password"], time.time() + 3600)
    return config


def end_if_refused(error: KafkaError) -> None:
    """It would try again for ever."""
    if error.code() == KafkaError._AUTHENTICATION or "SSL alert" in error.str():
        give_up(error)


def produce(bootstrap: str, codec: Codec, logs: Logs) -> None:
    producer = Producer({**reaching(bootstrap), "compression.type": str(codec)})
    errors: list[object] = []
    for partition, records in logs.items():
        for record in records:
            producer.produce(
                partition.topic,
                partition=partition.number,
                timestamp=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
                on_delivery=lambda error, _: errors.append(error),
            )
    producer.flush()
    for error in errors:
        if error is not None:
            raise KafkaException(error)


def consume(bootstrap: str, partitions: list[Partition], count: int) -> Iterator[Delivery]:
    # The binding insists on a group id. With assigned partitions and no commits it is never used.
    consumer = Consumer({**reaching(bootstrap), "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in partitions])
    for _ in range(count):
        message = consumer.poll()
        if message.error():
            raise KafkaException(message.error())
        headers = tuple(message.headers() or ())
        record = Record(message.timestamp()[1], message.key(), message.value(), headers)
        yield Partition(message.topic(), message.partition()), message.offset(), record
    consumer.close()


def member(bootstrap: str, membership: Membership) -> None:
    config = {
        "bootstrap.servers": bootstrap,
        "group.id": membership.group,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 200,
        # By default it may commit a record that we have not yet reported.
        "enable.auto.offset.store": False,
    }
    if membership.protocol == "consumer":
        config["group.protocol"] = "consumer"
    else:
        strategy = "range" if membership.protocol == "eager" else "cooperative-sticky"
        config["partition.assignment.strategy"] = strategy
        config["session.timeout.ms"] = membership.session_timeout_ms
        config["heartbeat.interval.ms"] = 300

    def report_each(event: str, _: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            report(event, partition.partition)

    consumer = Consumer(config)
    consumer.subscribe(
        [membership.topic],
        on_assign=partial(report_each, "assigned"),
        on_revoke=partial(report_each, "revoked"),
        on_lost=partial(report_each, "lost"),
    )
    while not must_leave():
        if (message := consumer.poll(0.1)) is not None:
            if message.error():
                raise KafkaException(message.error())
            report("record", message.partition(), message.offset())
            consumer.store_offsets(message)
    consumer.close()


def stream(bootstrap: str, flow: Flow) -> None:
    def delivered(error: KafkaError | None, message: Message) -> None:
        if error is not None:
            raise KafkaException(error)
        # There is none when only a later batch's success shows that a retried one was stored.
        offset = -1 if message.offset() is None else message.offset()
        report("acknowledged", message.partition(), offset, int(message.value()))

    producer = Producer({**reaching(bootstrap), **flow.settings})
    number = 0
    while not must_leave():
        partition = number % flow.partitions
        producer.produce(flow.topic, str(number), flow.key, partition, on_delivery=delivered)
        number += 1
        next_at = time.monotonic() + STREAM_INTERVAL_S
        while (left_s := next_at - time.monotonic()) > 0:
            # It counts whole milliseconds, and would spin through the last one.
            producer.poll(max(left_s, 0.001))
    producer.flush()


class Copier:
    def __init__(self, bootstrap: str, route: Route) -> None:
        self._route = route
        self._reading = {
            "bootstrap.servers": bootstrap,
            "group.id": route.id,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
        self._producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": route.id})
        self._producer.init_transactions()

    def copy(self, count: int) -> None:
        producer, consumer = self._producer, Consumer(self._reading)
        consumer.subscribe([self._route.source])
        producer.begin_transaction()
        for copied in range(count):
            message = consumer.poll()
            if message.error():
                raise KafkaException(message.error())
            partition = copied % self._route.partitions
            producer.produce(self._route.target, message.value(), partition=partition)
            producer.flush()
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        consumer.close()

    def commit(self) -> None:
        self._producer.commit_transaction()

    def abort(self) -> None:
        self._producer.abort_transaction()


if __name__ == "__main__":
    serve(produce, consume, member, Copier, stream)
