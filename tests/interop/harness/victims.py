"""Choosing the nodes to kill by their roles."""

from collections.abc import Callable
from typing import TypeAlias

from harness.brokers import Settings
from harness.cluster import Cluster

Choice: TypeAlias = Callable[[Cluster], list[int]]

OFFSETS = "__consumer_offsets"
TRANSACTIONS = "__transaction_state"

ONE_COORDINATOR: Settings = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
"""One for every group and one for every transaction, which can then be aimed at."""


def the_controller(cluster: Cluster) -> list[int]:
    return [cluster.quorum().leader]


def the_group_coordinator(cluster: Cluster) -> list[int]:
    return [state.leader for state in cluster.leaderships(OFFSETS).values()]


def the_transaction_coordinator(cluster: Cluster) -> list[int]:
    return [state.leader for state in cluster.leaderships(TRANSACTIONS).values()]


def all_three(cluster: Cluster) -> list[int]:
    return cluster.brokers
