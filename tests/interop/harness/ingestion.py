"""A topic of events, the supervisor that indexes it, and what its table must hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypeAlias

from harness.events import HOUR_MS, Event, EventTopic
from harness.indexer import Indexer, Json
from harness.processes import wait_until
from harness.table_reader import Row, TableReader, assert_same_rows

Totals: TypeAlias = dict[int, tuple[int, int, int, int]]
"""By the start of each hour: the number of events, and the sum, least and most of `amount`."""

_METRICS = [
    {"type": "count", "name": "events"},
    {"type": "longSum", "name": "total", "fieldName": "amount"},
    {"type": "longMin", "name": "least", "fieldName": "amount"},
    {"type": "longMax", "name": "most", "fieldName": "amount"},
]
_FOLDS = {"events": "longSum", "total": "longSum", "least": "longMin", "most": "longMax"}
_COLUMNS = ("__time", "segment_date", "segment_hour", "id", "page", *_FOLDS)


class Ingestion:
    """Unless its spec says otherwise, a task publishes only when it is told to."""

    def __init__(self, indexer: Indexer, topic: EventTopic, reader: TableReader) -> None:
        self.indexer = indexer
        self.topic = topic
        self.name = "events"
        self.table = indexer.root / self.name
        self._reader = reader
        self._groups = 1
        self._replicas = 1

    def submit(
        self,
        *,
        groups: int = 1,
        replicas: int = 1,
        rollup: bool = False,
        more_dimensions: Sequence[str] = (),
        properties: Mapping[str, object] | None = None,
        io: Json | None = None,
        tuning: Json | None = None,
    ) -> None:
        """Without `rollup`, each event is a row that keeps its id and its exact time."""
        self._groups, self._replicas = groups, replicas
        identity = [] if rollup else [{"type": "long", "name": "id"}]
        schema = {
            "dataSource": self.name,
            "timestampSpec": {"column": "time", "format": "iso"},
            "dimensionsSpec": {"dimensions": [*identity, "page", *more_dimensions]},
            "metricsSpec": _METRICS,
            "granularitySpec": {
                "segmentGranularity": "hour",
                "queryGranularity": "minute" if rollup else "none",
                "rollup": rollup,
            },
        }
        io_config = {
            "topic": self.topic.name,
            "inputFormat": {"type": "json"},
            "consumerProperties": {"bootstrap.servers": self.topic.bootstrap, **(properties or {})},
            "useEarliestOffset": True,
            "taskCount": groups,
            "replicas": replicas,
            "startDelay": "PT0S",
            "period": "PT1S",
            **(io or {}),
        }
        tuning_config = {"type": "kafka", "intermediateHandoffPeriod": "PT1H", **(tuning or {})}
        spec = {"dataSchema": schema, "ioConfig": io_config, "tuningConfig": tuning_config}
        self.indexer.submit({"type": "kafka", "spec": spec})

    def status(self) -> Json:
        return self.indexer.status(self.name)

    def wait_for(self, what: str, condition: Callable[[Json], bool]) -> None:
        """For a condition on the status, which a failure shows."""
        try:
            wait_until(what, lambda: condition(self.status()))
        except AssertionError as failure:
            failure.add_note(f"the status is {self.status()}")
            raise

    def wait_until_read(self) -> None:
        """Until every replica of every group has read all that is in the topic."""
        ends = self.topic.end_offsets()
        tasks = min(self._groups, len(ends)) * self._replicas

        def has_read(status: Json) -> bool:
            positions = [task["currentOffsets"] for task in status["activeTasks"]]
            return (
                len(positions) == tasks
                and {partition for one in positions for partition in one} == set(ends)
                and all(at >= ends[partition] for one in positions for partition, at in one.items())
            )

        self.wait_for(f"{tasks} tasks have read up to {ends}", has_read)

    def hand_off(self) -> None:
        groups = list(range(min(self._groups, self.topic.partitions)))
        self.indexer.post(self.name, "taskGroups/handoff", {"taskGroupIds": groups})

    def wait_until_published(self, beyond_the_end: int = 0) -> None:
        ends = {key: end + beyond_the_end for key, end in self.topic.end_offsets().items()}

        def is_published(status: Json) -> bool:
            offsets = status["publishedOffsets"]
            return all(offsets.get(partition, -1) >= end for partition, end in ends.items())

        self.wait_for(f"the table has the offsets {ends}", is_published)

    def publish(self) -> None:
        """All that is in the topic."""
        self.wait_until_read()
        self.hand_off()
        self.wait_until_published()

    def wait_for_more_rows(self) -> None:
        """Until the table has, from every partition, an event that is yet to be written."""
        self.wait_until_published(beyond_the_end=1)

    def suspend(self) -> None:
        """Returns when every task has ended, so that none has anything left to commit."""
        self.indexer.post(self.name, "suspend")
        self.wait_for("it is suspended", lambda status: status["state"] == "SUSPENDED")

    def assert_table_holds(self, events: Iterable[Event]) -> None:
        """Each event once and unchanged, in the segment of its hour, and nothing else."""
        assert_same_rows(self._reader.rows(self.table, _COLUMNS), map(_as_row, events))

    def assert_exactly_once(self) -> None:
        """Publishes the rest. The table and a query must then have just what was committed."""
        self.publish()
        self.assert_table_holds(self.topic.committed)
        assert self.timeseries() == totals(self.topic.committed)

    def rows(self, *columns: str) -> list[Row]:
        return list(self._reader.rows(self.table, columns).elements())

    def table_totals(self) -> Totals:
        return _by_hour(self.rows("__time", *_FOLDS))

    def timeseries(self) -> Totals:
        folds = [{"type": fold, "name": name, "fieldName": name} for name, fold in _FOLDS.items()]
        answer = self.indexer.query(
            {
                "queryType": "timeseries",
                "dataSource": self.name,
                "intervals": ["2000-01-01/2200-01-01"],
                "granularity": "hour",
                "aggregations": folds,
                "context": {"skipEmptyBuckets": True},
            }
        )
        return {
            round(datetime.fromisoformat(bucket["timestamp"]).timestamp() * 1000): tuple(
                bucket["result"][name] for name in _FOLDS
            )
            for bucket in answer
        }


def totals(events: Iterable[Event]) -> Totals:
    return _by_hour((one.time_ms, 1, one.amount, one.amount, one.amount) for one in events)


def _by_hour(rows: Iterable[Row]) -> Totals:
    hours: dict[int, list[Sequence[int]]] = defaultdict(list)
    for time_ms, *metrics in rows:
        hours[time_ms - time_ms % HOUR_MS].append(metrics)
    folded = {}
    for hour, of_hour in hours.items():
        events, total, least, most = zip(*of_hour, strict=True)
        folded[hour] = sum(events), sum(total), min(least), max(most)
    return folded


def _as_row(event: Event) -> Row:
    time = datetime.fromtimestamp(event.time_ms // 1000, UTC)
    segment = time.date().isoformat(), time.hour
    return event.time_ms, *segment, event.id, event.page, 1, *[event.amount] * 3
