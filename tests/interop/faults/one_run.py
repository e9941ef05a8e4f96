"""A fresh cluster, faults, healing and the check, inside namespaces that are made for them."""

import sys
import traceback
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from shutil import copytree

from faults import schedule
from faults.checks import Promises, check
from faults.control import Control
from faults.ending import Ending
from faults.healing import Healer
from faults.history import History, HistoryWriter
from faults.injections import flipped_bits
from faults.isolation import mount_scratch
from faults.mover import Mover
from faults.observer import Observer
from faults.plan import Plan
from faults.report import ELECTIONS, Report
from faults.stage import Stage
from faults.testbed import Testbed
from faults.workload import COMPACTED, Workload
from faults.workload.remote import LIBRARIES
from faults.workload.topics import REQUEST_TIMEOUT_MS, TRANSACTION_TIMEOUT_MS
from harness.processes import LIMIT_S
from harness.victims import OFFSETS, TRANSACTIONS


def main(directory: Path) -> None:
    """Reads `plan.json` there, and writes `report.json`. A failure leaves the nodes' data too."""
    plan = Plan.read(directory)
    scratch = mount_scratch(directory / "scratch")
    events = directory / "history"
    events.mkdir()
    with closing(HistoryWriter(events, "nodes")) as history:
        testbed = Testbed(plan, directory, scratch, history)
        try:
            counts = _run(plan, testbed, events, history)
            recorded = History.read(events)
            report = Report.of(recorded, check(recorded, _promises(plan)), counts)
        except Exception as error:
            traceback.print_exc()
            report = Report(failures=[f"the run broke off: {error}"])
        testbed.crash(*testbed.nodes)
    report.write(directory / "report.json")
    for node in testbed.nodes.values():
        if report.failures and node.data.exists():
            copytree(node.data, node.directory / "data")


def _promises(plan: Plan) -> Promises:
    return Promises(
        compacted=frozenset([COMPACTED]),
        forgetful_clients=tuple(library.name for library in LIBRARIES if plan.broker == "kafka"),
        request_timeout_ns=REQUEST_TIMEOUT_MS * 1_000_000,
        transaction_timeout_ns=TRANSACTION_TIMEOUT_MS * 1_000_000,
        memory_bytes=(1024 if plan.broker == "kafka" else 256) << 20,
    )


def topic_configs(plan: Plan) -> dict[str, str]:
    configs = {"flush.messages": "1"} if plan.is_synced else {}
    if plan.broker == "kafka":
        # It drops a tombstone that an absent replica has not seen, whose key then comes back.
        configs["delete.retention.ms"] = "86400000"
        # After a power loss, it can date synced segments in 1970, and delete them as expired.
        configs["retention.ms"] = "-1"
    return configs


def _run(plan: Plan, testbed: Testbed, events: Path, history: HistoryWriter) -> dict[str, int]:
    testbed.start(dynamic_quorum=True)
    if plan.reassigns:
        testbed.add_broker()
    flipped_bits.prepare(testbed)
    hasty, patient = Control(testbed, 1 * plan.pace), Control(testbed, 10 * plan.pace)
    healer = Healer(testbed, patient, LIMIT_S * plan.pace)
    configs = topic_configs(plan)

    with Workload(testbed.bootstrap, events, plan.seed, topic_configs=configs, acls=True) as load:
        load.prepare()
        load.start()
        healer.wait_until_flowing(load.topics)
        healer.wait_until_whole()
        with ExitStack() as beside:
            observer = beside.enter_context(Observer(testbed, hasty, history))
            topics = [*load.topics, OFFSETS, TRANSACTIONS] if plan.reassigns else []
            mover = beside.enter_context(Mover(hasty, observer, testbed.brokers, topics, plan.seed))
            stage = Stage(plan, testbed, healer, observer, mover, load, Random(plan.seed))
            schedule.inject(stage, history)
        Ending(plan, testbed, patient, healer, load, history).record()

    return {
        ELECTIONS: observer.elections,
        "elections of a controller": max(len(observer.controllers) - 1, 0),
        "reassignments": len(mover.moved),
        "hung librdkafka processes replaced": int(load.has_replaced_librdkafka),
        **stage.effects,
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
