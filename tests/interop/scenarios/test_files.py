"""A partition's files are Kafka's: its own tool verifies them, and it writes the same bytes."""

import operator
import re
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from random import Random

import pytest

from harness import batches, dump_log, samples
from harness.admin import create_topics
from harness.brokers import Broker
from harness.clients import JAVA
from harness.processes import wait_until
from harness.records import Codec, Partition
from harness.segments import stored_batches
from harness.wire import Connection

SEGMENT_BYTES = 2**20  # The least that Kafka allows.
THREE_SEGMENTS_BYTES = SEGMENT_BYTES * 5 // 2
PARTITIONS = {codec: Partition(str(codec), 0) for codec in Codec}


def create_small_segment_topics(broker: Broker) -> None:
    topics = [partition.topic for partition in PARTITIONS.values()]
    create_topics(broker.bootstrap, topics, configs={"segment.bytes": str(SEGMENT_BYTES)})


def send(broker: Broker, codec: Codec, encoded: Iterable[bytes]) -> None:
    with Connection(broker.port) as connection:
        for batch in encoded:
            connection.produce(PARTITIONS[codec], batch)


def fill_three_segments(broker: Broker) -> None:
    for codec in Codec:
        send(broker, codec, batches.mixed(codec, THREE_SEGMENTS_BYTES))


def append_with_the_java_client(broker: Broker) -> None:
    writes = {
        codec: {partition: samples.ordinary(Random(str(codec)), 1000)}
        for codec, partition in PARTITIONS.items()
    }
    JAVA.driver.produce(broker.bootstrap, writes)


def assert_verified(broker: Broker) -> None:
    directories = [broker.partition_directory(partition) for partition in PARTITIONS.values()]
    report = dump_log.inspect(file for directory in directories for file in directory.iterdir())
    assert report.complaints == []

    # Silence counts only if the tool had something to look at.
    for directory in directories:
        records = sum(batch.count for batch in stored_batches(directory))
        assert report.entries_of(directory, ".log") == list(range(records))
        assert set(report.entries_of(directory, ".snapshot")) > set(batches.PRODUCERS)
        *closed, _ = sorted(directory.glob("*.log"))
        assert len(closed) >= 2
        for segment in closed:
            assert len(report.entries[segment.with_suffix(".index")]) > 1
            assert len(report.entries[segment.with_suffix(".timeindex")]) > 1


@pytest.fixture(scope="module")
def stopped_broker(module_broker: Broker) -> Broker:
    create_small_segment_topics(module_broker)
    fill_three_segments(module_broker)
    append_with_the_java_client(module_broker)
    module_broker.stop()
    return module_broker


def test_dump_log_verifies_the_files_of_every_codec(stopped_broker: Broker) -> None:
    assert_verified(stopped_broker)


def test_dump_log_verifies_the_files_after_kill_9_under_load(new_broker: Broker) -> None:
    new_broker.start()
    create_small_segment_topics(new_broker)
    fill_three_segments(new_broker)

    def every_log_has_rolled_again() -> bool:
        directories = map(new_broker.partition_directory, PARTITIONS.values())
        return all(len(list(directory.glob("*.log"))) > 3 for directory in directories)

    with ThreadPoolExecutor(len(Codec)) as pool:
        loads = [
            pool.submit(send, new_broker, codec, batches.mixed(codec, 100 * SEGMENT_BYTES, [8192]))
            for codec in Codec
        ]
        wait_until("the load has rolled every log", every_log_has_rolled_again)
        new_broker.kill()
    for load in loads:
        assert isinstance(load.exception(), ConnectionError)

    new_broker.start()
    append_with_the_java_client(new_broker)
    new_broker.stop()
    assert_verified(new_broker)


def flip(position: int) -> Callable[[bytes], bytes]:
    return lambda data: data[:position] + bytes([data[position] ^ 0x40]) + data[position + 1 :]


DAMAGE = {
    "wrong-crc": (".log", flip(17), "isvalid: false"),
    "torn-tail": (".log", lambda data: data[:-7], "invalid bytes at the end"),
    "offset-gap": (".log", lambda data: data + data, r"\d+ is followed by 0"),
    "wrong-offset": (".index", flip(11), "Mismatches in"),
    "wrong-timestamp": (".timeindex", flip(7), "timestamp mismatch"),
    "wrong-snapshot-crc": (".snapshot", flip(12), "Snapshot is corrupt"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_dump_log_catches_a_damaged_copy(
    stopped_broker: Broker, tmp_path: Path, damage: str
) -> None:
    suffix, spoil, complaint = DAMAGE[damage]
    original = stopped_broker.partition_directory(PARTITIONS[Codec.LZ4])
    file = min(shutil.copytree(original, tmp_path / original.name).glob(f"*{suffix}"))
    file.write_bytes(spoil(file.read_bytes()))

    assert re.search(complaint, "\n".join(dump_log.inspect([file]).complaints))


def comparable_files(directory: Path) -> dict[str, bytes]:
    files = {file.name: file.read_bytes() for file in directory.iterdir()}
    files["partition.metadata"] = re.sub(rb"[\w-]{22}\Z", b"ID", files["partition.metadata"])
    return files


def shared_length(left: bytes, right: bytes) -> int:
    return sum(takewhile(bool, map(operator.eq, left, right)))


@pytest.mark.slow
def test_the_same_batches_give_the_same_bytes_as_in_kafka(
    new_broker: Broker, new_kafka: Broker
) -> None:
    # Encoded once: gzip puts the time in its header.
    encoded = {codec: list(batches.mixed(codec, THREE_SEGMENTS_BYTES)) for codec in Codec}
    for broker in (new_broker, new_kafka):
        broker.start()
        create_small_segment_topics(broker)
        for codec in Codec:
            send(broker, codec, encoded[codec])
        broker.stop()

    differences: list[str] = []
    for partition in PARTITIONS.values():
        ours = comparable_files(new_broker.partition_directory(partition))
        del ours["recovery-point"]  # The one file that is not Kafka's.
        kafkas = comparable_files(new_kafka.partition_directory(partition))
        assert sorted(ours) == sorted(kafkas)
        differences += (
            f"{partition}/{name} differs from byte {shared_length(ours[name], kafkas[name])}"
            for name in sorted(ours)
            if ours[name] != kafkas[name]
        )
    assert not differences, "\n".join(differences)
