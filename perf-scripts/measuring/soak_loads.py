"""What the soak puts on a cluster: topics that roll, expire and are compacted, and a group."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from harness.brokers import Settings
from harness.cluster import Cluster
from harness.processes import wait_until
from measuring.bulk_requests import BulkConnection
from measuring.load import Load
from measuring.programs import ScriptError

MAIN, COMPACTED, TRANSACTIONAL = "soak", "compacted", "transactional"

_MIB = 1 << 20
_PARTITIONS = 12
_RECORD_BYTES = 1024
_GROUP = "soak"

SETTINGS: Settings = {
    "log.retention.check.interval.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    # So that the coordinators' logs roll and are compacted too.
    "offsets.topic.segment.bytes": _MIB,
    "transaction.state.log.segment.bytes": _MIB,
}


@dataclass(frozen=True)
class Topic:
    partitions: int
    configs: Mapping[str, str | int]
    load: Load


def topics(megabytes_per_s: int | None, warm_up_s: float) -> dict[str, Topic]:
    """The rate is that of the main topic. The others add about 1.2 MB a second."""
    main: Load = {"producers": 4, "consumers": 2, "record-bytes": _RECORD_BYTES}
    # With three replicas, the disk then holds about 7 GB.
    segment_bytes = 64 * _MIB
    if megabytes_per_s:
        main = {**main, "rate": round(megabytes_per_s * 1e6 / _RECORD_BYTES)}
        # The logs are to reach their full size early in the warm-up.
        filled = megabytes_per_s * 1e6 / _PARTITIONS * min(warm_up_s / 6, 20)
        segment_bytes = min(max(round(filled), _MIB), segment_bytes)
    keyed: Load = {"producers": 1, "keys": 500, "idempotent": True, "no-verify": True}
    committing: Load = {"producers": 2, "consumers": 1, "transaction-records": 60}
    return {
        MAIN: Topic(_PARTITIONS, _expiring(segment_bytes, 2), main),
        COMPACTED: Topic(
            3, {"cleanup.policy": "compact", "segment.bytes": _MIB}, {**keyed, "rate": 1000}
        ),
        TRANSACTIONAL: Topic(
            3, _expiring(_MIB, 1), {**committing, "record-bytes": 100, "rate": 2000}
        ),
    }


def _expiring(segment_bytes: int, kept: int) -> dict[str, int]:
    return {"segment.bytes": segment_bytes, "retention.bytes": kept * segment_bytes}


@contextmanager
def committer(cluster: Cluster) -> Iterator[Callable[[], None]]:
    """Each call commits a higher offset for every partition of the main topic."""
    offsets = count()
    with BulkConnection(cluster.nodes[cluster.brokers[0]].port) as any_node:
        wait_until("the group has a coordinator", lambda: any_node.coordinator(_GROUP) is not None)
        node = any_node.coordinator(_GROUP)
    assert node is not None, "the group has lost its coordinator"

    with BulkConnection(cluster.nodes[node].port) as connection:

        def errors() -> set[int]:
            return connection.commit(_GROUP, MAIN, dict.fromkeys(range(_PARTITIONS), next(offsets)))

        def commit() -> None:
            if codes := errors():
                raise ScriptError(f"a group's commit failed with error {min(codes)}")

        wait_until("the coordinator has loaded", lambda: not errors())
        yield commit
