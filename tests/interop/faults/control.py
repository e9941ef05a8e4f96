"""An operator's requests, to nodes that may be dead, frozen or cut off.

No client library is used, as each would retry for long, and choose for itself whom to ask.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TypeAlias

from differential.codec import Fields
from differential.connection import CLOSED, Connection, Request, request
from faults.history import Partition
from harness.answers import Leadership
from harness.cluster import Cluster

View: TypeAlias = dict[Partition, Leadership]

_PREFERRED = 0
_TOPIC = 2
_LATEST = -1
_ANY_EPOCH = -1


class Control:
    """Whatever is not answered within `limit_s` is `None`."""

    def __init__(self, cluster: Cluster, limit_s: float) -> None:
        self._cluster = cluster
        self._limit_s = limit_s
        self._timeout_ms = int(limit_s * 1000)

    def view(self, node: int) -> View | None:
        """Every partition, as that node knows it."""
        if (answer := self._ask(node, request("Metadata", topics=None), 7)) is None:
            return None
        return {
            Partition(topic["name"], one["partition_index"]): Leadership(
                one["leader_id"], one["leader_epoch"], one["replica_nodes"], set(one["isr_nodes"])
            )
            for topic in answer["topics"]
            for one in topic["partitions"]
        }

    def quorum(self, node: int) -> Fields | None:
        """DescribeQuorum's one partition."""
        log = {"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}
        answer = self._ask(node, request("DescribeQuorum", topics=[log]), 2)
        if answer is None or answer["error_code"]:
            return None
        quorum: Fields = answer["topics"][0]["partitions"][0]
        return None if quorum["error_code"] else quorum

    def reassign(self, node: int, targets: Mapping[Partition, Sequence[int] | None]) -> bool:
        """Whether all were taken on. `None` cancels a move."""
        topics = _by_topic(targets, lambda p: {"partition_index": p.number, "replicas": targets[p]})
        question = request("AlterPartitionReassignments", timeout_ms=self._timeout_ms)
        answer = self._ask(node, question.but(topics=topics), 0)
        if answer is None or answer["error_code"]:
            return False
        return not any(p["error_code"] for t in answer["responses"] for p in t["partitions"])

    def elect_preferred(self, node: int) -> None:
        question = request("ElectLeaders", election_type=_PREFERRED, topic_partitions=None)
        self._ask(node, question.but(timeout_ms=self._timeout_ms), 2)

    def remove_voter(self, controller: int, voter: Fields) -> None:
        question = request("RemoveRaftVoter", **self._naming(voter))
        self._ask(controller, question, 0, as_controller=True)

    def add_voter(self, controller: int, observer: Fields) -> None:
        node = self._cluster.nodes[observer["replica_id"]]
        listener = {"name": "CONTROLLER", "host": node.host, "port": node.controller_port}
        question = request("AddRaftVoter", **self._naming(observer), listeners=[listener])
        self._ask(controller, question.but(timeout_ms=self._timeout_ms), 0, as_controller=True)

    def group_states(self, node: int) -> dict[str, str] | None:
        """Of the groups that it coordinates."""
        answer = self._ask(node, request("ListGroups"), 4)
        if answer is None or answer["error_code"]:
            return None
        return {group["group_id"]: group["group_state"] for group in answer["groups"]}

    def latest_offset(self, leader: int, partition: Partition, read_committed: bool) -> int | None:
        return self.latest_offsets(leader, {partition: _ANY_EPOCH}, read_committed).get(partition)

    def latest_offsets(
        self, leader: int, epochs: Mapping[Partition, int], read_committed: bool
    ) -> dict[Partition, int]:
        """Of those partitions that it leads in the given epoch."""

        def entry(partition: Partition) -> Fields:
            latest = {"timestamp": _LATEST, "current_leader_epoch": epochs[partition]}
            return {"partition_index": partition.number, **latest}

        question = request("ListOffsets", replica_id=-1, isolation_level=int(read_committed))
        answer = self._ask(leader, question.but(topics=_by_topic(epochs, entry)), 5)
        return {
            Partition(topic["name"], one["partition_index"]): one["offset"]
            for topic in (answer["topics"] if answer else [])
            for one in topic["partitions"]
            if not one["error_code"]
        }

    def is_compacted(self, node: int, topic: str) -> bool:
        keys = ["cleanup.policy"]
        resource = {"resource_type": _TOPIC, "resource_name": topic, "configuration_keys": keys}
        answer = self._ask(node, request("DescribeConfigs", resources=[resource]), 1)
        assert answer is not None, f"node {node} did not describe {topic}"
        return "compact" in answer["results"][0]["configs"][0]["value"]

    def _naming(self, member: Fields) -> Fields:
        return {
            "cluster_id": None,
            "voter_id": member["replica_id"],
            "voter_directory_id": member["replica_directory_id"],
        }

    def _ask(
        self, node: int, question: Request, version: int, as_controller: bool = False
    ) -> Fields | None:
        if (asked := self._cluster.nodes.get(node)) is None:
            return None
        port = asked.controller_port if as_controller else asked.port
        try:
            with closing(Connection(port, asked.host, self._limit_s)) as connection:
                connection.send(question, version)
                answer = connection.receive(question.api, version)
        except OSError:
            return None
        return None if answer is CLOSED else answer


def _by_topic(
    partitions: Iterable[Partition], entry: Callable[[Partition], Fields]
) -> list[Fields]:
    topics = defaultdict(list)
    for partition in partitions:
        topics[partition.topic].append(entry(partition))
    return [{"name": name, "partitions": entries} for name, entries in topics.items()]
