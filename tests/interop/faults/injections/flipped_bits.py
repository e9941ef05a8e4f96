"""A bit flips in a synced segment, which a broker does not notice and serves.

A consumer that checks CRCs must be given no altered record, and the documented repair must bring
every record back. The topic is this fault's own: a client of the workload would skip the batch.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from shutil import rmtree

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from faults.history import Partition
from faults.stage import Stage
from harness.cluster import Cluster
from harness.installation import ringmill
from harness.processes import LIMIT_S
from harness.segments import stored_batches

FLIPPED = Partition("flipped", 0)
CAUGHT = "flipped bits that a consumer's CRC caught"

_VALUES = [f"record {offset} ".encode() * 10 for offset in range(100)]
# A batch's offset, length, leader epoch and magic byte come first, and no checksum covers them.
_UNCHECKED_BYTES = 17
_DAMAGED_READ_LIMIT_S = 5


def prepare(cluster: Cluster) -> None:
    cluster.create_topic(FLIPPED.topic, [cluster.voters], {"flush.messages": 1})
    settings = {"enable.idempotence": True, "batch.num.messages": 10, "linger.ms": 50}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    for value in _VALUES:
        producer.produce(FLIPPED.topic, value)
    assert producer.flush(LIMIT_S) == 0, f"{FLIPPED} could not be written"


def flip(stage: Stage) -> Iterator[str]:
    testbed = stage.testbed
    (node,) = stage.strike(stage.random.choice(testbed.voters))
    directory = testbed.nodes[node].data / str(FLIPPED)

    testbed.stop(node)
    (segment,) = directory.glob("*.log")
    sizes = [batch.size for batch in stored_batches(directory)]
    # Not the last batch, whose header Kafka takes the end of its log from.
    batch = stage.random.randrange(len(sizes) - 1)
    position = sum(sizes[:batch]) + stage.random.randrange(_UNCHECKED_BYTES, sizes[batch])
    damaged = bytearray(segment.read_bytes())
    damaged[position] ^= 1 << stage.random.randrange(8)
    segment.write_bytes(damaged)

    _start_as_leader(stage, node)
    read, failed_crc = _read(testbed, _DAMAGED_READ_LIMIT_S * stage.plan.pace)
    altered = [offset for offset, value in read if _VALUES[offset : offset + 1] != [value]]
    assert not altered, f"byte {position} of {segment} altered the records at {altered} unnoticed"
    stage.effects[CAUGHT] += failed_crc
    yield f"node {node}, byte {position}"

    testbed.stop(node)
    # A node that has met the flaw itself has replaced the replica.
    if segment.exists() and segment.read_bytes() == damaged:
        if stage.plan.broker == "ringmill":
            command = [ringmill(), "log", "verify", str(directory)]
            verified = subprocess.run(command, capture_output=True, timeout=LIMIT_S)
            assert verified.returncode == 1, f"`log verify` missed byte {position} of {segment}"
        rmtree(directory)
    _start_as_leader(stage, node)
    repaired = _read(testbed, LIMIT_S) == (list(enumerate(_VALUES)), False)
    assert repaired, f"node {node} does not serve all of {FLIPPED} after its repair"


def _start_as_leader(stage: Stage, node: int) -> None:
    stage.testbed.launch(node)
    stage.healer.wait_until_whole()
    stage.healer.make_leaders({FLIPPED: node})


def _read(cluster: Cluster, limit_s: float) -> tuple[list[tuple[int, bytes]], bool]:
    """The offsets and values that were delivered, and whether a batch failed its CRC."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    checking = {"check.crcs": True, "enable.partition.eof": True, "log_level": 0}
    read, failed_crc = [], False
    deadline = time.monotonic() + limit_s
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, **settings, **checking})
    with closing(consumer):
        consumer.assign([TopicPartition(*FLIPPED, 0)])
        while time.monotonic() < deadline:
            if (message := consumer.poll(0.1)) is None:
                continue
            if (error := message.error()) is None:
                read.append((message.offset(), message.value()))
            elif error.code() == KafkaError._PARTITION_EOF:
                break
            else:
                failed_crc |= error.code() == KafkaError._BAD_MSG
    return read, failed_crc
