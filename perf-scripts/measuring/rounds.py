"""Runs a row: warms Kafka, then has every case and broker take turns."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from measuring import graphs, load, pauses, perf, replay, stacks, warming
from measuring.load import Load, Run
from measuring.programs import say
from measuring.rows import Row
from measuring.series import Outcome, Series
from measuring.tables import rounded
from measuring.testbed import KAFKA, RINGMILL, Testbed, delete_topic, settle, wait_until_deleted

# A window may last well under a second.
_PROFILE_HERTZ = 4999


class Rounds:
    def __init__(self, testbed: Testbed, row: Row, brokers: list[str], output: Path) -> None:
        self._testbed = testbed
        self._row = row
        self._output = output
        self._series = [Series(broker, case) for case in row.cases for broker in brokers]
        self._backlogs: dict[str, str] = {}

    def run(self, rounds: int, profile: bool) -> Outcome:
        self._output.mkdir(exist_ok=True)
        self._write_backlogs()
        # The last case takes every path that those before it do.
        for series in [series for series in self._series if series.broker == KAFKA][-1:]:
            self._warm(series)
        for number in range(1, rounds + 1):
            for series in self._series if number % 2 else reversed(self._series):
                self._count(series, number)
        for series in self._series:
            if profile and series.broker == RINGMILL:
                self._profile(series)
        self._delete_backlogs()
        self._testbed.retire_ringmills()
        return Outcome(self._row, self._series)

    def _write_backlogs(self) -> None:
        for series in self._series:
            if series.case.replayed is not None:
                topic = self._backlogs[series.label] = self._testbed.new_topic()
                with self._testbed.turn(series.broker, series.case.settings) as broker:
                    replay.write_backlog(broker, topic, series.case.replayed, self._scratch())
                    settle(broker)

    def _delete_backlogs(self) -> None:
        for series in self._series:
            if topic := self._backlogs.get(series.label):
                with self._testbed.turn(series.broker, series.case.settings) as broker:
                    delete_topic(broker, topic)

    def _warm(self, series: Series) -> None:
        # The compiler goes by counts of calls, which a low rate takes minutes to reach.
        hurried = Series(KAFKA, replace(series.case, load={**series.case.load, "rate": False}))

        def measure(number: int) -> Run:
            return self._measure(hurried, f"warming-{number}")[0]

        with self._testbed.turn(KAFKA, series.case.settings) as broker:
            pid = broker.pid
        title = f"{self._row.name}: warming {series.label}"
        series.warnings += warming.warm(self._testbed, pid, title, measure)
        if "rate" in series.case.load:
            # A waiting broker takes paths that a busy one does not.
            self._measure(series, "warming-at-rate")

    def _count(self, series: Series, number: int) -> None:
        unwatched: pauses.Pauses = []
        with pauses.watching() if series.case.is_about_latency else nullcontext(unwatched) as seen:
            run, warnings = self._measure(series, f"round-{number}")
        warnings += pauses.warnings(seen, run.window)
        series.runs.append(run.path)
        series.warnings += [f"round {number}: {warning}" for warning in warnings]
        for figure in series.case.figures:
            series.add(figure.name, figure.read(run))
        figures = "; ".join(f"{rounded(each[-1])} {name}" for name, each in series.values.items())
        say(f"{self._row.name}: round {number}: {series.label}: {figures}")

    def _profile(self, series: Series) -> None:
        recording = self._testbed.directory / "perf.data"
        run, _ = self._measure(series, "profile", recording)
        folded = stacks.on_cpu(perf.events(recording), run.window)
        recording.unlink()
        title = f"{self._row.name}: {series.label}"
        graph = run.path.with_suffix(".svg")
        graphs.draw(folded, graph, title, graphs.ON_CPU)
        costs = stacks.top_costs(folded)
        graph.with_suffix(".txt").write_text(f"{costs}\n")
        say(f"{title}: {graph}\n{costs}")

    def _measure(
        self, series: Series, name: str, recording: Path | None = None
    ) -> tuple[Run, list[str]]:
        result = self._output / (re.sub(r"\W+", "-", f"{series.label} {name}".lower()) + ".json")
        topic = self._testbed.new_topic()
        with self._testbed.turn(series.broker, series.case.settings) as broker:
            target: Load = {"bootstrap-server": broker.bootstrap, "broker-pid": broker.pid}
            names: Load = {"topic": topic, "label": series.label}
            words = load.arguments({**series.case.load, **target, **names})
            settle(broker)
            # Those runs write little, and a host may pause its guest to take freed memory back.
            self._testbed.warm_memory(megabytes=30 if series.case.is_about_latency else 1000)
            sampled = perf.cpu_samples(_PROFILE_HERTZ)
            with perf.recording(broker.pid, sampled, recording) if recording else nullcontext():
                if backlog := self._backlogs.get(series.label):
                    run, warnings = replay.beside_replay(
                        broker, backlog, self._scratch(), lambda: load.run(words, result)
                    )
                else:
                    run, warnings = load.run(words, result), []
            wait_until_deleted(broker, topic)
        return run, run.warnings + warnings

    def _scratch(self) -> Path:
        return self._testbed.directory / "scratch.json"
