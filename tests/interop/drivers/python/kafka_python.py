"""Drives kafka-python."""

from collections.abc import Iterator
from itertools import islice

from harness.driver_lines import serve
from harness.records import Codec, Delivery, Logs, Partition, Record
from kafka import KafkaConsumer, KafkaProducer, TopicPartition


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


if __name__ == "__main__":
    serve(produce, consume)
