"""Instances of the Kafka Streams application in `drivers/java/WindowedCounts.java`."""

import json
from collections import Counter
from collections.abc import Iterable
from uuid import UUID

from harness.cluster import Cluster
from harness.installation import java
from harness.processes import wait_until
from harness.records import Logs, Record
from harness.running_driver import RunningDriver

APPLICATION = "windows"
SOURCE = "numbers"
TARGET = "counts"
REPARTITION = f"{APPLICATION}-remainders-repartition"
CHANGELOG = f"{APPLICATION}-counts-changelog"
GROUPS = 11
WINDOW_MS = 1000

_SETTINGS = {
    "application.id": APPLICATION,
    # Without a cache each input record gives one update, so that every update can be checked.
    "statestore.cache.max.bytes": 0,
    "commit.interval.ms": 300,
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 500,
    # So that the repartition topic is trimmed, and the changelog compacted, within a scenario.
    "repartition.purge.interval.ms": 1000,
    "topic.segment.ms": 2000,
    "topic.min.cleanable.dirty.ratio": 0.01,
}


class Instance(RunningDriver):
    def __init__(self, cluster: Cluster, name: str, host: str) -> None:
        """Instances of one `host` have one state directory, and so one transactional id."""
        self.host = host
        self._state = cluster.directory / host
        self._state.mkdir(mode=0o700, exist_ok=True)
        own = {"bootstrap.servers": cluster.bootstrap, "state.dir": self._state}
        settings = (f"{key}={value}" for key, value in {**_SETTINGS, **own}.items())
        # RocksDB unpacks its library there, and a killed JVM leaves it behind.
        jvm = java("WindowedCounts", "-Xmx128m", f"-Djava.io.tmpdir={self._state}")
        arguments = [SOURCE, TARGET, str(GROUPS), str(WINDOW_MS), *settings]
        super().__init__(cluster.directory, name, [*jvm, *arguments])
        self._states: list[str] = []

    def is_running(self) -> bool:
        """Whether it has its tasks, and their state. It fails if the instance has given up."""
        self._states += (state for _, state, _ in self._new_reports())
        return self._states[-1:] == ["RUNNING"]

    def transactional_id_prefix(self) -> str:
        """The number of its thread follows."""
        wait_until(f"{self.name} runs", self.is_running)
        metadata = self._state / APPLICATION / "kafka-streams-process-metadata"
        return f"{APPLICATION}-{UUID(json.loads(metadata.read_text())['processId'])}"


def expected_updates(numbers: Iterable[Record]) -> dict[str, list[int]]:
    """Each key's counts go 1, 2, 3 and so on, up to the number of its records."""
    totals = Counter(
        f"{int(one.value or b'') % GROUPS}@{one.timestamp - one.timestamp % WINDOW_MS}"
        for one in numbers
    )
    return {key: list(range(1, total + 1)) for key, total in totals.items()}


def updates(counts: Logs) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for records in counts.values():
        for record in records:
            found.setdefault((record.key or b"").decode(), []).append(int(record.value or b""))
    return found


def groups_counted_since(counts: Logs, time_ms: int) -> set[int]:
    keys = (key.split("@") for key in updates(counts))
    return {int(group) for group, window_start in keys if int(window_start) >= time_ms}
