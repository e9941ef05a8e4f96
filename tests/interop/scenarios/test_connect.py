"""Kafka Connect in distributed mode copies a growing file into a topic, and that into a file."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import admin
from harness.cluster import Cluster
from harness.connect import Worker
from harness.processes import wait_until
from harness.reader import read_all, values
from harness.victims import ONE_COORDINATOR, the_transaction_coordinator

TOPIC = "lines"
CONNECTORS = "source", "sink"
LINES_AT_ONCE = 20


class Files:
    def __init__(self, directory: Path) -> None:
        self.source = directory / "source.txt"
        self.sink = directory / "sink.txt"
        self.written: list[bytes] = []
        self.source.touch()
        self.sink.touch()

    def append(self) -> None:
        lines = [b"line-%07d" % (len(self.written) + n) for n in range(LINES_AT_ONCE)]
        with self.source.open("ab") as source:
            source.write(b"\n".join(lines) + b"\n")
        self.written += lines

    def delivered(self) -> set[bytes]:
        """A sink may repeat lines, and one that is killed may leave half of one."""
        return set(re.findall(rb"line-\d{7}", self.sink.read_bytes()))


def wait_until_flowing(files: Files, workers: Sequence[Worker]) -> None:
    """Appends all the while, until a line that is written after this call reaches the sink."""
    earlier = set(files.written)

    def flowing() -> bool:
        files.append()
        runners = {workers[0].runner_of(connector) for connector in CONNECTORS}
        return runners <= {worker.id for worker in workers} and bool(files.delivered() - earlier)

    wait_until("new lines reach the sink", flowing, 0.2)


def create_connectors(worker: Worker, files: Files) -> None:
    source: dict[str, str | int] = {
        "connector.class": "FileStreamSource",
        "file": str(files.source),
        "topic": TOPIC,
        "exactly.once.support": "required",
        # A transaction is then open nearly all the time, and not only during a poll.
        "transaction.boundary": "interval",
        "transaction.boundary.interval.ms": 1000,
    }
    worker.create("source", source)
    sink = {"connector.class": "FileStreamSink", "file": str(files.sink), "topics": TOPIC}
    worker.create("sink", sink)


def wait_until_in_transaction(cluster: Cluster, files: Files) -> None:
    def in_transaction() -> bool:
        files.append()
        return any(TOPIC in one for one in admin.ongoing_transactions(cluster.bootstrap).values())

    wait_until("the source has lines in an open transaction", in_transaction)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_connect_delivers_every_line_while_a_broker_and_a_worker_are_killed(
    new_cluster: Cluster,
) -> None:
    cluster, files = new_cluster, Files(new_cluster.directory)
    cluster.start(ONE_COORDINATOR)
    cluster.create_topic(TOPIC, cluster.spread(3))
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(cluster, f"worker-{n}")) for n in (1, 2)]
        for worker in workers:
            worker.wait_until_healthy()
        create_connectors(workers[0], files)
        wait_until_flowing(files, workers)

        (coordinator,) = the_transaction_coordinator(cluster)
        wait_until_in_transaction(cluster, files)
        cluster.kill(coordinator)
        wait_until_flowing(files, workers)
        cluster.restart(coordinator)
        wait_until_flowing(files, workers)

        (victim,) = (one for one in workers if one.id == workers[0].runner_of("source"))
        wait_until_in_transaction(cluster, files)
        victim.kill()
        workers.remove(victim)
        wait_until_flowing(files, workers)

        wait_until("the sink has every line", lambda: files.delivered() == set(files.written))
        stored = values(read_all(cluster.bootstrap, TOPIC))
        assert sorted(line or b"" for line in stored) == files.written
