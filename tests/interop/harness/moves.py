"""Moving replicas with Kafka's tools, and measuring how fast a broker fills."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from threading import Event, Thread

from confluent_kafka import Producer

from harness.brokers import Broker
from harness.clients import CONFLUENT_KAFKA
from harness.cluster import Cluster
from harness.processes import LIMIT_S, wait_until
from harness.records import Partition
from harness.tool_shell import ToolShell

_VALUE_BYTES = 20_000


class Ballast:
    """A topic that is filled once, so that moving it takes time."""

    def __init__(self, cluster: Cluster, topic: str, partition_bytes: int) -> None:
        self._cluster = cluster
        self._counts = dict.fromkeys(cluster.leaderships(topic), partition_bytes // _VALUE_BYTES)
        settings = {"enable.idempotence": True, "batch.size": 5 * _VALUE_BYTES}
        producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
        for partition, count in self._counts.items():
            for offset in range(count):
                producer.produce(topic, _value(partition, offset), partition=partition.number)
        assert producer.flush(LIMIT_S) == 0

    def assert_whole(self) -> None:
        deliveries = CONFLUENT_KAFKA.driver.consume(self._cluster.bootstrap, self._counts)
        assert len(deliveries) == sum(self._counts.values())
        assert all(one.value == _value(where, offset) for where, offset, one in deliveries)


def _value(partition: Partition, offset: int) -> bytes:
    return f"{partition} {offset}".encode().ljust(_VALUE_BYTES)


class Meter(AbstractContextManager["Meter"]):
    """Watches the segment files of a broker that starts with none."""

    def __init__(self, broker: Broker, ballast: str) -> None:
        self._broker = broker
        self._ballast = ballast
        self._samples: list[tuple[float, int, int]] = []
        self._sample()
        self._ended = Event()
        self._thread = Thread(target=self._watch)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._sample()

    def transfer(self) -> tuple[int, float]:
        """The bytes of all topics, and the seconds, from the first byte to the ballast's last."""
        start = max(when for when, total, _ in self._samples if total == 0)
        whole = self._samples[-1][2]
        end, total, _ = next(sample for sample in self._samples if sample[2] == whole)
        return total, end - start

    def _watch(self) -> None:
        while not self._ended.wait(0.05):
            self._sample()

    def _sample(self) -> None:
        with suppress(FileNotFoundError):
            sizes = self._bytes("[!_]*"), self._bytes(self._ballast)
            self._samples.append((time.monotonic(), *sizes))

    def _bytes(self, topics: str) -> int:
        return sum(file.stat().st_size for file in self._broker.data.glob(f"{topics}-*/*.log"))


class ReassignTool:
    """kafka-reassign-partitions."""

    def __init__(self, shell: ToolShell, cluster: Cluster) -> None:
        self._shell = shell
        self._cluster = cluster
        self._file = cluster.directory / "plan.json"

    def generate(self, topics: Sequence[str], brokers: Iterable[int]) -> str:
        file = self._cluster.directory / "topics.json"
        file.write_text(json.dumps({"version": 1, "topics": [{"topic": t} for t in topics]}))
        ids = ",".join(map(str, brokers))
        output = self._run(f"--generate --topics-to-move-json-file {file} --broker-list {ids}")
        return output.splitlines()[-1]

    def execute(self, plan: str, flags: str) -> None:
        self._file.write_text(plan)
        assert "Successfully started" in self.on_the_plan(f"--execute {flags}")

    def carry_out(self, plan: str, flags: str) -> None:
        """Executes it, and verifies until the tool has cleared its throttles."""
        self.execute(plan, flags)
        outputs = []

        def is_cleared() -> bool:
            outputs.append(self.on_the_plan("--verify"))
            return "Clearing topic-level throttles" in outputs[-1]

        wait_until("the plan is carried out", is_cleared, interval_s=1)
        assert outputs[-1].count(" is completed.") == len(json.loads(plan)["partitions"]), outputs

    def on_the_plan(self, flags: str) -> str:
        return self._run(f"{flags} --reassignment-json-file {self._file}")

    def list(self) -> str:
        return self._run("--list")

    def _run(self, flags: str) -> str:
        return self._shell.output(self._cluster.bootstrap, f"kafka-reassign-partitions {flags}")


def plan_of(
    assignment: Mapping[Partition, Sequence[int]], log_dirs: Sequence[str] | None = None
) -> str:
    more = {"log_dirs": log_dirs} if log_dirs else {}
    partitions = [
        {"topic": partition.topic, "partition": partition.number, "replicas": replicas, **more}
        for partition, replicas in assignment.items()
    ]
    return json.dumps({"version": 1, "partitions": partitions})
