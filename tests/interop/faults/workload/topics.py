"""The workload's topics, groups and time limits, and what it needs of the brokers."""

from faults.history import Partition

EVENTS = "events"
"""Idempotent producers write it. Pollers and groups read it."""
TRANSACTIONS = "transactions"
COPIES = "copies"
"""One output for each committed record of `TRANSACTIONS`."""
COMPACTED = "compacted"
LEADER_ONLY = "leader-only"
"""Written with acks=1, so it may lose records."""
TRIMMED = "trimmed"
"""Its old records are deleted as it grows."""

LASTING = {EVENTS: 3, TRANSACTIONS: 3, COPIES: 3, COMPACTED: 2, LEADER_ONLY: 1, TRIMMED: 1}
"""How many partitions each has."""
PASSING = ("passing-a", "passing-b")
"""Created and deleted again and again, with one partition."""

READING_GROUPS = {"classic": "classic-readers", "consumer": "consumer-readers"}
"""By their protocol."""
COPIER_GROUP = "copiers"
GROUPS = dict.fromkeys(READING_GROUPS.values(), EVENTS) | {COPIER_GROUP: TRANSACTIONS}
"""What each reads."""

REQUEST_TIMEOUT_MS = 2000
"""A library then gives up a connection, and tries again."""
CALL_TIMEOUT_MS = 6000
"""A library then gives up a call. Idempotent sends have no limit; see `roles.write`."""
SESSION_TIMEOUT_MS = 4000
TRANSACTION_TIMEOUT_MS = 8000

BROKER_SETTINGS: dict[str, str | int] = {
    "auto.create.topics.enable": "false",
    "group.min.session.timeout.ms": SESSION_TIMEOUT_MS,
    "group.consumer.session.timeout.ms": SESSION_TIMEOUT_MS,
    "group.consumer.min.session.timeout.ms": SESSION_TIMEOUT_MS,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


def partitions(topic: str) -> list[Partition]:
    return [Partition(topic, number) for number in range(LASTING.get(topic, 1))]


def configs(topic: str) -> dict[str, str]:
    """Segments roll, and are compacted, many times in a run."""
    if topic != COMPACTED:
        return {"segment.ms": "7000"}
    return {
        "cleanup.policy": "compact",
        "segment.ms": "2000",
        "min.cleanable.dirty.ratio": "0.01",
        "delete.retention.ms": "3000",
    }
