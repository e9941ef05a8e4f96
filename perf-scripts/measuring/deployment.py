"""What a row runs on: one node, or a cluster of three."""

import time
from collections.abc import Sequence

from harness.brokers import Broker
from harness.cluster import Cluster
from harness.processes import wait_until
from harness.wire import Connection
from measuring import process
from measuring.load import Load
from measuring.programs import say

_SETTLE_LIMIT_S = 15


class Deployment:
    def __init__(self, nodes: Sequence[Broker], entrance: Load) -> None:
        self.nodes = nodes
        self.warmed_on: set[str] = set()
        """The loads that it has been warmed on at peak."""
        self._entrance = entrance

    @property
    def pids(self) -> list[int]:
        return [node.pid for node in self.nodes]

    @property
    def options(self) -> Load:
        """Those that take `ringmill-bench` there, and have it sum the nodes' CPU time."""
        return {**self._entrance, "broker-pid": tuple(map(str, self.pids))}

    def freeze(self) -> None:
        for node in self.nodes:
            node.freeze()

    def thaw(self) -> None:
        for node in self.nodes:
            node.assert_running()
            node.thaw()

    def retire(self) -> None:
        self.nodes[0].stop()

    def upsets(self) -> list[str]:
        """What has happened since the last call that should not have, with no node failing."""
        return []

    def wait_until_deleted(self, topic: str) -> None:
        def are_gone() -> bool:
            return not any(any(node.data.glob(f"{topic}-*")) for node in self.nodes)

        wait_until(f"the files of {topic} are gone", are_gone)
        settle(*self.nodes)

    def delete_topic(self, topic: str) -> None:
        with Connection(self.nodes[0].port) as connection:
            connection.delete_topic(topic)
        self.wait_until_deleted(topic)


class Replicated(Deployment):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(list(cluster.nodes.values()), {"bootstrap-server": cluster.bootstrap})
        self.cluster = cluster
        self._epoch = cluster.quorum().epoch

    def retire(self) -> None:
        self.cluster.kill(*self.cluster.nodes)

    def upsets(self) -> list[str]:
        before, self._epoch = self._epoch, self.cluster.quorum().epoch
        fenced = set(self.cluster.brokers) - self.cluster.metadata(self.cluster.brokers[0]).brokers
        elected = ["a controller was elected"] if self._epoch != before else []
        return elected + [f"broker {broker} is fenced" for broker in sorted(fenced)]


def settle(*nodes: Broker) -> None:
    """Waits until they have finished compiling, collecting, writing and deleting."""
    deadline = time.monotonic() + _SETTLE_LIMIT_S
    interval_s = 0.15
    while time.monotonic() < deadline:
        before = {node.pid: process.cpu_s(node.pid) for node in nodes}
        time.sleep(interval_s)
        busy = any(process.cpu_s(pid) - cpu_s > 0.1 * interval_s for pid, cpu_s in before.items())
        if not busy and not any(map(process.waits_for_disk, before)):
            return
    say(f"warning: the broker is still busy {_SETTLE_LIMIT_S} s after its load ended")
