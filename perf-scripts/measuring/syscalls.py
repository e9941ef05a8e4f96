"""`syscalls`: the system calls that Ringmill makes for each request."""

import re
import signal
import subprocess
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.processes import tied_to_us
from measuring import load, options, programs
from measuring.load import Load, Run
from measuring.programs import ScriptError
from measuring.rows import ROWS, Kind
from measuring.security import OPEN
from measuring.testbed import RINGMILL, Testbed

_CALL = re.compile(r"\d+\s+(?P<time>\d+\.\d+) (?P<name>\w+)\(")


def main(arguments: list[str]) -> None:
    workloads = {
        name: row.cases[0]
        for name, row in ROWS.items()
        if row.kind is Kind.VERSUS and (row.cases[0].security, row.cases[0].nodes) == (OPEN, 1)
    }
    parser = ArgumentParser(
        prog="syscalls",
        description="Starts Ringmill as `compare` does, runs a workload, and counts the broker's "
        "system calls in the timed window. Tracing slows the broker, so that more requests may "
        "arrive together than otherwise.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built.",
    )
    add = parser.add_argument
    add("workloads", nargs="+", choices=workloads, metavar="WORKLOAD", help=", ".join(workloads))
    options.add_testbed(parser)
    given = parser.parse_intermixed_args(arguments)

    programs.require("strace", "it with your package manager")
    programs.ringmill()
    programs.bench()
    with Testbed(given.dir, dict(given.set)) as testbed:
        trace = testbed.directory / "trace.txt"
        for name in given.workloads:
            with testbed.turn(RINGMILL, {}) as one, _tracing(one.pids[0], trace, testbed):
                target: Load = {**one.options, "no-verify": True}
                words = load.arguments({**workloads[name].load, **target})
                run = load.run(words, testbed.directory / "run.json")
            _report(name, run, _calls(trace, run.window))


@contextmanager
def _tracing(pid: int, trace: Path, testbed: Testbed) -> Iterator[None]:
    # On the broker's CPU, a stop wakes no other CPU and the load is left alone.
    pinned = ["taskset", "--cpu-list", str(testbed.broker_cpu)]
    command = [*pinned, "strace", "-f", "-ttt", "-e", "raw=all", "-o", str(trace), "-p", str(pid)]
    with subprocess.Popen(tied_to_us(command), stderr=subprocess.PIPE, text=True) as strace:
        try:
            assert strace.stderr is not None
            if "attached" not in (greeting := strace.stderr.readline().strip()):
                help_ = "run as root, or after `sysctl kernel.yama.ptrace_scope=0`"
                raise ScriptError(f"strace may not trace the broker; {help_}\n{greeting}")
            yield
        finally:
            strace.send_signal(signal.SIGINT)
            strace.communicate()


def _calls(trace: Path, window: tuple[float, float]) -> Counter[str]:
    start, end = window
    with trace.open(errors="replace") as lines:
        calls = filter(None, map(_CALL.match, lines))
        return Counter(call["name"] for call in calls if start <= float(call["time"]) <= end)


def _report(workload: str, run: Run, calls: Counter[str]) -> None:
    produces, fetches = run.number("produced", "requests"), run.number("consumed", "requests")
    requests = max(produces + fetches, 1)
    seconds = run.number("seconds")
    print(f"{workload}: {produces:,.0f} Produce and {fetches:,.0f} Fetch in {seconds:.1f} s")
    print("per request       calls")
    for name, count in [*calls.most_common(), ("in all", calls.total())]:
        print(f"{count / requests:11.3f}  {count:10,}  {name}")
