"""What a scrape does to latency: each second that has one, against its neighbour that has none.

Two brokers at once would hide it, since a scrape of one takes the shared CPU from both.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from measuring import load, scraper
from measuring.differences import Difference, Findings
from measuring.load import Load, Run
from measuring.programs import ScriptError, say
from measuring.rows import SMALL_REQUESTS
from measuring.scraper import Scrape
from measuring.testbed import RINGMILL, Testbed

_ROUNDS = 4
_LIMIT = 0.1
_RATE = 10_000
_WARM_UP_S = 0.3
_AT_PEAK: Load = {
    **SMALL_REQUESTS,
    "warm-up": f"{_WARM_UP_S * 1000:.0f}ms",
    "duration": "16s",
    "interval": "1s",
}
_LOADS: Mapping[str, Load] = {
    f"at {_RATE:,} a second": {**_AT_PEAK, "rate": _RATE},
    "at peak": _AT_PEAK,
}


def measure(testbed: Testbed, name: str, rounds: int | None) -> Findings:
    tails = {
        pace: {
            "p99_us": Difference(f"p99 {pace}, µs", _LIMIT),
            "p99_9_us": Difference(f"p99.9 {pace}, µs", None),
        }
        for pace in _LOADS
    }
    every_scrape, notes = [], []
    for pace, workload in _LOADS.items():
        for number in range(1, (rounds or _ROUNDS) + 1):
            run, scrapes = _round(testbed, workload)
            pairs = list(_pairs(run, scrapes))
            for key, difference in tails[pace].items():
                difference.pairs += [(quiet[key], scraped[key]) for quiet, scraped in pairs]
            every_scrape += scrapes
            if run.fell_behind:
                notes.append(f"round {number} fell behind its rate")
            seen = (f"{quiet['p99_us']:,.0f} and {other['p99_us']:,.0f}" for quiet, other in pairs)
            say(f"{name}: round {number}, {pace}: p99 without and with, µs: {'; '.join(seen)}")
    differences = [one for by_key in tails.values() for one in by_key.values()]
    if not all(one.pairs for one in differences):
        raise ScriptError("no scrape began and ended within one second of the load")
    return Findings(differences, [scraper.described(every_scrape), *notes])


def _round(testbed: Testbed, workload: Load) -> tuple[Run, list[Scrape]]:
    with testbed.turn(RINGMILL, {}) as deployment:
        (broker,) = deployment.nodes
        words = load.arguments({**workload, "bootstrap-server": broker.bootstrap})
        # Aims at the middle of a second. The run tells afterwards where each one fell.
        # Pairs take turns in which second comes first, as a virtual machine's host may take freed
        # memory back every 2 s.
        with scraper.scraping(broker, _WARM_UP_S + 1.6, gaps_s=(1, 3)) as scrapes:
            run = load.run(words, testbed.directory / "run.json")
    testbed.clear()
    return run, scrapes


def _pairs(run: Run, scrapes: list[Scrape]) -> Iterator[tuple[Any, Any]]:
    """The percentiles of a second that no scrape touched, and of the next or last that held one."""
    seconds = [one for one in run.fields["intervals"] if one["seconds"] > 0.9]
    for neighbours in zip(seconds[::2], seconds[1::2], strict=False):
        quiet = scraped = None
        for second in neighbours:
            start = run.window[0] + second["start_seconds"]
            end = start + second["seconds"]
            touching = [one for one in scrapes if start < one.end_unix_s and one.start_unix_s < end]
            if not touching:
                quiet = second["acknowledgement"]
            elif all(start <= one.start_unix_s and one.end_unix_s <= end for one in touching):
                scraped = second["acknowledgement"]
        if quiet and scraped:
            yield quiet, scraped
