"""What a record holds, and how it is known again when it is read."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from faults.history import Partition, Record
from faults.workload.remote import Fields


@dataclass(frozen=True)
class Draft:
    """A record that is yet to be given its id."""

    partition: Partition
    key: str | None = None
    tombstone: bool = False
    source: str | None = None
    padding: int = 0

    def fields(self, record_id: str) -> Fields:
        # The id is in a header, since a tombstone has no value.
        return {
            "topic": self.partition.topic,
            "partition": self.partition.number,
            "timestamp": time.time_ns() // 1_000_000,
            "key": self.key,
            "value": None if self.tombstone else f"{record_id} {'.' * self.padding}",
            "headers": [["id", record_id]],
        }


def digest(fields: Fields) -> str:
    content = [fields[name] for name in ("timestamp", "key", "value", "headers")]
    return blake2b(ascii(content).encode(), digest_size=6).hexdigest()


def recognized(fields: Fields) -> Record:
    headers: Sequence[Sequence[str | None]] = fields["headers"]
    record_id = headers[0][1] if headers else None
    return Record(fields["offset"], record_id or "without an id", digest(fields))
