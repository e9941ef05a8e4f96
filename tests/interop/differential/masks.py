"""Hides the ids that a broker makes up, its addresses, its clock and the wording of messages."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from differential.batches import whole_batches
from differential.codec import NO_ID, Fields

_IDS = {
    "producer_id": "producer",
    "member_id": "member",
    "leader": "member",
    "session_id": "session",
    "cluster_id": "cluster",
}
_PROSE = "error_message", "batch_index_error_message", "documentation"
# These move by themselves. An idle Kafka appends to its metadata log twice a second.
_GAUGES = {
    ("ApiVersions", "finalized_features_epoch"),
    ("DescribeQuorum", "high_watermark"),
    ("DescribeQuorum", "log_end_offset"),
    ("DescribeLogDirs", "usable_bytes"),
}
_NO_IDS = (None, "", NO_ID)
_DAY_MS = 86_400_000


class Masks:
    """An id becomes its rank among those of its kind, so it still shows which ids are the same."""

    def __init__(self, prefix: str, places: Mapping[str | int, str]) -> None:
        self._prefix = prefix
        self._places = places
        self._aliases: dict[tuple[str, object], object] = {}
        self._counts: Counter[str] = Counter()

    def note_request(self, value: Any, name: str = "") -> None:
        """An id that the story made up is the same on both sides, and stays as it is."""
        if isinstance(value, dict):
            for key, field in value.items():
                self.note_request(field, key)
        elif isinstance(value, list):
            for item in value:
                self.note_request(item, name)
        elif kind := _kind_of_id(name, value):
            self._aliases.setdefault((kind, value), value)

    def note_answer(self, api: str, answer: Fields) -> None:
        """Ranks ids as they are handed out, since later lists have them in any order."""
        if api in ("CreateTopics", "Metadata"):
            topics = sorted(answer.get("topics", []), key=lambda topic: topic["name"] or "")
            self.apply(api, topics)
        elif api in ("InitProducerId", "JoinGroup", "ConsumerGroupHeartbeat"):
            self.apply(api, answer)

    def apply(self, api: str, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.apply(api, field, key) for key, field in value.items()}
        if isinstance(value, list):
            return [self.apply(api, item, name) for item in value]
        if name == "records" and value is not None:
            return self.apply(api, whole_batches(value))
        if (api, name) in _GAUGES and value > 0:
            return "<positive>"
        if kind := _kind_of_id(name, value):
            if (kind, value) not in self._aliases:
                self._counts[kind] += 1
                self._aliases[kind, value] = f"<{kind} {self._counts[kind]}>"
            return self._aliases[kind, value]
        if name in ("port", "log_dir"):
            return self._places.get(value, value)
        if name in _PROSE and value:
            return "<text>"
        if isinstance(value, bytes):
            return value.replace(self._prefix.encode(), b"")
        if isinstance(value, str):
            return value.replace(self._prefix, "")
        if isinstance(value, int) and "time" in name and abs(value - time.time() * 1000) < _DAY_MS:
            return "<now>"
        return value


def _kind_of_id(name: str, value: Any) -> str | None:
    if value in _NO_IDS or (name, value) == ("session_id", 0):
        return None
    if isinstance(value, UUID):
        return "uuid"
    return None if isinstance(value, int) and value < 0 else _IDS.get(name)
