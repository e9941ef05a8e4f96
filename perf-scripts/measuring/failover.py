"""`failover`: how long the loss of a leader interrupts Ringmill and Kafka, in turns."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import TypeAlias

from harness.installation import CACHE
from measuring import clusters, options, outages, programs, setup, tables
from measuring.outages import CASES, Case, Outage
from measuring.programs import TARGET, say
from measuring.testbed import KAFKA, RINGMILL

# Within a version, fields are only ever added.
_FORMAT_VERSION = 1

Results: TypeAlias = Mapping[Case, Mapping[str, list[Outage]]]
"""Each broker's rounds."""


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    names = [name for name in (RINGMILL, KAFKA) if given.only in (None, name.lower())]
    output: Path = given.output or TARGET / "failover" / time.strftime("%Y%m%d-%H%M%S")
    output.mkdir(parents=True, exist_ok=True)
    about = setup.brokers(names, given.set) | {"Producer": _producer()}
    results: Results = {CASES[case]: {name: [] for name in names} for case in given.cases or CASES}

    say(f"The results and what the nodes print go to {output}")
    with clusters.running(names, given.dir, dict(given.set), output) as running:
        about |= clusters.machine(given.dir)
        for number in range(1, given.rounds + 1):
            for case, rounds in results.items():
                for name in names if number % 2 else reversed(names):
                    outage = outages.measure(running[name], case, f"{case.name}-{number}")
                    say(f"{case.name}, round {number}, {name}: {outage.milliseconds:,.0f} ms")
                    rounds[name].append(outage)
                    # After each one, so that an interruption loses nothing.
                    (output / "failover.md").write_text(_as_markdown(results, about))
                    (output / "failover.json").write_text(_as_json(results, about))
    print(_as_markdown(results, about), end="")


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="failover",
        description="Kills or freezes a partition's leader under a default librdkafka producer, "
        "in three nodes of Ringmill and three of Kafka in turns. A lost record is a failure, and a "
        "missed target is not.",
        epilog="RINGMILL_BIN names the binary, which is otherwise built. JAVA_HOME names Kafka's "
        "JDK, which is otherwise the one on PATH.",
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (default: all)")
    add("--rounds", type=options.count, default=3, metavar="N", help="default: 3")
    add("--only", choices=["ringmill", "kafka"], help="leave the other broker out")
    add("--output", type=Path, metavar="DIR", help="for results (default: target/failover/TIME)")
    options.add_testbed(parser, proviso="")
    given = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in given.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    return given


def _producer() -> str:
    programs.install_python_clients()
    ask = "import confluent_kafka; print(confluent_kafka.libversion()[0])"
    version = programs.run([CACHE / "venv" / "bin" / "python", "-c", ask]).stdout.strip()
    return f"librdkafka {version} with its defaults, a record every 5 ms"


def _as_markdown(results: Results, about: Mapping[str, str]) -> str:
    header = ["Failure", "Figure, ms", RINGMILL, KAFKA, "Better by", "At least", "Target"]
    lines = [[case.about, case.figure, *_cells(case, rounds)] for case, rounds in results.items()]
    every = [one for rounds in results.values() for series in rounds.values() for one in series]
    parts = [
        tables.bullets(about),
        "Each figure is the median of its rounds, with the lowest and the highest.",
        tables.table(header, lines),
        f"All {sum(one.acknowledged for one in every):,} acknowledged records were read back.",
    ]
    return "\n\n".join(parts) + "\n"


def _cells(case: Case, rounds: Mapping[str, list[Outage]]) -> list[str]:
    ours, theirs = ([one.milliseconds for one in rounds.get(n, [])] for n in (RINGMILL, KAFKA))
    figures = [tables.spread(values) if values else "" for values in (ours, theirs)]
    if not (ours and theirs):
        return [*figures, "", f"{case.target:g}x", ""]
    ratio = median(theirs) / median(ours)
    verdict = "met" if ratio >= case.target else "**missed**"
    return [*figures, f"{tables.rounded(ratio)}x", f"{case.target:g}x", verdict]


def _as_json(results: Results, about: Mapping[str, str]) -> str:
    cases = {
        case.name: {name: [asdict(one) for one in series] for name, series in rounds.items()}
        for case, rounds in results.items()
    }
    return json.dumps({"format_version": _FORMAT_VERSION, "setup": about, "cases": cases}, indent=2)
