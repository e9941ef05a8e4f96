"""The brokers under comparison: equally set up, on one CPU, and at rest between their turns."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryFile, mkdtemp
from typing import Self

from harness.brokers import Broker, Kafka, Ringmill, Settings
from harness.cluster import Cluster
from measuring import programs
from measuring.deployment import Deployment, Replicated
from measuring.programs import ScriptError
from measuring.security import OPEN, TOPIC_PREFIX, Entrance, Security

RINGMILL, KAFKA = "Ringmill", "Kafka"

_LONGEST_FREEZE_MS = 3_600_000

SETTINGS: Settings = {
    # The kernel sizes them.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    # Kafka's 64 KiB is one packet on loopback, so its followers would wait for TCP's timers.
    "replica.socket.receive.buffer.bytes": -1,
    "socket.listen.backlog.size": 1024,
    # Not 0, at which Kafka looks for deleted logs every millisecond.
    "log.segment.delete.delay.ms": 250,
    "log.initial.task.delay.ms": 0,
    # Kafka is frozen between its turns, and must not fence itself for that.
    "broker.session.timeout.ms": _LONGEST_FREEZE_MS,
    "ringmill.cpus": None,
    "ringmill.shards": 1,
}

# Nor may a thawed cluster elect a controller, shrink an ISR, or give up a fetch and back off.
_FREEZABLE_CLUSTER: Settings = {
    "controller.quorum.fetch.timeout.ms": _LONGEST_FREEZE_MS,
    "replica.lag.time.max.ms": _LONGEST_FREEZE_MS,
    "replica.socket.timeout.ms": _LONGEST_FREEZE_MS,
}

# Those of Kafka's start script. On one CPU the JVM would not choose G1 by itself.
JVM_OPTIONS = (
    "-Xms1g",
    "-Xmx1g",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
)


class TunedKafka(Kafka):
    def _prepare(self) -> list[str]:
        _, *rest = (word for word in super()._prepare() if not word.startswith("-XX:"))
        return [programs.java(), *JVM_OPTIONS, *rest]


_KINDS: dict[str, type[Broker]] = {RINGMILL: Ringmill, KAFKA: TunedKafka}


class _OtherBuild(Ringmill):
    def __init__(self, directory: Path, binary: str) -> None:
        super().__init__(directory)
        self._binary = binary

    def _prepare(self) -> list[str]:
        return [self._binary, *super()._prepare()[1:]]


class Testbed:
    """On leaving it, every broker is killed and all their data deleted."""

    def __init__(
        self, parent: Path, overrides: Settings, warming_limit_s: float | None = None
    ) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            raise ScriptError("the broker and the load need a CPU each, and only one is allowed")
        self.broker_cpu, self.load_cpu = _on_separate_cores(cpus)
        self._parent = parent
        self._overrides = overrides
        self._numbers = count()
        self._brokers: list[Broker] = []
        self._running: dict[tuple[str, str], Deployment] = {}
        self.warming_limit_s = warming_limit_s

    def __enter__(self) -> Self:
        self._parent.mkdir(parents=True, exist_ok=True)
        self.directory = Path(mkdtemp(prefix="compare-data-", dir=self._parent)).resolve()
        os.sched_setaffinity(0, {self.load_cpu})
        return self

    def __exit__(self, *_: object) -> None:
        ignore_signals()
        self.clear()
        rmtree(self.directory)

    def clear(self) -> None:
        """Kills every broker and deletes its data. After a failure, their state is unknown."""
        for broker in self._brokers:
            # One that died has failed a run already.
            with suppress(AssertionError):
                broker.kill()
            rmtree(broker.data, ignore_errors=True)
        self._brokers.clear()
        self._running.clear()

    def new_topic(self) -> str:
        return f"{TOPIC_PREFIX}{next(self._numbers)}"

    def new_broker(self, name: str, binary: str | None = None) -> Broker:
        """`binary` is another build of Ringmill than the one under test."""
        kind, directory = _KINDS[name], self._new_directory(name)
        self._brokers.append(_OtherBuild(directory, binary) if binary else kind(directory))
        return self._brokers[-1]

    @contextmanager
    def on_the_brokers_cpu(self) -> Iterator[None]:
        """Every thread of a child that is started meanwhile stays there."""
        os.sched_setaffinity(0, {self.broker_cpu})
        try:
            yield
        finally:
            os.sched_setaffinity(0, {self.load_cpu})

    def start(self, broker: Broker, settings: Settings) -> None:
        with self.on_the_brokers_cpu():
            broker.launch(self._settings(type(broker), settings))
        broker.wait_until_ready(interval_s=0.001)

    def start_cluster(self, name: str, settings: Settings) -> Replicated:
        """Three combined nodes, with `min.insync.replicas=2`."""
        cluster = Cluster(_KINDS[name], self._new_directory(name), {})
        try:
            with self.on_the_brokers_cpu():
                cluster.start(self._settings(_KINDS[name], settings))
        finally:
            self._brokers += cluster.nodes.values()
        return Replicated(cluster)

    @contextmanager
    def turn(
        self, name: str, settings: Settings, security: Security = OPEN, nodes: int = 1
    ) -> Iterator[Deployment]:
        """The nodes with these settings, started at their first turn. No other Kafka runs."""
        key = name, repr((settings, security, nodes))
        if key not in self._running:
            self._running[key] = self._deploy(name, settings, security, nodes)
        deployment = self._running[key]
        deployment.thaw()
        yield deployment
        # An idle Kafka wakes often enough to show in another broker's latency.
        if name == KAFKA:
            deployment.freeze()

    def retire_ringmills(self) -> None:
        """Kafka stays, to keep what its compiler has done."""
        for key in [key for key in self._running if key[0] == RINGMILL]:
            self._running.pop(key).retire()

    def warm_memory(self, megabytes: int) -> None:
        """In a virtual machine, memory that was not touched lately is several times slower."""
        megabyte = bytes(1_000_000)
        with TemporaryFile(dir=self.directory, buffering=0) as file:
            for _ in range(megabytes):
                file.write(megabyte)

    def _new_directory(self, name: str) -> Path:
        return self.directory / f"{name.lower()}-{next(self._numbers)}"

    def _settings(self, kind: type[Broker], own: Settings) -> Settings:
        return {**SETTINGS, **(self._overrides if issubclass(kind, Ringmill) else {}), **own}

    def _deploy(self, name: str, settings: Settings, security: Security, nodes: int) -> Deployment:
        if nodes > 1:
            assert security == OPEN, "only a single node can be secured"
            return self.start_cluster(name, {**_FREEZABLE_CLUSTER, **settings})
        broker = self.new_broker(name)
        entrance = Entrance(broker, security)
        self.start(broker, {**entrance.settings(), **settings})
        entrance.furnish()
        return Deployment([broker], entrance.options)


def ignore_signals() -> None:
    """While cleaning up. A second signal must not leave gigabytes behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


def _on_separate_cores(cpus: list[int]) -> tuple[int, int]:
    """Two threads of one core would slow each other, so they are the last resort."""

    def core(cpu: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else str(cpu)

    return cpus[0], next((cpu for cpu in cpus if core(cpu) != core(cpus[0])), cpus[1])
