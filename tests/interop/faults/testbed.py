"""A cluster whose nodes each have a host and a disk of their own, and whose exits are recorded."""

import os
import re
import signal
import time
from collections.abc import Container
from pathlib import Path

from faults.disk import Disk
from faults.history import HistoryWriter, NodeExit
from faults.network import Network, address
from faults.plan import Plan
from faults.workload import BROKER_SETTINGS
from harness.brokers import BROKERS, Broker, Kafka, Settings
from harness.cluster import Cluster
from harness.processes import wait_until

ANY_STATUS = range(-signal.NSIG, 256)

_PANIC = re.compile(r"^.*(panicked|OutOfMemoryError).*$", re.MULTILINE)
_JVM_OPTIONS = (
    "-Xmx512m",
    "-XX:-UsePerfData",
    "-Duser.timezone=UTC",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)


def _settings(plan: Plan) -> Settings:
    settings: Settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "replica.lag.time.max.ms": 3000 * plan.pace,
        # So that a node which is back soon has leaderships to lose again.
        "leader.imbalance.check.interval.seconds": 2 * plan.pace,
        # Nothing is old enough to expire, unless a fault has spoilt a segment's timestamps.
        "log.retention.check.interval.ms": 1000,
        "ringmill.shards": plan.shards,
        **BROKER_SETTINGS,
    }
    if plan.broker != "kafka":
        return settings
    return {
        **settings,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 5000,
        "controller.quorum.fetch.timeout.ms": 5000,
        "initial.broker.registration.timeout.ms": 600_000,
        # Ringmill syncs the internal topics unasked.
        "log.flush.interval.messages": 1 if plan.is_synced else None,
    }


def _end(node: Broker) -> tuple[int, bool]:
    """Its status, and whether the kill caused that. It may exit by itself at any moment."""
    if (status := node.exit_status()) is not None:
        return status, False
    os.kill(node.pid, signal.SIGKILL)
    statuses: list[int] = []

    def has_ended() -> bool:
        if (status := node.exit_status()) is not None:
            statuses.append(status)
        return bool(statuses)

    wait_until("a killed node has ended", has_ended, interval_s=0.005)
    return statuses[0], statuses[0] == -signal.SIGKILL


class Testbed(Cluster):
    __test__ = False

    def __init__(self, plan: Plan, directory: Path, scratch: Path, history: HistoryWriter) -> None:
        super().__init__(BROKERS[plan.broker], directory, _settings(plan))
        self.network = Network(scratch)
        self.disks: dict[int, Disk] = {}
        self.pids: dict[int, int] = {}
        """Of the latest start of each. Unlike the nodes, any thread may look at this."""
        self._scratch = scratch
        self._history = history
        self._output_read: dict[int, int] = {}

    def launch(self, *nodes: int) -> None:
        super().launch(*nodes)
        self.pids.update({node: self.nodes[node].pid for node in nodes})

    def crash(self, *nodes: int, or_ended_with: Container[int] = ()) -> None:
        """`kill -9`, so that none of them sees another die. They may have had cause to exit."""
        for node in nodes:
            self.nodes[node].freeze()
        for node in nodes:
            if self.nodes[node].is_running:
                status, was_killed = _end(self.nodes[node])
                self._record_exit(node, status, expected=was_killed or status in or_ended_with)

    def stop(self, *nodes: int) -> None:
        """A planned stop, of all of them at once."""
        for node in nodes:
            self.nodes[node].ask_to_stop()

        def have_stopped() -> bool:
            for node in nodes:
                if (status := self.nodes[node].exit_status()) is not None:
                    self._record_exit(node, status, status == self.nodes[node].CLEAN_EXIT)
            return not any(self.nodes[node].is_running for node in nodes)

        wait_until(f"the nodes {nodes} have stopped", have_stopped)

    def revive(self) -> None:
        """Starts those that have ended by themselves, which the check will hold against them."""
        for node in self.nodes:
            if (status := self.nodes[node].exit_status()) is not None:
                self._record_exit(node, status, expected=False)
                self.launch(node)

    def reboot(self, node: int) -> None:
        """Drops the sockets that a dead node has left, with all that they had yet to send."""
        self.nodes[node].launcher = self.network.boot(node)

    def _new_node(self, node: int) -> Broker:
        broker = self._kind(self.directory / f"node-{node}", host=address(node))
        self.disks[node] = Disk(self._scratch / f"{node}.img", self._scratch / f"disk-{node}")
        broker.data = self.disks[node].root / "data"
        broker.log_dirs = [broker.data]
        broker.launcher = self.network.boot(node)
        if isinstance(broker, Kafka):
            broker.jvm_options = _JVM_OPTIONS
        return broker

    def _record_exit(self, node: int, status: int, expected: bool) -> None:
        output = self.nodes[node].output.read_bytes()
        panic = _PANIC.search(output[self._output_read.get(node, 0) :].decode(errors="replace"))
        self._output_read[node] = len(output)
        if panic or not expected:
            print(f"node {node} exited with {status}:\n{self.nodes[node].end_of_output()}")
        self._history.write(
            NodeExit(
                at=time.monotonic_ns(),
                node=node,
                status=status,
                expected=expected,
                panic=panic[0] if panic else "",
            )
        )
