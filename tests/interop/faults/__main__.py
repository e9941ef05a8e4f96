"""`run faults`."""

import math
import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from itertools import count
from pathlib import Path
from random import randrange
from shutil import rmtree
from tempfile import gettempdir, mkdtemp

from faults.campaign import carry_out
from faults.injections import INJECTIONS
from faults.isolation import obstacle
from faults.plan import REASSIGN, Plan
from faults.report import COMMITS, ELECTIONS, RECORDS, Report
from harness.brokers import BROKERS
from harness.processes import run

_FAULTS = [*INJECTIONS, REASSIGN]
_FAILURES_SHOWN = 10


def _faults(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in _FAULTS]:
        raise ArgumentTypeError(f"{unknown[0]!r} is no fault; there are {', '.join(_FAULTS)}")
    return names


def _duration(text: str) -> float:
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number of 0 or more")


def _directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"{text!r} is not a directory")
    return Path(text)


def parse_arguments() -> Namespace:
    parser = ArgumentParser(
        prog="run faults",
        description="Runs a cluster under faults, and checks what its clients saw.",
        epilog=f"The faults are {', '.join(_FAULTS)}.",
    )
    option = parser.add_argument
    option("--broker", choices=BROKERS, default="ringmill")
    option("--minutes", type=_duration, default=0, help="begin runs for so long (default: one run)")
    option("--seconds", type=_duration, default=45, help="of faults in each run (default: 45)")
    option("--seed", type=int, default=randrange(1_000_000), help="of the first run")
    option(
        "--only", type=_faults, default=[], metavar="FAULT,...", help="these, each at least once"
    )
    option("--dir", type=_directory, default=gettempdir(), help="where a failed run is kept")
    return parser.parse_args()


def _run(plan: Plan, parent: Path) -> Report:
    directory = Path(mkdtemp(prefix=f"faults-{plan.broker}-{plan.seed}-", dir=parent))
    print(f"{plan} ... ", end="", flush=True)
    try:
        report = carry_out(plan, directory)
    except KeyboardInterrupt:
        rmtree(directory, ignore_errors=True)
        raise
    if report.failures:
        if user := os.environ.get("SUDO_UID"):
            run(["chown", "--recursive", f"{user}:{os.environ['SUDO_GID']}", str(directory)])
        print(f"FAILED; the evidence is in {directory}")
        print(*(f"  {one}" for one in report.failures[:_FAILURES_SHOWN]), sep="\n", flush=True)
    else:
        rmtree(directory)
        elections, records, commits = (report.counts[one] for one in (ELECTIONS, RECORDS, COMMITS))
        figures = f"{elections} elections, {records} records, {commits} commits"
        print(f"ok: {sum(report.faults.values())} faults, {figures}", flush=True)
    for excuse, anomalies in report.tolerated.items():
        print(f"  {len(anomalies)} excused, as {excuse}. The first: {anomalies[0]}", flush=True)
    return report


def main() -> int:
    options = parse_arguments()
    if reason := obstacle():
        sys.exit(f"error: cannot run the fault campaign: {reason}")
    total, began = Report(), time.monotonic()
    try:
        for seed in count(options.seed):
            plan = Plan(options.broker, seed, options.seconds, options.only)
            total.add(_run(plan, options.dir))
            if time.monotonic() - began >= options.minutes * 60:
                break
    except KeyboardInterrupt:
        print(f"interrupted\n\n{total}")
        return 130
    minutes = (time.monotonic() - began) / 60
    print(f"\nseeds {options.seed} to {seed}, in {minutes:.1f} minutes:\n{total}")
    return 1 if total.failures else 0


if __name__ == "__main__":
    sys.exit(main())
