"""Kafka Connect's distributed workers, and MirrorMaker 2."""

import json
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.brokers import Settings, free_port, write_properties
from harness.cluster import Cluster
from harness.installation import java
from harness.processes import LIMIT_S, wait_until
from harness.running_driver import RunningDriver

_STRINGS = "org.apache.kafka.connect.storage.StringConverter"


class _Runtime(RunningDriver):
    def __init__(self, directory: Path, name: str, main_class: str, settings: Settings) -> None:
        self.port = free_port()
        properties = directory / f"{name}.properties"
        common: Settings = {
            "listeners": f"http://127.0.0.1:{self.port}",
            # The default also scans every jar, which takes longer than all the rest of a start.
            "plugin.discovery": "service_load",
            "offset.flush.interval.ms": 300,
            "offset.storage.partitions": 3,
            "status.storage.partitions": 3,
        }
        write_properties(properties, {**common, **settings})
        command = java(f"org.apache.kafka.connect.{main_class}", "-Xmx256m", jars="connect")
        super().__init__(directory, name, [*command, str(properties)])


class Worker(_Runtime):
    """All workers of a cluster form one group. Their sources write exactly once."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        settings: Settings = {
            "bootstrap.servers": cluster.bootstrap,
            "group.id": "workers",
            "config.storage.topic": "connect-configs",
            "offset.storage.topic": "connect-offsets",
            "status.storage.topic": "connect-statuses",
            "key.converter": _STRINGS,
            "value.converter": _STRINGS,
            "exactly.once.source.support": "enabled",
            "consumer.isolation.level": "read_committed",
            # A killed worker's tasks move within seconds, not after five minutes.
            "scheduled.rebalance.max.delay.ms": 0,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 500,
            "consumer.session.timeout.ms": 6000,
            "consumer.heartbeat.interval.ms": 500,
        }
        super().__init__(cluster.directory, name, "cli.ConnectDistributed", settings)
        self.id = f"127.0.0.1:{self.port}"

    def wait_until_healthy(self) -> None:
        wait_until(f"{self.name} is healthy", lambda: self._call("GET", "/health") is not None, 0.3)

    def create(self, connector: str, config: Mapping[str, str | int]) -> None:
        def created() -> bool:
            return self._call("PUT", f"/connectors/{connector}/config", config) is not None

        wait_until(f"{self.name} has taken {connector}", created, 0.3)

    def runner_of(self, connector: str) -> str | None:
        """The id of the worker that runs the connector's one task. A failed task fails this."""
        status = self._call("GET", f"/connectors/{connector}/status") or {"tasks": []}
        for task in status["tasks"]:
            assert task["state"] != "FAILED", task["trace"]
            if task["state"] == "RUNNING":
                return str(task["worker_id"])
        return None

    def _call(self, method: str, path: str, body: object = None) -> Any:
        """`None` while the worker starts or rebalances, or does not know of the thing."""
        self.assert_running()
        connection = HTTPConnection("127.0.0.1", self.port, timeout=LIMIT_S)
        try:
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        except ConnectionRefusedError:
            return None
        finally:
            connection.close()
        assert response.status != 400, answer
        return json.loads(answer) if response.status < 300 else None


class MirrorMaker(_Runtime):
    """Mirrors `TOPIC` as `source.TOPIC`, exactly once, with its configs and its groups' offsets."""

    def __init__(self, source: str, target: Cluster, name: str) -> None:
        each_second = (
            "refresh.topics",
            "refresh.groups",
            "sync.topic.configs",
            "sync.group.offsets",
            "emit.checkpoints",
        )
        settings: Settings = {
            "clusters": "source,target",
            "source.bootstrap.servers": source,
            "target.bootstrap.servers": target.bootstrap,
            "source->target.enabled": "true",
            # Or it would run a second worker, on the source, for these alone.
            "target->source.emit.heartbeats.enabled": "false",
            "replication.factor": 3,
            "offset-syncs.topic.location": "target",
            "sync.group.offsets.enabled": "true",
            "offset.lag.max": 0,
            **{f"{job}.interval.seconds": 1 for job in each_second},
            "target.exactly.once.source.support": "enabled",
            "dedicated.mode.enable.internal.rest": "true",
            "source.consumer.isolation.level": "read_committed",
        }
        super().__init__(target.directory, name, "mirror.MirrorMaker", settings)
