"""Drives kafka-python."""

from collections.abc import Iterable, Iterator
from itertools import islice

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

from harness.driver_lines import Membership, must_leave, report, serve
from harness.records import Codec, Delivery, Logs, Partition, Record

ASSIGNORS = {"eager": RangePartitionAssignor, "cooperative": CooperativeStickyAssignor}


def produce(bootstrap: str, codec: Codec, logs: Logs) -> None:
    compression = None if codec is Codec.NONE else str(codec)
    producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression)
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
    consumer = KafkaConsumer(bootstrap_servers=bootstrap)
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


if __name__ == "__main__":
    serve(produce, consume, member)
