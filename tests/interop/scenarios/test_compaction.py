"""A compacted log is one that Kafka's own tool verifies, and that clients read to the end."""

import re
import time
from collections.abc import Sequence
from random import Random

import pytest

from harness import dump_log, samples
from harness.admin import create_topics
from harness.brokers import Broker, Kafka
from harness.clients import CLIENTS, CONFLUENT_KAFKA, FRANZ_GO, JAVA, Client
from harness.processes import wait_until
from harness.records import Codec, Partition, Record
from harness.segments import stored_batches

PARTITIONS = {codec: Partition(str(codec), 0) for codec in Codec}
CONFIGS = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0",
    "segment.bytes": str(2**20),
    "segment.ms": str(30 * 60 * 1000),
}
KEYS = 200

# Kafka's cleaner puts an emptied batch in the time index, and its own tool then objects.
INDEXED_EMPTY_BATCH = re.compile(r"Found timestamp mismatch in .*|.*, log timestamp: -1")


def updates(random: Random, first_step: int, some_keys_are_unique: bool) -> list[Record]:
    """Every key many times over, with a tombstone now and then."""
    records = []
    for step, record in enumerate(samples.ordinary(random, 1500, first_step)):
        unique = some_keys_are_unique and random.random() < 0.1
        key = record.key if unique else b"shared-%d" % (step % KEYS)
        value = None if random.random() < 0.1 else record.value
        records.append(Record(record.timestamp, key, value, (("step", b"%d" % step),)))
    return records


# Nothing is left of the second writer's batches but the last one's header, for its sequence number.
WRITES: Sequence[tuple[Client, list[Record]]] = [
    (JAVA, updates(Random(1), 0, some_keys_are_unique=True)),
    (FRANZ_GO, updates(Random(2), 2000, some_keys_are_unique=False)),
    (CONFLUENT_KAFKA, updates(Random(3), 4000, some_keys_are_unique=True)),
]
# An hour later than the others, so it closes their last segment.
LAST = Record(time.time_ns() // 1_000_000, b"last", b"alone in the active segment")


def survivors() -> list[tuple[int, Record]]:
    written = [*(record for _, records in WRITES for record in records), LAST]
    newest = {record.key: offset for offset, record in enumerate(written)}
    return [(offset, written[offset]) for offset in sorted(newest.values())]


@pytest.fixture(scope="module")
def compacted(new_module_broker: Broker) -> Broker:
    broker = new_module_broker
    broker.start({"log.cleaner.backoff.ms": 100})
    create_topics(broker.bootstrap, [topic for topic, _ in PARTITIONS.values()], configs=CONFIGS)
    for client, records in [*WRITES, (FRANZ_GO, [LAST])]:
        writes = {codec: {partition: records} for codec, partition in PARTITIONS.items()}
        client.driver.produce(broker.bootstrap, writes)

    def only_survivors_are_stored() -> bool:
        directories = map(broker.partition_directory, PARTITIONS.values())
        try:
            counts = {sum(batch.count for batch in stored_batches(d)) for d in directories}
        except FileNotFoundError:  # A segment was replaced meanwhile.
            return False
        return counts == {len(survivors())}

    wait_until("every log is compacted", only_survivors_are_stored, interval_s=0.2)
    # Only a clean stop completes the active segment's indexes.
    broker.stop()
    return broker


def test_dump_log_verifies_a_compacted_log(compacted: Broker) -> None:
    directories = [compacted.partition_directory(partition) for partition in PARTITIONS.values()]
    files = (file for directory in directories for file in directory.iterdir())
    report = dump_log.inspect(files, compacted=True)
    if isinstance(compacted, Kafka):
        assert all(map(INDEXED_EMPTY_BATCH.fullmatch, report.complaints)), report.complaints
    else:
        assert report.complaints == []
    for directory in directories:
        assert report.entries_of(directory, ".log") == [offset for offset, _ in survivors()]
        assert any(batch.count == 0 for batch in stored_batches(directory))


@pytest.fixture(scope="module")
def restarted(compacted: Broker) -> Broker:
    compacted.start()
    return compacted


def reader_case(client: Client) -> object:
    marks = [] if client in (JAVA, CONFLUENT_KAFKA) else [pytest.mark.slow]
    return pytest.param(client, marks=marks, id=client.name)


@pytest.mark.parametrize("reader", [reader_case(client) for client in CLIENTS])
def test_a_client_reads_a_compacted_log_to_the_end(restarted: Broker, reader: Client) -> None:
    expected = survivors()
    partitions = [PARTITIONS[codec] for codec in reader.codecs]
    read = reader.driver.consume(restarted.bootstrap, dict.fromkeys(partitions, len(expected)))
    for partition in partitions:
        assert [(offset, record) for p, offset, record in read if p == partition] == expected
