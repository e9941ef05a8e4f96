"""Each append and send path does what its name says, as the kernel sees it."""

import os
from pathlib import Path
from random import Random

import pytest

from harness import batches, samples
from harness.admin import create_topics
from harness.brokers import Broker, Settings
from harness.clients import FRANZ_GO
from harness.records import Codec, Partition
from harness.strace import READS, WRITES, Trace, traced
from harness.wire import Connection

PARTITION = Partition("traced", 0)
RECORDS = [samples.large(Random(seed)) for seed in range(30)]
BATCHES = [batches.encode([record], Codec.NONE) for record in RECORDS]
LOG_BYTES = sum(map(len, BATCHES))
# Finding where a range starts and ends reads batch headers, or the pages around them.
HEADER_READ_BYTES = LOG_BYTES // 20


def start(broker: Broker, settings: Settings) -> Path:
    broker.start(settings)
    create_topics(broker.bootstrap, [PARTITION.topic])
    return broker.partition_directory(PARTITION) / f"{0:020}.log"


def append(broker: Broker) -> None:
    with Connection(broker.port) as connection:
        for batch in BATCHES:
            connection.produce(PARTITION, batch)


def trace_appends(broker: Broker, append_path: str) -> Trace:
    segment = start(broker, {"ringmill.append.path": append_path})
    with traced(broker, segment) as trace:
        append(broker)
    assert segment.stat().st_size == LOG_BYTES
    return trace


def trace_fetches(broker: Broker, send_path: str) -> Trace:
    segment = start(broker, {"ringmill.send.path": send_path})
    append(broker)
    with traced(broker, segment) as trace:
        deliveries = FRANZ_GO.driver.consume(broker.bootstrap, {PARTITION: len(RECORDS)})
    assert [record for *_, record in deliveries] == RECORDS
    return trace


@pytest.mark.parametrize("send_path", ["auto", "sendfile"])
def test_a_large_fetch_leaves_by_sendfile_unread(new_broker: Broker, send_path: str) -> None:
    trace = trace_fetches(new_broker, send_path)
    assert trace.segment_bytes("sendfile") >= LOG_BYTES
    assert trace.segment_bytes(*READS) < HEADER_READ_BYTES
    assert trace.calls["splice"] == 0


@pytest.mark.ringmill_only
def test_the_splice_path_splices(new_broker: Broker) -> None:
    trace = trace_fetches(new_broker, "splice")
    assert trace.segment_bytes("splice") >= LOG_BYTES
    assert trace.segment_bytes(*READS) < HEADER_READ_BYTES
    assert trace.calls["sendfile"] == 0


@pytest.mark.ringmill_only
def test_the_copy_path_uses_neither_sendfile_nor_splice(new_broker: Broker) -> None:
    trace = trace_fetches(new_broker, "copy")
    assert trace.calls.total() > 0
    assert trace.calls["sendfile"] == trace.calls["splice"] == 0


@pytest.mark.ringmill_only
def test_ring_appends_go_through_io_uring(new_broker: Broker) -> None:
    trace = trace_appends(new_broker, "ring")
    assert trace.segment_bytes(*WRITES) == 0
    assert trace.calls["io_uring_enter"] >= len(BATCHES)


def test_inline_appends_are_plain_writes(new_broker: Broker) -> None:
    assert trace_appends(new_broker, "inline").segment_bytes(*WRITES) == LOG_BYTES


@pytest.mark.ringmill_only
def test_by_default_each_shard_has_one_cpu_of_its_own(new_broker: Broker) -> None:
    new_broker.start({"ringmill.cpus": None, "ringmill.shards": None})
    allowed = {
        (thread / "comm").read_text().strip(): os.sched_getaffinity(int(thread.name))
        for thread in Path(f"/proc/{new_broker.pid}/task").iterdir()
    }

    cpus = os.sched_getaffinity(0)
    shards = [sorted(allowed[name]) for name in allowed if name.startswith("shard-")]
    assert sorted(shards) == [[cpu] for cpu in sorted(cpus)]
    assert allowed["controller"] == allowed["http"] == cpus
