"""Runs a suite's jobs against three nodes."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from harness.brokers import BROKERS, Settings
from harness.cluster import Cluster
from harness.processes import tied_to_us
from harness.secured_cluster import AUTHORIZER, SecuredCluster
from suites.suite import Job, Outcome, Setup, Suite

_LIMIT_S = 600

# What librdkafka's own test clusters have, with smaller internal topics.
_SETTINGS: Settings = {
    "num.partitions": 4,
    "min.insync.replicas": 1,
    "broker.session.timeout.ms": 60_000,
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "log.cleaner.backoff.ms": 1000,
    "group.initial.rebalance.delay.ms": 3000,
    # Some tests date their records in 1970.
    "log.retention.ms": -1,
}
_ACLS: Settings = {
    "authorizer.class.name": AUTHORIZER,
    "allow.everyone.if.no.acl.found": "true",
}


def run_jobs(
    suite: Suite, jobs: Sequence[Job], broker: str, at_once: int, logs: Path
) -> Iterator[tuple[Job, dict[str, Outcome]]]:
    """Yields each job as it ends, with its outcomes. One that failed beside others runs twice."""
    for setup in dict.fromkeys(job.setup for job in jobs):
        selected = [job for job in jobs if job.setup == setup]
        kind = SecuredCluster if setup == "logins" else Cluster
        with (
            TemporaryDirectory(prefix="suite-") as scratch,
            kind(BROKERS[broker], Path(scratch), _settings(setup, broker)) as cluster,
        ):
            try:
                # Under an authorizer, Kafka's voters refuse each other's anonymous votes.
                cluster.start(racks=True, dedicated_controller=setup == "acls")
                if isinstance(cluster, SecuredCluster):
                    cluster.admit_users()
                    cluster.create_topic("after-the-users", cluster.spread(1))
                environment = suite.point_at(cluster, Path(scratch))
                # One test's ACLs would lock the others out.
                width = 1 if setup == "acls" else at_once
                failed = []
                for job, outcomes in _run_side_by_side(suite, selected, environment, width, logs):
                    yield job, outcomes
                    if width > 1 and len(selected) > 1 and "failed" in outcomes.values():
                        failed.append(job)
                # Many tests have time limits that a busy machine misses.
                for job in failed:
                    print(f"again, alone: {job.name}", flush=True)
                    (logs / f"{job.name}.txt").replace(logs / f"{job.name}.first.txt")
                    yield job, _run(suite, job, environment, logs)
            finally:
                for number, node in cluster.nodes.items():
                    copyfile(node.output, logs / f"{setup}-node-{number}.txt")


def _settings(setup: Setup, broker: str) -> Settings:
    settings = {**_SETTINGS, "auto.create.topics.enable": str(setup != "noautocreate").lower()}
    if setup == "acls":
        settings |= _ACLS
    if broker == "kafka":
        # Three JVMs that share a few cores would otherwise depose their controller.
        settings["controller.quorum.fetch.timeout.ms"] = 30_000
    return settings


def _run_side_by_side(
    suite: Suite, jobs: Sequence[Job], environment: Mapping[str, str], at_once: int, logs: Path
) -> Iterator[tuple[Job, dict[str, Outcome]]]:
    pool = ThreadPoolExecutor(at_once)
    try:
        runs = {pool.submit(_run, suite, job, environment, logs): job for job in jobs}
        yield from ((runs[run], run.result()) for run in as_completed(runs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _run(suite: Suite, job: Job, environment: Mapping[str, str], logs: Path) -> dict[str, Outcome]:
    log = logs / f"{job.name}.txt"
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(
            tied_to_us(job.command),
            cwd=job.directory,
            env={**os.environ, **environment, **job.environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LIMIT_S)
        process.send_signal(signal.SIGKILL)
    outcomes = suite.outcomes(job, log.read_text(errors="replace"), process.wait() == 0)
    for name, outcome in outcomes.items():
        print(f"{outcome:8}{time.monotonic() - started:5.0f} s  {name}", flush=True)
    return outcomes
