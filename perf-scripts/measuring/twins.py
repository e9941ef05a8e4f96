"""Two brokers loaded at once on one CPU, so that whatever slows the machine slows both."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import mean

from harness.brokers import Broker, Settings
from measuring import load, perf, programs, scraper, sources
from measuring.differences import Difference, Findings
from measuring.figures import CPU_PER_REQUEST
from measuring.load import Load, Run
from measuring.programs import ScriptError, say
from measuring.rows import SMALL_REQUESTS
from measuring.scraper import Scrape
from measuring.security import OPEN, Entrance, Security
from measuring.tables import rounded
from measuring.testbed import RINGMILL, Testbed

_ROUNDS = 10
# Of a window. Alone on the CPU, a broker has another cost.
_LEAST_OVERLAP = 0.9
_SAMPLES_HERTZ = 4999


@dataclass(frozen=True)
class Side:
    settings: Settings = field(default_factory=dict)
    security: Security = OPEN
    is_scraped: bool = False
    binary: str | None = None
    """Another build than the one under test."""


@dataclass(frozen=True)
class Twins:
    base: Side
    varied: Side
    limit: float | None
    sources: tuple[str, ...] = ()
    """Directories whose share of the varied side's samples is told, from one more round."""

    def measure(self, testbed: Testbed, name: str, rounds: int | None) -> Findings:
        difference = Difference(CPU_PER_REQUEST.name, self.limit)
        every_scrape, notes = [], []
        for number in range(1, (rounds or _ROUNDS) + 1):
            # The order of starting can be worth as much as the limit, so a pair has both.
            forth, scrapes = _together(testbed, [self.base, self.varied])
            back, more_scrapes = _together(testbed, [self.varied, self.base])
            if (overlap := min(_overlap(forth), _overlap(back))) < _LEAST_OVERLAP:
                notes.append(f"round {number} is left out: its loads overlapped by {overlap:.0%}")
                say(f"{name}: {notes[-1]}")
                continue
            by_side = zip(forth, reversed(back), strict=True)
            base, varied = (mean(map(CPU_PER_REQUEST.read, runs)) for runs in by_side)
            difference.pairs.append((base, varied))
            every_scrape += scrapes + more_scrapes
            figures = f"{rounded(base)} and {rounded(varied)} {difference.figure}"
            say(f"{name}: round {number}: {figures}, {varied / base - 1:+.1%}")
        if not difference.pairs:
            raise ScriptError("the two loads never ran together; is the machine busy?")
        if every_scrape:
            notes.append(scraper.described(every_scrape))
        if self.sources:
            notes.append(self._share_of_samples(testbed))
        return Findings([difference], notes)

    def _share_of_samples(self, testbed: Testbed) -> str:
        try:
            perf.check()
        except ScriptError as refusal:
            return f"no samples were taken: {refusal}".partition("\n")[0]
        recording = testbed.directory / "perf.data"
        broker, words = _start(testbed, self.varied)
        with perf.recording([broker.pid], perf.cpu_samples(_SAMPLES_HERTZ), recording):
            run = load.run(words, broker.directory / "run.json")
        testbed.clear()
        boot_unix_s = time.time() - time.monotonic()
        window = run.window[0] - boot_unix_s, run.window[1] - boot_unix_s
        inside, total = sources.count_inside(recording, window, programs.ringmill(), self.sources)
        share = f"{inside / total:.2%} of the CPU samples ({inside:,} of {total:,})"
        return f"{share} are in or below {' and '.join(self.sources)}"


def _together(testbed: Testbed, sides: list[Side]) -> tuple[list[Run], list[Scrape]]:
    # New processes each time, or the luck of one's memory layout would be in every pair.
    started = [_start(testbed, side) for side in sides]
    testbed.warm_memory(megabytes=100)
    with ExitStack() as stack:
        scrapes = [
            stack.enter_context(scraper.scraping(broker, first_in_s=0, gaps_s=(1,)))
            for side, (broker, _) in zip(sides, started, strict=True)
            if side.is_scraped
        ]
        pool = stack.enter_context(ThreadPoolExecutor(len(sides)))
        loads = [pool.submit(load.run, words, one.directory / "run.json") for one, words in started]
        runs = [one.result() for one in loads]
    testbed.clear()
    return runs, [one for of_broker in scrapes for one in of_broker]


def _start(testbed: Testbed, side: Side) -> tuple[Broker, list[str]]:
    """A ready broker, and the arguments of its load."""
    broker = testbed.new_broker(RINGMILL, side.binary)
    entrance = Entrance(broker, side.security)
    testbed.start(broker, {**entrance.settings(), **side.settings})
    entrance.furnish()
    target: Load = {**entrance.options, "broker-pid": broker.pid, "topic": testbed.new_topic()}
    return broker, load.arguments({**SMALL_REQUESTS, **target})


def _overlap(runs: list[Run]) -> float:
    shared_s = min(run.window[1] for run in runs) - max(run.window[0] for run in runs)
    return max(0, shared_s) / max(run.number("seconds") for run in runs)
