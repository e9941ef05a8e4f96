"""`compare`: the same workloads against Ringmill and Kafka, in turns."""

import time
import traceback
from argparse import ArgumentParser, Namespace
from pathlib import Path

from measuring import idle, many_partitions, options, perf, programs, setup, tables
from measuring.programs import TARGET, ScriptError, say
from measuring.rounds import Rounds
from measuring.rows import ROWS, Kind, Row
from measuring.series import Outcome
from measuring.testbed import KAFKA, RINGMILL, Testbed


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    if given.list:
        for row in ROWS.values():
            print(f"{row.name:<18} {row.about}")
        return
    rows = [ROWS[name] for name in dict.fromkeys(given.rows or ROWS)]
    rows = [row for row in rows if _brokers(row, given.only)]
    if not rows:
        raise ScriptError("none of these rows runs on Kafka")
    output: Path = given.output or TARGET / "compare" / time.strftime("%Y%m%d-%H%M%S")
    output.mkdir(parents=True, exist_ok=True)
    testbed = Testbed(given.dir, dict(given.set), given.warm_for)
    about = _prepare({name for row in rows for name in _brokers(row, given.only)}, given)

    outcomes: list[Outcome] = []
    failures = {}
    with testbed:
        cpus = f"the broker on {testbed.broker_cpu}, the load on {testbed.load_cpu}"
        about |= setup.machine(cpus, testbed.directory)
        for row in rows:
            started = time.monotonic()
            try:
                its_outcomes = _run(testbed, row, given, output / row.name)
                outcomes += its_outcomes
                _report(its_outcomes, output / row.name)
            # Whatever it was, the other rows are still worth their time.
            except Exception as failure:
                explained = isinstance(failure, ScriptError | AssertionError | OSError)
                failures[row.name] = str(failure) if explained else traceback.format_exc()
                say(f"{row.name}: failed: {failures[row.name]}")
                testbed.clear()
            say(f"{row.name}: took {time.monotonic() - started:.0f} s")
            # After each row, so that an interruption loses nothing.
            (output / "compare.md").write_text(tables.as_markdown(outcomes, failures, about))
            (output / "compare.json").write_text(tables.as_json(outcomes, failures, about, output))
    print(tables.as_markdown(outcomes, failures, about), end="", flush=True)
    say(f"\nThe tables, every run and each row's report.html are in {output}")
    if failures:
        raise ScriptError(f"these rows failed: {', '.join(failures)}")


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="compare",
        description="Runs workloads against Ringmill and a warmed Kafka in turns, with all nodes "
        "on one CPU and the load on another. A missed target is no failure.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built. "
        "JAVA_HOME names Kafka's JDK, which is otherwise the one on PATH.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="default: all of them")
    add("--list", action="store_true", help="describe the rows, and run none")
    add("--rounds", type=options.count, metavar="N", help="default: 3 for most rows")
    add(
        "--warm-for",
        type=options.seconds,
        metavar="SECONDS",
        help="the most time to warm Kafka on a load (default: 90, or 270 for three cold nodes)",
    )
    add("--only", choices=["ringmill", "kafka"], help="leave the other broker out")
    add("--output", type=Path, metavar="DIR", help="for results (default: target/compare/TIME)")
    options.add_testbed(parser)
    add("--profile", action="store_true", help="draw Ringmill's flamegraph, in an extra round")
    given = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in given.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; --list names them")
    if given.profile and given.only == "kafka":
        parser.error("--profile is of Ringmill, which --only kafka leaves out")
    return given


def _brokers(row: Row, only: str | None) -> list[str]:
    names = [RINGMILL, KAFKA] if row.with_kafka else [RINGMILL]
    return [name for name in names if only in (None, name.lower())]


def _prepare(brokers: set[str], given: Namespace) -> dict[str, str]:
    """Builds and installs all that is needed before anything is timed, and describes it."""
    programs.bench()
    if given.profile:
        perf.check()
        programs.inferno("flamegraph")
    return setup.brokers(brokers, given.set)


def _run(testbed: Testbed, row: Row, given: Namespace, output: Path) -> list[Outcome]:
    brokers, rounds = _brokers(row, given.only), given.rounds or row.rounds
    if row.kind is Kind.AT_REST:
        return [idle.measure(testbed, row, brokers, rounds)]
    if row.kind is Kind.LIFECYCLE:
        profiles = output if given.profile else None
        return [many_partitions.measure(testbed, row, brokers, given.rounds, profiles)]
    return Rounds(testbed, row, brokers, output).run(rounds, given.profile)


def _report(outcomes: list[Outcome], output: Path) -> None:
    every = (series for outcome in outcomes for series in outcome.series if series.runs)
    if runs := dict.fromkeys(series.median_run() for series in every):
        programs.run([programs.bench(), "report", *runs, "--output", output / "report.html"])
