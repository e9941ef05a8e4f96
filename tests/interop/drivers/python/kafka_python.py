"""Drives kafka-python."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import OffsetAndMetadata

from harness.driver_lines import (
    Membership,
    Route,
    give_up,
    given_settings,
    must_leave,
    report,
    serve,
)
from harness.records import Codec, Delivery, Logs, Partition, Record

ASSIGNORS = {"eager": RangePartitionAssignor, "cooperative": CooperativeStickyAssignor}
OWN_NAMES = {
    "security.protocol": "security_protocol",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
}


class GivenToken(AbstractTokenProvider):  # type: ignore[misc]
    def token(self) -> str:
        return given_settings()["sasl.password"]


class EndIfRefused(logging.Handler):
    """It would try again for 30 s, and then report only that time ran out."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Bootstrap connection to "):
            give_up(record.getMessage())


def reaching(bootstrap: str) -> dict[str, object]:
    settings = {OWN_NAMES[key]: value for key, value in given_settings().items()}
    if settings:
        logging.basicConfig(handlers=[logging.StreamHandler(), EndIfRefused()])
    return {"bootstrap_servers": bootstrap, "sasl_oauth_token_provider": GivenToken(), **settings}


def produce(bootstrap: str, codec: Codec, logs: Logs) -> None:
    compression = None if codec is Codec.NONE else str(codec)
    producer = KafkaProducer(**reaching(bootstrap), compression_type=compression)
    acknowledgements = [
        producer.send(
            partition.topic,
            partition=partition.number,
            timestamp_ms=record.timestamp,
            key=record.key,
            value=record.value,
            headers=list(record.headers),
        )
        for partition, records in logs.items()
        for record in records
    ]
    for acknowledgement in acknowledgements:
        acknowledgement.get()
    producer.close()


def consume(bootstrap: str, partitions: list[Partition], count: int) -> Iterator[Delivery]:
    consumer = KafkaConsumer(**reaching(bootstrap))
    consumer.assign([TopicPartition(*partition) for partition in partitions])
    consumer.seek_to_beginning()
    for message in islice(consumer, count):
        record = Record(message.timestamp, message.key, message.value, tuple(message.headers))
        yield Partition(message.topic, message.partition), message.offset, record
    consumer.close()


class Reporter(ConsumerRebalanceListener):  # type: ignore[misc]
    def on_partitions_assigned(self, partitions: Iterable[TopicPartition]) -> None:
        for partition in partitions:
            report("assigned", partition.partition)

    def on_partitions_revoked(self, partitions: Iterable[TopicPartition]) -> None:
        for partition in partitions:
            report("revoked", partition.partition)

    def on_partitions_lost(self, partitions: Iterable[TopicPartition]) -> None:
        for partition in partitions:
            report("lost", partition.partition)


def member(bootstrap: str, membership: Membership) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=membership.group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=200,
        partition_assignment_strategy=[ASSIGNORS[membership.protocol]],
        session_timeout_ms=membership.session_timeout_ms,
        heartbeat_interval_ms=300,
    )
    consumer.subscribe([membership.topic], listener=Reporter())
    # A leader that joins before it has the topic's metadata joins again for it. If a poll ends in
    # the middle of that, kafka-python forgets to finish, and never sends another heartbeat.
    consumer.partitions_for_topic(membership.topic)
    while not must_leave():
        for messages in consumer.poll(timeout_ms=100).values():
            for message in messages:
                report("record", message.partition, message.offset)
    consumer.close()


class Copier:
    def __init__(self, bootstrap: str, route: Route) -> None:
        self._bootstrap = bootstrap
        self._route = route
        self._producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=route.id)
        self._producer.init_transactions()

    def copy(self, count: int) -> None:
        producer, route = self._producer, self._route
        consumer = KafkaConsumer(
            route.source,
            bootstrap_servers=self._bootstrap,
            group_id=route.id,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        )
        # For the same reason as in `member`.
        consumer.partitions_for_topic(route.source)
        producer.begin_transaction()
        positions = {}
        for copied, message in enumerate(islice(consumer, count)):
            producer.send(route.target, message.value, partition=copied % route.partitions).get()
            following = OffsetAndMetadata(message.offset + 1, "", -1)
            positions[TopicPartition(message.topic, message.partition)] = following
        producer.send_offsets_to_transaction(positions, consumer.group_metadata())
        consumer.close()

    def commit(self) -> None:
        self._producer.commit_transaction()

    def abort(self) -> None:
        self._producer.abort_transaction()


if __name__ == "__main__":
    serve(produce, consume, member, Copier)
