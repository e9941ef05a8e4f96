"""`indexer`: one task of `ringmill-indexer` beside a plain Python program, on the same topic."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from measuring import options, programs, setup, tables
from measuring.edits import SHAPES
from measuring.indexing import Cost, Indexing, Input
from measuring.programs import say
from measuring.testbed import RINGMILL, Testbed

_TARGET_RATIO = 3
_LIMIT_MB = 512
_LARGER_BY = 10
_GROWTH_TOLERANCE = 0.10
_INDEXER, _BASELINE = "Indexer", "Python"
_HEADER = ["Row", "Figure", _INDEXER, _BASELINE, "Result", "Target", ""]


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    testbed = Testbed(given.dir, dict(given.set))
    about = setup.brokers([RINGMILL], given.set)
    about[_INDEXER] = programs.run([programs.indexer(), "--version"]).stdout.strip()
    programs.install_delta()

    lines: list[list[str]] = []
    with testbed, testbed.turn(RINGMILL, {}) as deployment:
        cpus = f"the broker on {testbed.broker_cpu}, each reader on {testbed.load_cpu}"
        about |= setup.machine(cpus, testbed.directory)
        # This process asks for the status, and must not take the reader's CPU for that.
        os.sched_setaffinity(0, {testbed.broker_cpu})
        indexing = Indexing(testbed, deployment.nodes[0])
        say(f"writing {given.events:,} and {given.events * _LARGER_BY:,} events")
        small, large = indexing.fill(given.events), indexing.fill(given.events * _LARGER_BY)
        about["Input"] = f"{small.rows:,} JSON events of {small.json_bytes // small.rows} bytes"
        for shape in dict.fromkeys(given.rows or SHAPES):
            costs = _rounds(indexing, small, shape, given.rounds)
            say(f"{shape}: {_LARGER_BY} times the input")
            larger = indexing.by_indexer(large, shape)
            lines += ([shape, *cells] for cells in _figures(small.rows, costs, larger))
    note = "Each figure is the median of its rounds, with the lowest and the highest."
    print(tables.bullets(about), note, tables.table(_HEADER, lines), sep="\n\n", flush=True)


def _rounds(indexing: Indexing, given: Input, shape: str, rounds: int) -> dict[str, list[Cost]]:
    readers = [(_INDEXER, indexing.by_indexer), (_BASELINE, indexing.by_baseline)]
    costs: dict[str, list[Cost]] = {name: [] for name, _ in readers}
    for number in range(1, rounds + 1):
        for name, read in readers:
            costs[name].append(cost := read(given, shape))
            say(f"{shape}: round {number}: {name} took {cost.seconds:.2f} s")
        readers.reverse()
    return costs


def _figures(events: int, costs: Mapping[str, Sequence[Cost]], larger: Cost) -> Iterator[list[str]]:
    both = costs[_INDEXER], costs[_BASELINE]
    rates = [[events / cost.seconds for cost in side] for side in both]
    ratio = median(rates[0]) / median(rates[1])
    verdict = f"{ratio:.2f}x", f"{_TARGET_RATIO}x", _word(ratio >= _TARGET_RATIO)
    yield ["Events a second", *map(tables.spread, rates), *verdict]

    cpus = [[cost.cpu_s / events * 1e6 for cost in side] for side in both]
    ratio = median(cpus[1]) / median(cpus[0])
    yield ["CPU-µs per event", *map(tables.spread, cpus), f"{ratio:.2f}x", "", ""]

    stored = (f"{median(cost.stored_rows for cost in side):,.0f}" for side in both)
    yield ["Rows stored", *stored, "", "", ""]

    peaks = [[cost.peak_bytes / 1e6 for cost in side] for side in both]
    larger_peak = larger.peak_bytes / 1e6
    highest = max(*peaks[0], larger_peak)
    verdict = f"{highest:.0f} at most", str(_LIMIT_MB), _word(highest <= _LIMIT_MB)
    yield ["Peak memory, MB", *map(tables.spread, peaks), *verdict]

    growth = larger_peak / median(peaks[0]) - 1
    verdict = f"{growth:+.0%}", f"{_GROWTH_TOLERANCE:+.0%}", _word(growth <= _GROWTH_TOLERANCE)
    yield [f"Peak memory at {_LARGER_BY}x the input, MB", tables.rounded(larger_peak), "", *verdict]

    rate = tables.rounded(events * _LARGER_BY / larger.seconds)
    yield [f"Events a second at {_LARGER_BY}x the input", rate, "", "", "", ""]


def _word(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="indexer",
        description="Measures one task of ringmill-indexer beside a plain Python program, which "
        "takes under 3 minutes. A wrong count or sum is a failure, and a missed target is not.",
        epilog="RINGMILL_BIN and RINGMILL_INDEXER_BIN name the binaries, or they are built.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"of {', '.join(SHAPES)} (default: all)")
    add("--rounds", type=options.count, default=3, metavar="N", help="default: 3")
    add(
        "--events",
        type=options.count,
        default=600_000,
        metavar="N",
        help="in the smaller topic (default: 600000). With fewer than fill a task's memory "
        "several times, the larger topic needs more memory",
    )
    options.add_testbed(parser, proviso="")
    given = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in given.rows if name not in SHAPES]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(SHAPES)}")
    return given
