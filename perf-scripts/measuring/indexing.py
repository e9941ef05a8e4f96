"""One reading of a topic of edits, by an indexer's task or by the baseline, checked and deleted."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from harness.brokers import Broker
from harness.indexer import Indexer, Json
from harness.installation import DELTA_PYTHON
from harness.wire import Connection
from measuring import process, programs
from measuring.deployment import settle
from measuring.edits import AMOUNTS, PARTITIONS, SHAPES
from measuring.programs import LIMIT_S, ScriptError
from measuring.testbed import Testbed

_SOURCE = "edits"


@dataclass(frozen=True)
class Input:
    topic: str
    rows: int
    json_bytes: int
    totals: dict[str, int]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_s: float
    peak_bytes: int
    stored_rows: int


class Indexing:
    """Whatever it starts runs on the load's CPU."""

    def __init__(self, testbed: Testbed, broker: Broker) -> None:
        self._testbed = testbed
        self._broker = broker
        self._pinned = ["taskset", "--cpu-list", str(testbed.load_cpu)]

    def fill(self, rows: int) -> Input:
        topic = self._testbed.new_topic()
        with Connection(self._broker.port) as connection:
            connection.create_topic(topic, [[1]] * PARTITIONS, {})
        written = self._python("edit_writer", self._broker.bootstrap, topic, rows)
        settle(self._broker)
        return Input(topic, rows, written["bytes"], written["totals"])

    def by_baseline(self, given: Input, shape: str) -> Cost:
        with self._scratch() as directory:
            arguments = self._broker.bootstrap, given.topic, given.rows, shape, directory
            cost = self._python("plain_indexer", *arguments)
            return Cost(**cost, stored_rows=self._check("the baseline", directory, given))

    def by_indexer(self, given: Input, shape: str) -> Cost:
        def has_read(status: Json) -> bool:
            tasks = status["activeTasks"]
            return sum(sum(task["currentOffsets"].values()) for task in tasks) == given.rows

        def has_published(status: Json) -> bool:
            return bool(sum(status["publishedOffsets"].values()) == given.rows)

        with self._scratch() as directory:
            indexer = Indexer(directory)
            try:
                indexer.start(self._pinned)
                started, cpu_before = time.monotonic(), process.cpu_s(indexer.pid)
                indexer.submit(self._spec(given, shape))
                _wait(indexer, has_read)
                indexer.post(_SOURCE, "taskGroups/handoff", {"taskGroupIds": [0]})
                _wait(indexer, has_published)
                seconds, cpu_s = time.monotonic() - started, process.cpu_s(indexer.pid) - cpu_before
                peak_bytes = process.peak_resident_bytes(indexer.pid)
            finally:
                indexer.kill()
            stored_rows = self._check("the indexer", indexer.root / _SOURCE, given)
            return Cost(seconds, cpu_s, peak_bytes, stored_rows)

    def _spec(self, given: Input, name: str) -> Json:
        shape = SHAPES[name]
        sums = [{"type": "longSum", "name": amount, "fieldName": amount} for amount in AMOUNTS]
        schema = {
            "dataSource": _SOURCE,
            "timestampSpec": {"column": "time", "format": "iso"},
            "dimensionsSpec": {"dimensions": shape.dimensions},
            "metricsSpec": [{"type": "count", "name": "count"}, *sums] if shape.rollup else sums,
            "granularitySpec": {
                "segmentGranularity": "hour",
                "queryGranularity": "minute" if shape.rollup else "none",
                "rollup": shape.rollup,
            },
        }
        io = {
            "topic": given.topic,
            "inputFormat": {"type": "json"},
            "consumerProperties": {"bootstrap.servers": self._broker.bootstrap},
            "useEarliestOffset": True,
            "startDelay": "PT0S",
        }
        return {"type": "kafka", "spec": {"dataSchema": schema, "ioConfig": io}}

    def _check(self, who: str, directory: Path, given: Input) -> int:
        stored = self._python("stored_totals", directory)
        if stored["totals"] != given.totals:
            raise ScriptError(f"{who} stored {stored['totals']}, and the topic has {given.totals}")
        return int(stored["rows"])

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        directory = Path(mkdtemp(dir=self._testbed.directory))
        try:
            self._testbed.warm_memory(500)
            yield directory
        finally:
            rmtree(directory)

    def _python(self, module: str, *arguments: object) -> Any:
        command = [*self._pinned, DELTA_PYTHON, "-P", "-m", f"measuring.{module}"]
        return json.loads(programs.run([*command, *map(str, arguments)]).stdout)


def _wait(indexer: Indexer, condition: Callable[[Json], bool]) -> None:
    deadline = time.monotonic() + LIMIT_S
    while not condition(status := indexer.status(_SOURCE)):
        if status["recentErrors"]:
            raise ScriptError(f"the indexer reports: {status['recentErrors'][0]['message']}")
        if time.monotonic() > deadline:
            raise ScriptError(f"the indexer did not finish within {LIMIT_S} s: {status}")
        time.sleep(0.02)
