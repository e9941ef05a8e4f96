"""The `idle` row: how soon a broker is ready, and what it uses at rest."""

import time

from harness.brokers import Broker
from measuring import load, process
from measuring.deployment import settle
from measuring.programs import say
from measuring.rows import BULK, Case, Row
from measuring.series import Outcome, Series
from measuring.testbed import Testbed

_IDLE_S = 3


def measure(testbed: Testbed, row: Row, names: list[str], rounds: int) -> Outcome:
    contenders = [(Series(name, Case("", {}, ())), _with_a_topic(testbed, name)) for name in names]
    for number in range(1, rounds + 1):
        for series, broker in contenders:
            say(f"{row.name}: round {number}: {series.label}")
            started = time.monotonic()
            testbed.start(broker, {})
            series.add("ready after a restart, ms", (time.monotonic() - started) * 1000)
            settle(broker)
            before = process.cpu_s(broker.pid)
            time.sleep(_IDLE_S)
            series.add("CPU, % of a core", (process.cpu_s(broker.pid) - before) / _IDLE_S * 100)
            series.add("resident MB", process.resident_bytes(broker.pid) / 1e6)
            broker.stop()
    return Outcome(row, [series for series, _ in contenders])


def _with_a_topic(testbed: Testbed, name: str) -> Broker:
    broker = testbed.new_broker(name)
    testbed.start(broker, {})
    kept: load.Load = {"bootstrap-server": broker.bootstrap, "keep-topic": True}
    words = load.arguments({**BULK, **kept, "warm-up": "0s", "bytes": "1MB"})
    load.run(words, testbed.directory / "scratch.json")
    broker.stop()
    return broker
