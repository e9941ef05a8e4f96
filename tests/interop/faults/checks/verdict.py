"""What the checks found, and how much each had to go on."""

from dataclasses import dataclass, field
from enum import IntEnum


class Kind(IntEnum):
    """The anomalies. Beside each is what `Verdict.examined` counts for it."""

    INCONSISTENT_OFFSET = 1  # offsets with a known record
    DUPLICATE = 2  # idempotent sends that were read
    LOST_WRITE = 3  # records that a final read had to hold
    UNSEEN = 4  # the same
    ABORTED_READ = 5  # failed or aborted sends
    PRECOMMITTED_READ = 6  # transactional records that were polled as committed
    BROKEN_POLL = 7  # records polled from a known position
    REORDERED_SENDS = 8  # successive sends of one producer to one partition
    DEPENDENCY_CYCLE = 9  # transactions that read what another wrote
    ALTERED_RECORD = 10  # records read
    REAL_TIME_ORDER = 11  # records sent after another was acknowledged
    TORN_TRANSACTION = 12  # transactions of several parts whose commit was asked for
    FENCED_SUCCESS = 13  # attempts by a fenced producer or a past generation
    WRONG_COMMITTED_OFFSET = 14  # fetches of an offset that had been committed
    NOT_EXACTLY_ONCE = 15  # inputs consumed
    TWO_OWNERS = 16  # partitions assigned in a known generation
    LATEST_OFFSET_FALLS = 17  # answers with something earlier to be held against
    SPURIOUS_RESET = 18  # polls and notices
    BROKEN_COMPACTION = 19  # keys in final reads
    REPLICAS_DIFFER = 20  # pairs of replicas
    LOST_METADATA = 21  # final values, deletions and producer ids
    NOT_HEALED = 22  # partitions and groups
    UNHEALTHY_NODE = 23  # exits and samples
    NEEDLESS_REFUSAL = 24  # producers that were fenced, or told of a broken sequence


@dataclass(frozen=True)
class Anomaly:
    kind: Kind
    message: str

    def __str__(self) -> str:
        return f"{self.kind.name.lower().replace('_', ' ')}: {self.message}"


@dataclass
class Verdict:
    anomalies: list[Anomaly] = field(default_factory=list)
    tolerated: dict[str, list[Anomaly]] = field(default_factory=dict)
    """What would be anomalies, by the documented limit that excuses them."""
    examined: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(Kind, 0))

    def flag(self, kind: Kind, message: str, excuse: str | None = None) -> None:
        if excuse is None:
            self.anomalies.append(Anomaly(kind, message))
        else:
            self.tolerated.setdefault(excuse, []).append(Anomaly(kind, message))

    def cannot_tell(self, kind: Kind, reason: str) -> None:
        """An observation that the check rests on is missing, which must not pass for soundness."""
        self.flag(kind, f"cannot tell, as {reason}")
