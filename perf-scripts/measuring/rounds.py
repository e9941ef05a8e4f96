"""Runs a row: warms Kafka, then has every case and broker take turns."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from measuring import graphs, load, pauses, perf, replay, stacks, warming
from measuring.deployment import Deployment, settle
from measuring.figures import CPU_PER_GB
from measuring.load import Load, Run
from measuring.programs import say
from measuring.rows import BREAKING_IN, Row
from measuring.series import Outcome, Series
from measuring.tables import rounded
from measuring.testbed import KAFKA, RINGMILL, Testbed

# A window may last well under a second.
_PROFILE_HERTZ = 4999
# Of a round in which the machine stood still, and of all the rounds of a case on one broker.
_MOST_REPEATS = 2
_MOST_REPEATS_IN_ALL = 3
# A cluster takes longer over a run's topic than over a window of the usual length.
_LONG_WARMING: Load = {"duration": "15s", "bytes": "800MB"}


class Rounds:
    def __init__(self, testbed: Testbed, row: Row, brokers: list[str], output: Path) -> None:
        self._testbed = testbed
        self._row = row
        self._output = output
        self._series = [Series(broker, case) for case in row.cases for broker in brokers]
        for case in row.companion.cases if row.companion and RINGMILL in brokers else ():
            if case not in row.cases:
                self._series.append(Series(RINGMILL, case))
        self._backlogs: dict[str, str] = {}

    def run(self, rounds: int, profile: bool) -> list[Outcome]:
        """The row's outcome, and its companion's."""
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
        outcomes = [self._outcome(row) for row in (self._row, self._row.companion) if row]
        return [outcome for outcome in outcomes if outcome.series]

    def _outcome(self, row: Row) -> Outcome:
        judged = [one for one in self._series if row.with_kafka or one.broker == RINGMILL]
        return Outcome(row, [one for case in row.cases for one in judged if one.case == case])

    def _turn(self, series: Series) -> AbstractContextManager[Deployment]:
        case = series.case
        return self._testbed.turn(series.broker, case.settings, case.security, case.nodes)

    def _write_backlogs(self) -> None:
        for series in self._series:
            if series.case.replayed is not None:
                topic = self._backlogs[series.label] = self._testbed.new_topic()
                with self._turn(series) as deployment:
                    (broker,) = deployment.nodes
                    replay.write_backlog(broker, topic, series.case.replayed, self._scratch())
                    settle(broker)

    def _delete_backlogs(self) -> None:
        for series in self._series:
            if topic := self._backlogs.get(series.label):
                with self._turn(series) as deployment:
                    deployment.delete_topic(topic)

    def _warm(self, series: Series) -> None:
        case = series.case
        with self._turn(series) as deployment:
            pids, warmed_on = deployment.pids, deployment.warmed_on

        def exercise(one: Series, name: str) -> warming.Exercise:
            def cost(number: int) -> float:
                return CPU_PER_GB.read(self._measure(one, f"{name} {number}")[0])

            title = f"{self._row.name}: {series.label}: {name}"
            return warming.Exercise(title, pids, CPU_PER_GB.name, cost)

        # The compiler goes by counts of calls, which a low rate takes minutes to reach.
        hurry: Load = {"rate": False, "duration": "1500ms"} if "rate" in case.load else {}
        lengthened = _LONG_WARMING if case.nodes > 1 else {}
        peak = Series(KAFKA, replace(case, name="", load={**case.load, **hurry, **lengthened}))
        if case.nodes > 1 and not warmed_on:
            small = Series(KAFKA, replace(case, name="", load=BREAKING_IN))
            warming.break_in(self._testbed, exercise(small, "breaking in"))
        if repr(peak.case.load) not in warmed_on:
            of_cluster = warming.WARM_CLUSTER if warmed_on else warming.COLD_CLUSTER
            patience = warming.ONE_NODE if case.nodes == 1 else of_cluster
            series.warnings += warming.at_peak(self._testbed, exercise(peak, "warming"), patience)
            warmed_on.add(repr(peak.case.load))
        if hurry:
            series.warnings += warming.at_rate(self._testbed, exercise(series, "warming at rate"))

    def _measure_unpaused(self, series: Series, number: int) -> tuple[Run, list[str]]:
        tails = [figure for figure in series.case.figures if figure.is_tail]
        if not tails:
            return self._measure(series, f"round-{number}")
        repeats = 0
        while True:
            name = f"round-{number}-repeat-{repeats}" if repeats else f"round-{number}"
            with pauses.watching() as seen:
                run, warnings = self._measure(series, name)
            lengths = pauses.within(seen, run.window)
            if lengths:
                warnings.append(pauses.described(lengths))
            tail_s = max(figure.read(run) for figure in tails) / 1e6
            if not pauses.explain(lengths, run.number("seconds"), tail_s):
                return run, warnings
            if repeats == _MOST_REPEATS or series.repeats == _MOST_REPEATS_IN_ALL:
                series.paused += 1
                return run, warnings
            repeats += 1
            series.repeats += 1
            discarded = f"round {number} was repeated, since {pauses.described(lengths)}"
            series.warnings.append(discarded)
            say(f"{self._row.name}: {series.label}: {discarded}")

    def _count(self, series: Series, number: int) -> None:
        run, warnings = self._measure_unpaused(series, number)
        series.runs.append(run.path)
        series.behind += run.fell_behind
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
        graphs.draw_profile(folded, run.path.with_suffix(".svg"), title)

    def _measure(
        self, series: Series, name: str, recording: Path | None = None
    ) -> tuple[Run, list[str]]:
        result = self._output / (re.sub(r"\W+", "-", f"{series.label} {name}".lower()) + ".json")
        topic = self._testbed.new_topic()
        with self._turn(series) as deployment:
            broker, pids = deployment.nodes[0], deployment.pids
            names: Load = {"topic": topic, "label": series.label}
            words = load.arguments({**series.case.load, **deployment.options, **names})
            if backlog := self._backlogs.get(series.label):
                replay.evict(broker, backlog)
            settle(*deployment.nodes)
            # Those runs write little, and a host may pause its guest to take freed memory back.
            megabytes = 30 if series.case.is_about_latency else 1000 * series.case.nodes
            self._testbed.warm_memory(megabytes)
            sampled = perf.cpu_samples(_PROFILE_HERTZ)
            with perf.recording(pids, sampled, recording) if recording else nullcontext():
                if backlog:
                    run, warnings = replay.beside_replay(
                        broker, backlog, lambda: load.run(words, result)
                    )
                else:
                    run, warnings = load.run(words, result), []
            deployment.wait_until_deleted(topic)
            warnings += deployment.upsets()
        # That is what such a row is for.
        expected = "a quota held" if series.case.security.quota else None
        own = [one for one in run.warnings if not (expected and one.startswith(expected))]
        return run, own + warnings

    def _scratch(self) -> Path:
        return self._testbed.directory / "scratch.json"
