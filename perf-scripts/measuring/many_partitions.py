"""The `many-partitions` row: how long thousands of partitions take to create, and to come back."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.brokers import Broker, Settings
from measuring import graphs, perf, process, stacks, warming
from measuring.deployment import Replicated, settle
from measuring.figures import CREATION, FAILOVER, RECOVERY, RESIDENT, RESTART, Quantity
from measuring.programs import LIMIT_S, ScriptError, say
from measuring.rows import MANY_PARTITIONS, Case, Row
from measuring.series import Outcome, Series
from measuring.tables import rounded
from measuring.testbed import KAFKA, RINGMILL, Testbed
from measuring.wide_topic import WideTopic

# Nothing is frozen here, so each broker notices a death and starts its chores by its defaults.
_DEFAULTS: Settings = {"broker.session.timeout.ms": None, "log.initial.task.delay.ms": None}
_REHEARSED_PARTITIONS = MANY_PARTITIONS // 20
_REHEARSING = warming.Patience(40, 2, 0.2)
_PROFILE_HERTZ = 1999


@dataclass
class _Round:
    title: str
    values: dict[Quantity, float] = field(default_factory=dict)
    windows: dict[Quantity, tuple[float, float]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def note(self, quantity: Quantity, value: float) -> None:
        self.values[quantity] = value
        say(f"{self.title}: {rounded(value)} {quantity.name}")


def measure(
    testbed: Testbed, row: Row, names: list[str], rounds: int | None, profiles: Path | None
) -> Outcome:
    """Unless `rounds` is given, Kafka has only one."""
    contenders = [Series(name, Case("", {}, (), nodes=3)) for name in names]
    for number in range(1, (rounds or row.rounds) + 1):
        for series in contenders if number % 2 else reversed(contenders):
            if series.broker == RINGMILL or rounds or number == 1:
                done = _round(testbed, series.broker, f"{row.name}: round {number}: {series.label}")
                series.warnings += [f"round {number}: {warning}" for warning in done.warnings]
                for quantity, value in done.values.items():
                    series.add(quantity.name, value)
    if profiles:
        _profile(testbed, row, profiles)
    return Outcome(row, contenders)


def _round(testbed: Testbed, name: str, title: str) -> _Round:
    done = _Round(title)
    deployment = testbed.start_cluster(name, _DEFAULTS)
    cluster, nodes = deployment.cluster, deployment.nodes
    topic = WideTopic(cluster, testbed.new_topic(), MANY_PARTITIONS)

    def time_until_writable(quantity: Quantity, event: Callable[[], None]) -> None:
        began = time.time()
        event()
        ended = topic.write_to_each()
        done.windows[quantity] = began, ended
        done.note(quantity, ended - began)

    def launch_all() -> None:
        with testbed.on_the_brokers_cpu():
            cluster.launch(*cluster.nodes)

    def come_to_rest() -> None:
        topic.wait_until_in_sync()
        settle(*nodes)

    if name == KAFKA:
        done.warnings += _rehearse(testbed, deployment, title)
    # What an earlier round left unwritten is not this one's to wait for.
    os.sync()
    settle(*nodes)
    time_until_writable(CREATION, topic.create)
    come_to_rest()
    done.note(RESIDENT, sum(map(process.resident_bytes, deployment.pids)) / 1e6)
    done.warnings += [f"while it created them, {upset}" for upset in deployment.upsets()]

    controller = cluster.quorum().leader
    victim = next(node for node in cluster.brokers if node != controller)
    time_until_writable(FAILOVER, lambda: cluster.kill(victim))
    with testbed.on_the_brokers_cpu():
        cluster.launch(victim)
    come_to_rest()

    _stop_together(list(nodes))
    time_until_writable(RESTART, launch_all)
    come_to_rest()
    cluster.kill(*cluster.nodes)
    time_until_writable(RECOVERY, launch_all)

    if any("OutOfMemoryError" in node.output.read_text(errors="replace") for node in nodes):
        raise ScriptError("Kafka's heap is too small for this row")
    # Its files stay for now. A file system is slow to make files just after deleting so many.
    deployment.retire()
    return done


def _rehearse(testbed: Testbed, deployment: Replicated, title: str) -> list[str]:
    def create_and_delete(_: int) -> float:
        topic = WideTopic(deployment.cluster, testbed.new_topic(), _REHEARSED_PARTITIONS)
        began = time.time()
        topic.create()
        seconds = topic.write_to_each() - began
        deployment.delete_topic(topic.name)
        return seconds

    unit = f"s to create {_REHEARSED_PARTITIONS} partitions"
    exercise = warming.Exercise(f"{title}: warming", deployment.pids, unit, create_and_delete)
    return warming.at_peak(testbed, exercise, _REHEARSING)


def _stop_together(nodes: list[Broker]) -> None:
    """In turn, the last would wait in vain for a quorum to take its partitions."""
    deadline = time.monotonic() + LIMIT_S
    for node in nodes:
        node.ask_to_stop()
    for node in nodes:
        while (status := node.exit_status()) is None:
            if time.monotonic() > deadline:
                raise ScriptError(f"a node did not stop in {LIMIT_S} s:\n{node.end_of_output()}")
            time.sleep(0.05)
        if status != node.CLEAN_EXIT:
            raise ScriptError(f"SIGTERM gave status {status}:\n{node.end_of_output()}")


def _profile(testbed: Testbed, row: Row, output: Path) -> None:
    """The nodes come and go, so this records the script and all that it starts."""
    output.mkdir(exist_ok=True)
    recording = testbed.directory / "perf.data"
    with perf.recording([os.getpid()], perf.cpu_samples(_PROFILE_HERTZ), recording):
        done = _round(testbed, RINGMILL, f"{row.name}: profile")
    script = process.thread_names(os.getpid())[os.getpid()]
    events = [event for event in perf.events(recording) if event.thread != script]
    recording.unlink()
    for quantity, window in done.windows.items():
        what = quantity.name.removeprefix("s to ")
        graph = output / f"ringmill-{what.replace(' ', '-')}-profile.svg"
        graphs.draw_profile(stacks.on_cpu(events, window), graph, f"{row.name}: {what}")
