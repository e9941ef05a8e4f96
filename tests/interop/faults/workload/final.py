"""Reading what a healed cluster has kept."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from time import monotonic_ns

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from faults.history import FinalRead, HistoryWriter, Partition, Record
from faults.workload import topics
from faults.workload.admin import Admin, librdkafka_config
from faults.workload.records import recognized
from faults.workload.remote import ClientError
from harness.messages import record_fields

_LIMIT_S = 30
_TRANSACTIONS_END_WITHIN_S = topics.TRANSACTION_TIMEOUT_MS / 1000 + 5


def persist(what: str, attempt: Callable[[], object]) -> None:
    """Tries until there is no `ClientError`, since leaders may just have moved."""
    deadline = time.monotonic() + _LIMIT_S
    while True:
        try:
            attempt()
        except ClientError as error:
            if time.monotonic() > deadline:
                raise AssertionError(f"could not {what} in {_LIMIT_S} s: {error}") from error
            time.sleep(0.2)
        else:
            return


def read_replica(
    bootstrap: str, admin: Admin, writer: HistoryWriter, names: Collection[str], replica: int
) -> None:
    """Reads the partitions of those topics that are on `replica`, which must lead them."""
    leaders = _leaders(admin, names, replica)
    if not leaders:
        return
    # A transaction that hangs for longer is for the checker to report.
    deadline = time.monotonic() + _TRANSACTIONS_END_WITHIN_S
    while True:
        began = monotonic_ns()
        ends, stable_ends = admin.ends(leaders, stable=False), admin.ends(leaders, stable=True)
        if ends == stable_ends or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    logs = {True: _read(bootstrap, stable_ends, True), False: _read(bootstrap, ends, False)}
    starts = admin.starts(leaders)
    if _leaders(admin, names, replica) != leaders or admin.ends(leaders, stable=False) != ends:
        raise ClientError("a leader or an end offset has moved during the reading")
    for read_committed, records in logs.items():
        for partition, leader in leaders.items():
            read = FinalRead(
                at=monotonic_ns(),
                client=f"final-reader-{began}",
                began=began,
                partition=partition,
                replica=leader,
                read_committed=read_committed,
                start=starts[partition],
                end=ends[partition],
                records=tuple(records[partition]),
            )
            writer.write(read)


def _leaders(admin: Admin, names: Collection[str], replica: int) -> dict[Partition, int]:
    leaders = {}
    for partition, (leader, replicas) in admin.replicas().items():
        if partition.topic in names and replica in replicas:
            if leader != replica:
                raise ClientError(f"{partition} is led by {leader}, and not by {replica}")
            leaders[partition] = leader
    return leaders


def _read(
    bootstrap: str, ends: Mapping[Partition, int], read_committed: bool
) -> dict[Partition, list[Record]]:
    config = librdkafka_config(bootstrap) | {
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed" if read_committed else "read_uncommitted",
        "fetch.wait.max.ms": 50,
        "check.crcs": True,
    }
    records: dict[Partition, list[Record]] = {partition: [] for partition in ends}
    unfinished = set(ends)
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in ends])
        while unfinished:
            if (message := consumer.poll(topics.CALL_TIMEOUT_MS / 1000)) is None:
                raise ClientError(f"{min(unfinished)} is not served up to its end")
            partition = Partition(message.topic(), message.partition())
            if message.error() is None:
                records[partition].append(recognized(record_fields(message)))
            elif message.error().code() != KafkaError._PARTITION_EOF:
                raise ClientError(f"{partition}: {message.error()}")
            elif message.offset() >= ends[partition]:
                unfinished.discard(partition)
    return records
