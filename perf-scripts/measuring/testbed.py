"""The brokers under comparison: equally set up, on one CPU, and at rest between their turns."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryFile, mkdtemp
from typing import Self

from harness.brokers import Broker, Kafka, Ringmill, Settings
from harness.processes import wait_until
from harness.wire import Connection
from measuring import process, programs
from measuring.programs import ScriptError, say
from measuring.security import OPEN, TOPIC_PREFIX, Entrance, Security

RINGMILL, KAFKA = "Ringmill", "Kafka"

SETTINGS: Settings = {
    # The kernel sizes them.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "socket.listen.backlog.size": 1024,
    # Not 0, at which Kafka looks for deleted logs every millisecond.
    "log.segment.delete.delay.ms": 250,
    "log.initial.task.delay.ms": 0,
    # Kafka is frozen between its turns, and must not fence itself for that.
    "broker.session.timeout.ms": 3_600_000,
    "ringmill.cpus": None,
    "ringmill.shards": 1,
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

_SETTLE_LIMIT_S = 15


class TunedKafka(Kafka):
    def _prepare(self) -> list[str]:
        _, *rest = (word for word in super()._prepare() if not word.startswith("-XX:"))
        return [programs.java(), *JVM_OPTIONS, *rest]


class _OtherBuild(Ringmill):
    def __init__(self, directory: Path, binary: str) -> None:
        super().__init__(directory)
        self._binary = binary

    def _prepare(self) -> list[str]:
        return [self._binary, *super()._prepare()[1:]]


class Testbed:
    """On leaving it, every broker is killed and all their data deleted."""

    def __init__(self, parent: Path, overrides: Settings) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            raise ScriptError("the broker and the load need a CPU each, and only one is allowed")
        self.broker_cpu, self.load_cpu = _on_separate_cores(cpus)
        self._parent = parent
        self._overrides = overrides
        self._numbers = count()
        self._brokers: list[Broker] = []
        self._running: dict[tuple[str, str], Broker] = {}
        self.entrances: dict[Broker, Entrance] = {}
        self.warmed_on: set[str] = set()
        """The loads that a running Kafka has been warmed on at peak, with its settings."""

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
        self.entrances.clear()
        self.warmed_on.clear()

    def new_topic(self) -> str:
        return f"{TOPIC_PREFIX}{next(self._numbers)}"

    def new_broker(self, name: str, binary: str | None = None) -> Broker:
        """`binary` is another build of Ringmill than the one under test."""
        kind = TunedKafka if name == KAFKA else Ringmill
        directory = self.directory / f"{name.lower()}-{next(self._numbers)}"
        self._brokers.append(_OtherBuild(directory, binary) if binary else kind(directory))
        return self._brokers[-1]

    def start(self, broker: Broker, settings: Settings) -> None:
        overrides = self._overrides if isinstance(broker, Ringmill) else {}
        # Every thread of the child inherits this.
        os.sched_setaffinity(0, {self.broker_cpu})
        try:
            broker.launch({**SETTINGS, **overrides, **settings})
        finally:
            os.sched_setaffinity(0, {self.load_cpu})
        broker.wait_until_ready(interval_s=0.001)

    @contextmanager
    def turn(self, name: str, settings: Settings, security: Security = OPEN) -> Iterator[Broker]:
        """The broker with these settings, started at its first turn. No other Kafka runs."""
        key = name, repr((settings, security))
        if key not in self._running:
            broker = self._running[key] = self.new_broker(name)
            entrance = self.entrances[broker] = Entrance(broker, security)
            self.start(broker, {**entrance.settings(), **settings})
            entrance.furnish()
        broker = self._running[key]
        broker.assert_running()
        broker.thaw()
        yield broker
        # An idle Kafka wakes often enough to show in another broker's latency.
        if name == KAFKA:
            broker.freeze()

    def retire_ringmills(self) -> None:
        """Kafka stays, to keep what its compiler has done."""
        for key in [key for key in self._running if key[0] == RINGMILL]:
            self._running.pop(key).stop()

    def warm_memory(self, megabytes: int) -> None:
        """In a virtual machine, memory that was not touched lately is several times slower."""
        megabyte = bytes(1_000_000)
        with TemporaryFile(dir=self.directory, buffering=0) as file:
            for _ in range(megabytes):
                file.write(megabyte)


def ignore_signals() -> None:
    """While cleaning up. A second signal must not leave gigabytes behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


def settle(broker: Broker) -> None:
    """Waits until it has finished compiling, collecting, writing and deleting."""
    deadline = time.monotonic() + _SETTLE_LIMIT_S
    interval_s = 0.15
    while time.monotonic() < deadline:
        before = process.cpu_s(broker.pid)
        time.sleep(interval_s)
        busy = process.cpu_s(broker.pid) - before > 0.1 * interval_s
        if not busy and not process.waits_for_disk(broker.pid):
            return
    say(f"warning: the broker is still busy {_SETTLE_LIMIT_S} s after its load ended")


def wait_until_deleted(broker: Broker, topic: str) -> None:
    wait_until(f"the files of {topic} are gone", lambda: not any(broker.data.glob(f"{topic}-*")))
    settle(broker)


def delete_topic(broker: Broker, topic: str) -> None:
    with Connection(broker.port) as connection:
        connection.delete_topic(topic)
    wait_until_deleted(broker, topic)


def _on_separate_cores(cpus: list[int]) -> tuple[int, int]:
    """Two threads of one core would slow each other, so they are the last resort."""

    def core(cpu: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else str(cpu)

    return cpus[0], next((cpu for cpu in cpus if core(cpu) != core(cpus[0])), cpus[1])
