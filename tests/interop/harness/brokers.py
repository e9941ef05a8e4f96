"""Ringmill and Kafka as child processes, started from the same properties file."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path
from random import sample
from typing import TypeAlias

from harness import tools
from harness.daemon import Daemon
from harness.installation import java, ringmill
from harness.processes import LIMIT_S, wait_until
from harness.records import Partition
from harness.wire import Connection

Settings: TypeAlias = Mapping[str, str | int | None]
"""Lines of `server.properties`. `None` removes one of the harness's own."""


def _free_ports() -> Iterator[int]:
    # Below the ephemeral range, or a client might take the port while its broker restarts.
    for port in sample(range(20_000, 32_768), 1000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port


_FREE_PORTS = _free_ports()


def free_port() -> int:
    return next(_FREE_PORTS)


def write_properties(file: Path, settings: Settings) -> None:
    lines = (f"{key}={value}\n" for key, value in settings.items() if value is not None)
    file.write_text("".join(lines))


class Broker(Daemon, ABC):
    """One node, by default a cluster of one. Its ports and data outlive a restart."""

    launcher: Sequence[str] = ()
    """What goes before its command, as to enter a namespace. It must keep the process id."""

    def __init__(self, directory: Path, port: int | None = None, host: str = "127.0.0.1") -> None:
        super().__init__("the broker", directory / "output.txt")
        self.directory = directory
        self.host = host
        self.port = port or free_port()
        self.controller_port = free_port()
        self.http_port = free_port()
        self.bootstrap = f"{host}:{self.port}"
        self.data = directory / "data"
        self.log_dirs = [self.data]
        self.properties = directory / "server.properties"

    def partition_directory(self, partition: Partition) -> Path:
        places = (log_dir / str(partition) for log_dir in self.log_dirs)
        return next(filter(Path.exists, places), self.data / str(partition))

    def start(self, settings: Settings | None = None) -> None:
        self.launch(settings)
        self.wait_until_ready()

    def launch(self, settings: Settings | None = None) -> None:
        """Does not wait, since no node of a quorum is ready before a majority runs."""
        assert not self.is_running, "the broker is already running"
        self.directory.mkdir(parents=True, exist_ok=True)
        write_properties(self.properties, {**self._default_settings(), **(settings or {})})
        self._spawn([*self.launcher, *self._prepare()])

    def wait_until_ready(self, interval_s: float = 0.05) -> None:
        def ready() -> bool:
            self.assert_running()
            try:
                return self._is_ready()
            except OSError:
                return False

        wait_until("the broker is ready", ready, interval_s)

    def refusal_to_start(self, settings: Settings) -> str:
        """The end of what it prints when it exits with 1."""
        self.launch(settings)
        status = self._wait()
        assert status == 1, f"the start gave status {status}:\n{self.end_of_output()}"
        return self.end_of_output()

    def _default_settings(self) -> Settings:
        controller = f"{self.host}:{self.controller_port}"
        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
            "log.dirs": ",".join(map(str, self.log_dirs)),
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            # Kafka ignores the keys that it does not know.
            "ringmill.cpus": "none",
            "ringmill.shards": 2,
            "ringmill.http.listener": f"127.0.0.1:{self.http_port}",
        }

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Does what must come before a start, and returns the command."""

    def _is_ready(self) -> bool:
        # No request is answered before the controller has unfenced it.
        with Connection(self.port, host=self.host) as connection:
            connection.ping()
        return True


class Ringmill(Broker):
    def _prepare(self) -> list[str]:
        return [ringmill(), "start", str(self.properties)]

    def _is_ready(self) -> bool:
        if self.host != "127.0.0.1":
            # Its HTTP listener is on another host's loopback.
            return super()._is_ready()
        connection = HTTPConnection(self.host, self.http_port, timeout=LIMIT_S)
        try:
            connection.request("GET", "/ready")
            return connection.getresponse().status == 200
        finally:
            connection.close()


class Kafka(Broker):
    CLEAN_EXIT = 143
    _CLUSTER_ID = "cmluZ21pbGwtaW50ZXJvcA"

    format_options: Sequence[str] = ()
    jvm_options: Sequence[str] = ()

    def _prepare(self) -> list[str]:
        if not (self.data / "meta.properties").exists():
            arguments = ["--cluster-id", self._CLUSTER_ID, "--config", str(self.properties)]
            tools.run_tool("kafka-storage", "format", *arguments, *self.format_options)
        server = java(tools.MAIN_CLASSES["kafka-server-start"], *self.jvm_options)
        return [*server, str(self.properties)]


BROKERS: Mapping[str, type[Ringmill | Kafka]] = {"ringmill": Ringmill, "kafka": Kafka}
