"""The rows of `compare`: what each runs, and what it is judged by."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal

from harness.brokers import Settings
from measuring.figures import (
    ACKNOWLEDGEMENT_P99,
    BYTE_RATE,
    COMMIT_RATE,
    CPU_PER_GB,
    CPU_PER_RECORD,
    CPU_PER_REQUEST,
    CREATION,
    END_TO_END_P50,
    END_TO_END_P99,
    FAILOVER,
    RECOVERY,
    REQUEST_RATE,
    RESIDENT,
    RESTART,
    SETTLED_BYTE_RATE,
    SETTLING_S,
    Figure,
    Quantity,
)
from measuring.load import Load
from measuring.security import CIPHER_SUITE, OPEN, Security

QUOTA_TOLERANCE = 0.1
MANY_PARTITIONS = 5000


class Kind(Enum):
    VERSUS = auto()
    """One case. Ringmill is to be better than Kafka by at least the target."""
    ITSELF = auto()
    """Two cases. The second is to cost at most the target times the first."""
    QUOTA = auto()
    """One case. Its figure is to be the target, give or take `QUOTA_TOLERANCE`."""
    SIDE_BY_SIDE = auto()
    """Any number of cases, and no target."""
    AT_REST = auto()
    """No load at all."""
    LIFECYCLE = auto()
    """No case, but a cluster's creating, failing and restarting. It is judged as `VERSUS` is."""

    @property
    def is_versus(self) -> bool:
        return self in (Kind.VERSUS, Kind.LIFECYCLE)


@dataclass(frozen=True)
class Case:
    name: str
    load: Load
    figures: tuple[Figure, ...]
    settings: Settings = field(default_factory=dict)
    """Of the broker, beyond those that every row has."""
    replayed: Load | None = None
    """Writes a backlog, which a consumer reads from the disk for as long as the load runs."""
    security: Security = OPEN
    nodes: Literal[1, 3] = 1

    @property
    def is_about_latency(self) -> bool:
        return any(figure.is_latency for figure in self.figures)


@dataclass(frozen=True)
class Row:
    name: str
    about: str
    kind: Kind
    cases: tuple[Case, ...] = ()
    targets: Mapping[Quantity, float] = field(default_factory=dict)
    with_kafka: bool = True
    rounds: int = 3
    caveat: str = ""
    """What a reader of the table must know."""
    companion: "Row | None" = None
    """Another judgement, whose cases take their turns in the same rounds."""


# A run on one node writes about 750 MB at most, warm-up included, so that the kernel starts no
# writeback.
BULK: Load = {
    "partitions": 16,
    "producers": 4,
    "in-flight": 5,
    "record-bytes": 1024,
    "batch-records": 15,
    "request-batches": 4,
    "acks": "all",
    "warm-up": "100ms",
    "bytes": "600MB",
    "duration": "4s",
}
SMALL_RECORDS: Load = {**BULK, "record-bytes": 100, "batch-records": 148}
BIG_BATCHES: Load = {**BULK, "batch-records": 250, "request-batches": 1}
LZ4: Load = {**BULK, "record-bytes": 200, "batch-records": 200, "codec": "lz4", "bytes": "400MB"}
ZSTD: Load = {**LZ4, "codec": "zstd", "bytes": "150MB"}
KEYED: Load = {
    **BULK,
    "partitions": 1000,
    "producers": 50,
    "batch-records": 1,
    "request-batches": 20,
    "warm-up": "300ms",
    "bytes": "200MB",
}
BACKLOG: Load = {
    **BULK,
    "backlog": "750MB",
    "producers": 0,
    "consumers": 1,
    "warm-up": "0s",
    "bytes": False,
    "duration": False,
}
# Long enough for connections to have moved, which at peak would take gigabytes. A limit of
# bytes could cut the warm-up short.
PACED_BULK: Load = {**BULK, "rate": 150_000, "warm-up": "2500ms", "duration": "2s", "bytes": False}

_ONE_RECORD: Load = {**BULK, "batch-records": 1, "request-batches": 1, "warm-up": "300ms"}
PIPELINED: Load = {**_ONE_RECORD, "record-bytes": 100, "duration": "2s"}
SMALL_REQUESTS: Load = {**PIPELINED, "producers": 64, "in-flight": 1}
FSYNC: Load = {**SMALL_REQUESTS, "record-bytes": 1024, "partitions": 4, "fsync": True}
QUIET: Load = {**_ONE_RECORD, "partitions": 1, "producers": 1, "rate": 4000, "duration": "3s"}
STEADY: Load = {**QUIET, "consumers": 1, "rate": 2000}
BUSY: Load = {**STEADY, "rate": 8000}

# The followers of a new topic may take a second to begin.
_FOLLOWED: Load = {"replication-factor": 3, "warm-up": "1500ms"}
# In the first seconds of a topic, each byte costs Kafka twice as much as later.
REPLICATED_BULK: Load = {**BULK, **_FOLLOWED, "warm-up": "4s", "bytes": "400MB", "duration": "10s"}
REPLICATED_STEADY: Load = {**STEADY, **_FOLLOWED, "rate": 500, "duration": "5s"}
REPLICATED_FSYNC: Load = {**FSYNC, **_FOLLOWED, "duration": "3s", "bytes": "100MB"}
# Compilers go by counts of calls, and this makes many on the paths that every row takes.
BREAKING_IN: Load = {
    **BULK,
    **_FOLLOWED,
    "partitions": 4,
    "consumers": 1,
    "record-bytes": 100,
    "batch-records": 4,
    "request-batches": 1,
    "duration": "60s",
}
# With few producers, Kafka would mostly wait out its back-off for each one's last markers.
TRANSACTIONS: Load = {
    **BULK,
    **_FOLLOWED,
    "producers": 16,
    "record-bytes": 100,
    "batch-records": 25,
    "transaction-records": 100,
    "duration": "3s",
    "bytes": "100MB",
}

REPLAY_BYTES_PER_S = 100_000_000
_REPLAY = (
    f"a consumer replays a partition from the disk at {REPLAY_BYTES_PER_S / 1e6:g} MB a second"
)
_REPLAYED: Load = {
    **BULK,
    "partitions": 1,
    "request-batches": 1,
    "warm-up": "0s",
    "duration": False,
}

_SMALL_SEGMENTS = ("segment.bytes=1048576",)
_SHORT_RETENTION = (*_SMALL_SEGMENTS, "retention.bytes=1048576", "file.delete.delay.ms=0")
ROLLING: Load = {**QUIET, "topic-config": _SMALL_SEGMENTS}
EXPIRING: Load = {**QUIET, "topic-config": _SHORT_RETENTION, "no-verify": True}
_FREQUENT_RETENTION: Settings = {"log.retention.check.interval.ms": 250}

_QUOTA_MB = 10
# A fetch is of 1 MiB at most, so that few bytes are on their way when the window ends.
_HELD: Load = {**BULK, "partitions": 4, "warm-up": "0s", "bytes": False, "duration": "18s"}
HELD_PRODUCERS: Load = {**_HELD, "producers": 8}
# Reading back would be held to the quota too.
HELD_CONSUMERS: Load = {
    **_HELD,
    "backlog": "400MB",
    "producers": 0,
    "consumers": 4,
    "no-verify": True,
}

_P99 = (ACKNOWLEDGEMENT_P99,)
_CPU = (CPU_PER_GB,)


def _versus(name: str, about: str, load: Load, targets: Mapping[Figure, float]) -> Row:
    # A tail varies far more from round to round than a cost does.
    rounds = 5 if any(figure.is_tail for figure in targets) else 3
    case = Case("", load, tuple(targets))
    return Row(name, about, Kind.VERSUS, (case,), dict(targets.items()), rounds=rounds)


def _on_three_nodes(row: Row) -> Row:
    return replace(row, cases=tuple(replace(case, name="3 nodes", nodes=3) for case in row.cases))


def _replicated_bulk() -> Row:
    about = "bulk on three nodes, with three replicas"
    row = _on_three_nodes(_versus("replicated-bulk", about, REPLICATED_BULK, {CPU_PER_GB: 3}))
    own = _itself(row.name, about, Case("1 node", BULK, _CPU), row.cases[0], 4.5)
    caveat = "the CPU time of all three nodes, for each GB that the producers sent"
    return replace(row, caveat=caveat, companion=replace(own, with_kafka=False))


def _itself(name: str, about: str, base: Case, case: Case, at_most: float, caveat: str = "") -> Row:
    with_kafka = not any(key.startswith("ringmill.") for key in case.settings)
    targets: dict[Quantity, float] = dict.fromkeys(case.figures, at_most)
    return Row(name, about, Kind.ITSELF, (base, case), targets, with_kafka, caveat=caveat)


def _two_shards(name: str, about: str, load: Load) -> Row:
    two = Case("2 shards", load, _CPU, {"ringmill.shards": 2})
    caveat = "both shards run on one CPU, so this pays for no wake-up of another core"
    return _itself(name, about, Case("1 shard", load, _CPU), two, 1.3, caveat)


def _tls(name: str, about: str, load: Load) -> Row:
    case = Case("", load, _CPU, security=Security(tls=True))
    return Row(name, about, Kind.VERSUS, (case,), {CPU_PER_GB: 2}, caveat=f"with {CIPHER_SUITE}")


def _quota(way: str, about: str, load: Load) -> Row:
    security = Security(quota=(f"--{way}={_QUOTA_MB}MB",))
    return Row(
        f"{way}-quota",
        f"{about} on two shards share a quota of {_QUOTA_MB} MB a second",
        Kind.QUOTA,
        (Case("", load, (SETTLED_BYTE_RATE,), {"ringmill.shards": 2}, security=security),),
        {SETTLED_BYTE_RATE: _QUOTA_MB},
        with_kafka=False,
        rounds=2,
        caveat=f"the first {SETTLING_S} s are left out, in which a burst is allowed",
    )


def _paths(kind: str, paths: tuple[str, ...], *workloads: Case) -> Row:
    cases = tuple(
        Case(f"{case.name}, {path}", case.load, case.figures, {f"ringmill.{kind}.path": path})
        for case in workloads
        for path in paths
    )
    about = f"{', '.join(paths)} on {', '.join(case.name for case in workloads)}"
    return Row(f"{kind}-paths", about, Kind.SIDE_BY_SIDE, cases, with_kafka=False)


_ALL = (
    _versus("bulk", "1 KiB records, 15 to a batch, 4 batches to a request", BULK, {CPU_PER_GB: 2}),
    _versus("small-records", "100 B records, 148 to a batch", SMALL_RECORDS, {CPU_PER_GB: 2}),
    _versus("big-batches", "one batch of 250 KiB to a request", BIG_BATCHES, {CPU_PER_GB: 1.4}),
    _versus("lz4", "200 B records, 200 to a compressed batch", LZ4, {CPU_PER_GB: 1.7}),
    _versus("zstd", "200 B records, 200 to a compressed batch", ZSTD, {CPU_PER_GB: 1.7}),
    _versus(
        "small-requests",
        "one 100 B record to a request, 64 connections, 1 in flight",
        SMALL_REQUESTS,
        {CPU_PER_REQUEST: 3},
    ),
    _versus(
        "pipelined",
        "one 100 B record to a request, 4 connections, 5 in flight",
        PIPELINED,
        {CPU_PER_REQUEST: 5},
    ),
    _versus(
        "keyed",
        "1,000 partitions, 50 connections, 20 batches of one record to a request",
        KEYED,
        {CPU_PER_GB: 4},
    ),
    _versus("fsync", "flush.messages=1, 64 connections, 4 partitions", FSYNC, {REQUEST_RATE: 5}),
    _versus("backlog", "consume 750 MB from the page cache", BACKLOG, {CPU_PER_GB: 1.2}),
    _versus(
        "steady",
        "2,000 records a second, one to a request, with a waiting consumer",
        STEADY,
        {CPU_PER_RECORD: 3, END_TO_END_P50: 1.5, END_TO_END_P99: 3},
    ),
    _versus("busy", "steady at 8,000 records a second", BUSY, {END_TO_END_P99: 10}),
    _itself(
        "cold-backlog",
        f"4,000 records a second, while {_REPLAY}",
        Case("quiet", QUIET, _P99),
        Case("replay", QUIET, _P99, replayed=_REPLAYED),
        2,
        caveat=f"{_REPLAY}, 1 MiB to a fetch. A virtual disk may be cached by its host",
    ),
    _itself(
        "rolls",
        "4,000 records a second, with four segment rolls a second",
        Case("quiet", QUIET, _P99),
        Case("rolling", ROLLING, _P99),
        2,
    ),
    _itself(
        "retention",
        "rolls, with retention deleting the segments as fast",
        Case("quiet", QUIET, _P99, _FREQUENT_RETENTION),
        Case("deleting", EXPIRING, _P99, _FREQUENT_RETENTION),
        2,
    ),
    _itself(
        "partitions",
        "bulk with ten times the partitions",
        Case("16", BULK, _CPU),
        Case("160", {**BULK, "partitions": 160}, _CPU),
        1.5,
    ),
    _itself(
        "connections",
        "bulk with ten times the connections",
        Case("4", BULK, _CPU),
        Case("40", {**BULK, "producers": 40}, _CPU),
        1.5,
    ),
    _two_shards(
        "two-shards",
        "bulk on two shards that share the CPU, each producer with partitions of its own",
        {**PACED_BULK, "own-partitions": True},
    ),
    _two_shards("two-shards-spread", "the same, each producer writing every partition", PACED_BULK),
    _paths(
        "append",
        ("inline", "ring", "auto"),
        Case("bulk", BULK, (CPU_PER_GB, BYTE_RATE)),
        Case("big-batches", BIG_BATCHES, (CPU_PER_GB, BYTE_RATE)),
        Case("pipelined", PIPELINED, (CPU_PER_REQUEST, REQUEST_RATE)),
    ),
    _paths(
        "send",
        ("sendfile", "splice", "copy", "auto"),
        Case("backlog", BACKLOG, (CPU_PER_GB, BYTE_RATE)),
        Case("steady", {**STEADY, "duration": "2s"}, (CPU_PER_RECORD, END_TO_END_P50)),
    ),
    _tls("tls-in", "bulk over TLS", BULK),
    _tls("tls-out", "backlog over TLS", BACKLOG),
    _quota("produce", "8 producers", HELD_PRODUCERS),
    _quota("fetch", "4 consumers", HELD_CONSUMERS),
    _replicated_bulk(),
    _on_three_nodes(
        _versus(
            "replicated-steady",
            "steady on three nodes, at 500 records a second",
            REPLICATED_STEADY,
            {END_TO_END_P99: 5},
        )
    ),
    _on_three_nodes(
        _versus("replicated-fsync", "fsync on three nodes", REPLICATED_FSYNC, {REQUEST_RATE: 3})
    ),
    _on_three_nodes(
        _versus(
            "transactions",
            "16 producers on three nodes, each committing 100 records of 100 B to 4 partitions",
            TRANSACTIONS,
            {COMMIT_RATE: 3},
        )
    ),
    Row(
        "many-partitions",
        f"create, fail over and restart {MANY_PARTITIONS:,} partitions of three replicas",
        Kind.LIFECYCLE,
        targets={CREATION: 5, FAILOVER: 5, RESTART: 10, RECOVERY: 10, RESIDENT: 5},
        caveat="a time ends when every partition has taken a write, and memory is of all three "
        "nodes. Kafka has a heap of 1 GiB on each, and one round unless --rounds is given",
    ),
    Row("idle", "time to ready, and memory and CPU at rest, with 16 partitions", Kind.AT_REST),
)

ROWS: Mapping[str, Row] = {row.name: row for row in _ALL}
