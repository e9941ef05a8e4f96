"""`run cost`: what Ringmill and Kafka spend to take and to serve a gigabyte, and at rest."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import tools
from harness.admin import create_topics, delete_topics
from harness.brokers import Broker, Kafka, Ringmill, Settings
from harness.processes import run

RECORDS = 1_000_000
RECORD_BYTES = 1024
PARTITIONS = 16
# Kafka's compiler needs them.
WARM_UP_ROUNDS = 4
ROUNDS = 5
IDLE_S = 20
STARTS = 9

_DEFAULTS: Settings = {"ringmill.cpus": None, "ringmill.shards": None}


class TunedKafka(Kafka):
    """With the JVM options of Kafka's own start script, and its full compiler."""

    def _prepare(self) -> list[str]:
        heap = ["-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
        program, *rest = (part for part in super()._prepare() if not part.startswith("-X"))
        return [program, *heap, "-XX:InitiatingHeapOccupancyPercent=35", *rest]


@dataclass
class Costs:
    """CPU-seconds for each gigabyte (10^9 bytes) of record values, a figure for each round."""

    produce: list[float] = field(default_factory=list)
    consume: list[float] = field(default_factory=list)


def _cpu_s(broker: Broker) -> float:
    # The clock that `clock_getcpuclockid` names: all threads, user and system.
    return time.clock_gettime(~broker.pid << 3 | 2)


def _cpu_s_per_gb(broker: Broker, load: Callable[[], None]) -> float:
    before = _cpu_s(broker)
    load()
    return (_cpu_s(broker) - before) / (RECORDS * RECORD_BYTES / 1e9)


def _round(broker: Broker, topic: str, costs: Costs) -> None:
    def produce() -> None:
        size = ["--num-records", str(RECORDS), "--record-size", str(RECORD_BYTES)]
        target = ["--bootstrap-server", broker.bootstrap, "--topic", topic]
        tools.run_tool("kafka-producer-perf-test", *target, *size, "--throughput", "-1")

    def consume() -> None:
        sizes = run(["kcat", "-C", "-b", broker.bootstrap, "-t", topic, "-eq", "-f", "%S\n"])
        assert sizes == b"%d\n" % RECORD_BYTES * RECORDS, "not every record came back"

    create_topics(broker.bootstrap, [topic], PARTITIONS)
    costs.produce.append(_cpu_s_per_gb(broker, produce))
    costs.consume.append(_cpu_s_per_gb(broker, consume))
    delete_topics(broker.bootstrap, [topic])


def _spread(figures: list[float]) -> str:
    return f"{median(figures):.2f} ({min(figures):.2f} to {max(figures):.2f})"


def _compare(directory: Path) -> None:
    broker_cpu, load_cpu = sorted(os.sched_getaffinity(0))[:2]
    brokers = {"Ringmill": Ringmill(directory / "r"), "Kafka": TunedKafka(directory / "k")}
    costs = {name: Costs() for name in brokers}
    try:
        os.sched_setaffinity(0, {broker_cpu})
        for broker in brokers.values():
            broker.start({**_DEFAULTS, "log.segment.delete.delay.ms": 0})
        os.sched_setaffinity(0, {load_cpu})
        for number in range(WARM_UP_ROUNDS + ROUNDS):
            for name, broker in brokers.items():
                _round(broker, f"t{number}", costs[name] if number >= WARM_UP_ROUNDS else Costs())
    finally:
        for broker in brokers.values():
            broker.kill()
    for name, cost in costs.items():
        print(f"{name}: CPU-s per GB in {_spread(cost.produce)}, out {_spread(cost.consume)}")


def _ready_ms(broker: Ringmill) -> float:
    started = time.monotonic()
    broker.launch(_DEFAULTS)
    broker.wait_until_ready(interval_s=0.001)
    return (time.monotonic() - started) * 1000


def _rest(directory: Path) -> None:
    first_ms = []
    for number in range(STARTS):
        broker = Ringmill(directory / str(number))
        first_ms.append(_ready_ms(broker))
        create_topics(broker.bootstrap, ["t"], PARTITIONS)
        broker.stop()
    again_ms = _ready_ms(broker)
    before = _cpu_s(broker)
    time.sleep(IDLE_S)
    percent = (_cpu_s(broker) - before) / IDLE_S * 100
    pages = int(Path(f"/proc/{broker.pid}/statm").read_text().split()[1])
    broker.stop()
    megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    print(f"Ringmill: ready in {_spread(first_ms)} ms; {again_ms:.0f} with {PARTITIONS} partitions")
    print(f"Ringmill: idle, {megabytes:.1f} MB resident and {percent:.3f}% of a core", flush=True)


def cost(arguments: list[str]) -> None:
    assert not arguments, "`run cost` takes no arguments"
    assert len(os.sched_getaffinity(0)) >= 2, "the broker and the load need a CPU each"
    with TemporaryDirectory(prefix="cost-") as directory:
        _rest(Path(directory))
        _compare(Path(directory))
