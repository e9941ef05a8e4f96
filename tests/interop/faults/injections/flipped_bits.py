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
RECORDS = [(offset, f"record {offset} ".encode() * 10) for offset in range(100)]

# A batch's offset, length, leader epoch and magic byte come first, and no checksum covers them.
_UNCHECKED_BYTES = 17
_READING_ON_S = 3


def prepare(cluster: Cluster) -> None:
    cluster.create_topic(FLIPPED.topic, [cluster.voters], {"flush.messages": 1})
    settings = {"enable.idempotence": True, "batch.num.messages": 10, "linger.ms": 50}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    for _, value in RECORDS:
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
    epoch = stage.healer.view()[FLIPPED].leader_epoch
    read, failed_crc = _read(testbed)
    stage.effects[CAUGHT] += failed_crc
    yield f"node {node}, byte {position}"

    has_made_way = stage.healer.view()[FLIPPED].leader_epoch != epoch
    testbed.stop(node)
    # A node that has met the flaw itself has replaced the replica.
    is_damaged = segment.exists() and segment.read_bytes() == damaged
    flaw = flaw_of_a_read(read, failed_crc, may_be_of_a_sound_copy=has_made_way or not is_damaged)
    assert flaw is None, f"with a bit flipped in byte {position} of {segment}, {flaw}"
    if is_damaged:
        if stage.plan.broker == "ringmill":
            command = [ringmill(), "log", "verify", str(directory)]
            verified = subprocess.run(command, capture_output=True, timeout=LIMIT_S)
            assert verified.returncode == 1, f"`log verify` missed byte {position} of {segment}"
        rmtree(directory)
    _start_as_leader(stage, node)
    repaired = _read(testbed) == (RECORDS, False)
    assert repaired, f"node {node} does not serve all of {FLIPPED} after its repair"


def flaw_of_a_read(
    read: list[tuple[int, bytes]], failed_crc: bool, may_be_of_a_sound_copy: bool
) -> str | None:
    if altered := [offset for offset, value in read if (offset, value) not in RECORDS]:
        return f"the records at {altered} were altered unnoticed"
    if failed_crc or (may_be_of_a_sound_copy and read == RECORDS):
        return None
    return f"a consumer got {len(read)} of {len(RECORDS)} records, and no CRC failed"


def _start_as_leader(stage: Stage, node: int) -> None:
    stage.testbed.launch(node)
    stage.healer.wait_until_whole()
    stage.healer.make_leaders({FLIPPED: node})


def _read(cluster: Cluster) -> tuple[list[tuple[int, bytes]], bool]:
    """The offsets and values that were delivered, and whether a batch failed its CRC."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    checking = {"check.crcs": True, "enable.partition.eof": True, "log_level": 0}
    read, failed_crc = [], False
    deadline = time.monotonic() + LIMIT_S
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
            elif error.code() == KafkaError._BAD_MSG and not failed_crc:
                # It may never get past that batch.
                failed_crc, deadline = True, time.monotonic() + _READING_ON_S
    return read, failed_crc
