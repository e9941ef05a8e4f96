"""`overhead`: costs of a few percent, which drown in the drift between the turns of `compare`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from measuring import differences, options, programs, scraped_seconds, setup, tables
from measuring.differences import Findings
from measuring.programs import ScriptError, say
from measuring.security import Security
from measuring.testbed import RINGMILL, Testbed
from measuring.twins import Side, Twins

Measure: TypeAlias = Callable[[Testbed, str, int | None], Findings]
"""Takes the row's name, and a number of rounds other than its own."""

_ROWS = {
    "control": "CPU per request of two equal brokers, which shows the method's own error",
    "recorder": "CPU per request with the recorder and a scrape each second, and with neither",
    "scrape": "p99 of the seconds with a scrape and of those without, at a fixed rate and at peak",
    "acls": "CPU per request of a user who has logged in, with 1,000 ACLs and with no authorizer",
}
_CPU_LIMIT = 0.03


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    if given.list:
        for name, description in _ROWS.items():
            print(f"{name:<9} {description}")
        return
    baseline = given.baseline and programs.executable(given.baseline, "--baseline")
    testbed = Testbed(given.dir, dict(given.set))
    programs.bench()
    about = setup.brokers([RINGMILL], given.set)
    if baseline:
        version = programs.run([baseline, "--version"]).stdout.strip()
        about["Baseline of `recorder`"] = f"{version}, {baseline}"

    found, failed = {}, []
    with testbed:
        cpus = f"the brokers on {testbed.broker_cpu}, the loads on {testbed.load_cpu}"
        about |= setup.machine(cpus, testbed.directory)
        for name in dict.fromkeys(given.rows or _ROWS):
            try:
                found[name] = _measures(baseline)[name](testbed, name, given.rounds)
            # The other rows are still worth their time.
            except (ScriptError, AssertionError, OSError) as failure:
                failed.append(name)
                say(f"{name}: failed: {failure}")
                testbed.clear()
    if found:
        print(_as_markdown(found, about), end="", flush=True)
    if failed:
        raise ScriptError(f"these rows failed: {', '.join(failed)}")


def _measures(baseline: str | None) -> Mapping[str, Measure]:
    # Another build may not know the key.
    unobserved = Side(binary=baseline) if baseline else Side({"ringmill.recorder.enable": "false"})
    return {
        "control": Twins(Side(), Side(), limit=None).measure,
        "recorder": Twins(unobserved, Side(is_scraped=True), _CPU_LIMIT).measure,
        "scrape": scraped_seconds.measure,
        "acls": Twins(
            Side(security=Security(login=True)),
            Side(security=Security(login=True, acls=True)),
            _CPU_LIMIT,
            sources=("netserver/src/access/", "engine/cluster/src/acl/"),
        ).measure,
    }


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="overhead",
        description="Measures what a feature costs Ringmill under small requests, in pairs that "
        "share the machine's noise. A row takes about a minute. A missed target is no failure.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"of {', '.join(_ROWS)} (default: all)")
    add("--list", action="store_true", help="describe the rows, and run none")
    add("--rounds", type=options.count, metavar="N", help="default: 10, and 6 for scrape")
    add(
        "--baseline",
        type=Path,
        metavar="BINARY",
        help="another build, for recorder to compare with in place of a recorder that is off",
    )
    options.add_testbed(parser, proviso=", for both sides, unless the row itself varies it")
    given = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in given.rows if name not in _ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(_ROWS)}")
    if given.baseline and "recorder" not in (given.rows or _ROWS):
        parser.error("--baseline is for the row recorder, which is not among these")
    return given


def _as_markdown(found: Mapping[str, Findings], about: Mapping[str, str]) -> str:
    lines = [[name, *one.cells()] for name, row in found.items() for one in row.differences]
    parts = [
        tables.bullets(about),
        "Each figure is the median of its pairs, with the lowest and the highest.",
        tables.table(["Row", *differences.HEADER], lines),
    ]
    if notes := [f"- {name}: {note}" for name, row in found.items() for note in row.notes]:
        parts.append("\n".join(notes))
    return "\n\n".join(parts) + "\n"
