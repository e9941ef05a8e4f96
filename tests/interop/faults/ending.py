"""Records the state in which the healed cluster comes to rest, down to its replicas' files."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from faults.control import Control
from faults.healing import Healer
from faults.history import HistoryWriter, ReplicaFiles, SettledGroup, SettledPartition
from faults.plan import REPLICAS, Plan
from faults.testbed import Testbed
from faults.workload import Workload
from harness.installation import ringmill
from harness.processes import run, wait_until
from harness.segments import stored_batches


@dataclass
class Ending:
    plan: Plan
    testbed: Testbed
    control: Control
    healer: Healer
    workload: Workload
    history: HistoryWriter

    def record(self) -> None:
        faults_ended = time.monotonic_ns()
        self.healer.wait_until_whole()
        self.workload.replace_librdkafka_if_hung()
        self.healer.wait_until_flowing(self.workload.topics)
        _give_time(lambda: self._clients_have_progressed(faults_ended))
        self._record_groups()
        self.workload.stop()
        settled = self._record_partitions()
        for node in self.testbed.brokers:
            self.healer.make_leaders(
                {one.partition: node for one in settled if node in one.replicas}
            )
            self.workload.read_everything(node)
            self.workload.read_final_state()

        asked = self.testbed.brokers[0]
        topics = {one.partition.topic for one in settled}
        compacted = {topic for topic in topics if self.control.is_compacted(asked, topic)}
        self._stop_nodes()
        for one in settled:
            self._record_files(one, one.partition.topic in compacted)

    def _clients_have_progressed(self, since: int) -> bool:
        self.workload.replace_librdkafka_if_hung()
        return not self.workload.progress.lacking(since)

    def _record_groups(self) -> None:
        """Members keep coming and going, so each group need only be seen at rest once."""
        states: dict[str, str] = {}

        def is_at_rest(state: str) -> bool:
            return state in ("Stable", "Empty")

        def have_rested() -> bool:
            answers = [self.control.group_states(node) for node in self.testbed.brokers]
            for answer in filter(None, answers):
                states.update(
                    (g, s) for g, s in answer.items() if not is_at_rest(states.get(g, ""))
                )
            return None not in answers and all(map(is_at_rest, states.values()))

        _give_time(have_rested)
        for group, state in states.items():
            self.history.write(SettledGroup(at=time.monotonic_ns(), group=group, state=state))

    def _record_partitions(self) -> list[SettledPartition]:
        settled: list[SettledPartition] = []

        def have_settled() -> bool:
            settled[:] = [
                SettledPartition(
                    at=time.monotonic_ns(),
                    partition=partition,
                    leader=one.leader if one.leader in one.replicas else None,
                    replicas=tuple(one.replicas),
                    isr=tuple(one.isr),
                    leader_epoch=one.leader_epoch,
                    last_stable_offset=self.control.latest_offset(one.leader, partition, True),
                    high_watermark=self.control.latest_offset(one.leader, partition, False),
                )
                for partition, one in self.healer.view().items()
            ]
            return all(
                len(one.isr) == len(one.replicas) == REPLICAS
                and one.high_watermark is not None
                and one.last_stable_offset == one.high_watermark
                for one in settled
            )

        _give_time(have_settled)
        for one in settled:
            self.history.write(one)
        return settled

    def _stop_nodes(self) -> None:
        testbed = self.testbed
        if self.plan.broker == "kafka":
            # Its last voter would wait for minutes to hear from a controller.
            testbed.crash(*testbed.brokers)
            return
        testbed.stop(*testbed.brokers)
        for node in testbed.nodes.values():
            run([ringmill(), "log", "verify", str(node.data)])

    def _record_files(self, settled: SettledPartition, is_compacted: bool) -> None:
        """Each replica rolls, deletes and compacts by itself, so only what none has cleaned counts.

        The final reads cover the rest.
        """
        partition = settled.partition
        logs = {node: self.testbed.nodes[node].data / str(partition) for node in settled.replicas}
        bases = [sorted(int(file.stem) for file in log.glob("*.log")) for log in logs.values()]
        start = max((of_log[-1 if is_compacted else 0] for of_log in bases if of_log), default=0)
        for node, log in logs.items():
            digest = hashlib.sha256()
            for batch in stored_batches(log, may_be_torn=self.plan.broker == "kafka"):
                if start <= batch.base_offset < (settled.high_watermark or 0):
                    digest.update(batch.content)
            self.history.write(
                ReplicaFiles(
                    at=time.monotonic_ns(),
                    partition=partition,
                    replica=node,
                    digest=digest.hexdigest(),
                )
            )


def _give_time(condition: Callable[[], bool]) -> None:
    """If it never holds, the report says what is wrong."""
    with suppress(AssertionError):
        wait_until("the cluster is at rest", condition, interval_s=0.2)
