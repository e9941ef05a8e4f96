"""What a run's configuration does not promise. The default excuses nothing that Kafka promises."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Promises:
    compacted: frozenset[str] = frozenset()
    """Topics in which a record may go once a later one has its key."""
    forgetful_clients: tuple[str, ...] = ()
    """How the names begin of clients that forget a leader's epoch along with the leader."""
    election_news_ns: int = 10_000_000_000
    """How long a broker that can hear the controller may take to learn what it has decided."""
    request_timeout_ns: int = 1_000_000_000
    """The clients' shortest. A slower call may have left a copy of its request on the way."""
    transaction_timeout_ns: int = 60_000_000_000
    """The clients' shortest. A longer transaction may be aborted, and its producer fenced."""
    memory_bytes: int = 1 << 30
    """The most resident memory that a node may have."""
    descriptors: int = 2_000
    """The most descriptors that a node may have."""
