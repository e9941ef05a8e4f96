"""`run suite`."""

import os
import socket
import sys
from argparse import ArgumentParser, Namespace

from harness.brokers import BROKERS
from harness.processes import run
from suites.franz_go import FranzGo
from suites.librdkafka import Librdkafka
from suites.results import Results
from suites.running import run_jobs
from suites.suite import HOME, Suite


def parse_arguments() -> Namespace:
    parser = ArgumentParser(prog="run suite", description="Runs a client's own tests.")
    parser.add_argument("suite", choices=["franz-go", "librdkafka"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="the tests that contain NAME")
    parser.add_argument("--broker", choices=BROKERS, default="ringmill")
    parser.add_argument("--protocol", choices=["classic", "consumer"], default="classic")
    parser.add_argument("--jobs", type=int, help="how many tests run at once")
    return parser.parse_intermixed_args()


def install_and_isolate(suite: Suite) -> None:
    """Returns in a process that has only a loopback of its own, since tests dial other hosts."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] and os.getpid() == 1:
        run(["ip", "link", "set", "lo", "up"])
        return
    HOME.mkdir(parents=True, exist_ok=True)
    suite.install()
    namespaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        namespaces.append("--map-root-user")
    os.execvp("unshare", ["unshare", *namespaces, sys.executable, "-m", "suites", *sys.argv[1:]])


def main() -> int:
    options = parse_arguments()
    suite = FranzGo() if options.suite == "franz-go" else Librdkafka(options.protocol)
    install_and_isolate(suite)
    jobs = [job for job in suite.jobs() if any(name in job.name for name in options.names or [""])]
    if not jobs:
        sys.exit(f"error: no test of {options.suite} has such a name")
    results = Results(suite.name, options.broker)
    at_once = options.jobs or suite.jobs_at_once
    for job, outcomes in run_jobs(suite, jobs, options.broker, at_once, results.logs):
        results.record(job.name, outcomes)
    return 0 if results.report() else 1


if __name__ == "__main__":
    sys.exit(main())
