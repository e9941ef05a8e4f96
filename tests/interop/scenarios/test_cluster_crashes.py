"""Nodes of a cluster of three are killed or stopped while real clients write and read."""

from collections.abc import Sequence
from contextlib import ExitStack

import pytest

from harness import streams
from harness.clients import CONFLUENT_KAFKA, JAVA, GroupProtocol
from harness.cluster import Cluster
from harness.groups import QUICK_HEARTBEATS, Group
from harness.load import Load
from harness.streams import Stream
from harness.victims import (
    OFFSETS,
    ONE_COORDINATOR,
    Choice,
    all_three,
    the_controller,
    the_group_coordinator,
)

TOPIC = "events"
PARTITIONS = 3
SETTINGS = {**QUICK_HEARTBEATS, **ONE_COORDINATOR}
CLIENTS = JAVA, CONFLUENT_KAFKA


def a_leader(cluster: Cluster) -> list[int]:
    leaders = {state.leader for state in cluster.leaderships(TOPIC).values()}
    return [min(leaders - {cluster.quorum().leader})]


def crash(cluster: Cluster, load: Load, choose: Choice) -> None:
    for topic in (TOPIC, OFFSETS):
        cluster.wait_until_in_sync(topic)
    load.wait_until_flowing()
    victims = choose(cluster)
    print(f"killing {choose.__name__}: {victims}")
    cluster.kill(*victims)
    if cluster.running_brokers():
        cluster.wait_until_in_sync(TOPIC)
        load.wait_until_flowing()
    cluster.restart(*victims)
    load.wait_until_flowing()


def read_for_a_while(groups: Sequence[Group], protocol: GroupProtocol) -> None:
    """A new member reads from each partition, commits and leaves."""
    for client, group in zip(CLIENTS, groups, strict=True):
        group.join(client, protocol)
    for group in groups:
        group.wait_until_balanced(PARTITIONS)
        group.leave()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "protocol", [GroupProtocol.EAGER, pytest.param(GroupProtocol.CONSUMER, marks=pytest.mark.slow)]
)
def test_kill_9_loses_and_repeats_nothing_and_groups_resume(
    new_cluster: Cluster, protocol: GroupProtocol
) -> None:
    cluster = new_cluster
    cluster.start(SETTINGS)
    cluster.create_topic(TOPIC, cluster.spread(PARTITIONS))
    with Load(cluster, TOPIC) as load, ExitStack() as stack:
        staying = stack.enter_context(Group(cluster, "staying", TOPIC))
        for client in CLIENTS:
            staying.join(client, protocol)
        staying.wait_until_balanced(PARTITIONS)

        # These have no member during a crash, so only the log can say where to resume.
        resuming = [stack.enter_context(Group(cluster, one.name, TOPIC)) for one in CLIENTS]
        for choose in (a_leader, the_controller, the_group_coordinator, all_three):
            read_for_a_while(resuming, protocol)
            crash(cluster, load, choose)

        ends = {partition.number: end for partition, end in load.finish().items()}
        for client, group in zip(CLIENTS, resuming, strict=True):
            group.join(client, protocol)
        everything = {(number, offset) for number, end in ends.items() for offset in range(end)}
        for group in (staying, *resuming):
            group.wait_until_committed(lambda offsets: offsets == ends)
            group.leave()
            assert set(group.deliveries()) == everything, f"{group.name} skipped records"
        for group in resuming:
            assert set(group.deliveries().values()) == {1}, f"{group.name} read records again"


def test_two_replicas_with_a_minimum_of_one_survive_either_broker(new_cluster: Cluster) -> None:
    cluster = new_cluster
    cluster.start()
    cluster.create_topic(TOPIC, [[1, 2], [2, 1]], {"min.insync.replicas": 1})
    with Load(cluster, TOPIC) as load:
        load.wait_until_flowing()
        for victim in (1, 2):
            cluster.kill(victim)
            cluster.wait_until_in_sync(TOPIC)
            load.wait_until_flowing()
            cluster.restart(victim)
            cluster.wait_until_in_sync(TOPIC)
        load.finish()


@pytest.mark.ringmill_only
def test_a_rolling_restart_loses_nothing_at_acks_1(new_cluster: Cluster) -> None:
    cluster = new_cluster
    cluster.start()
    cluster.create_topic(TOPIC, cluster.spread(PARTITIONS))
    target = cluster.directory, cluster.bootstrap, TOPIC, PARTITIONS
    with Stream(CONFLUENT_KAFKA, *target, settings=["acks=1", "linger.ms=0"]) as stream:
        for node in cluster.brokers:
            stream.wait_until_flowing()
            cluster.nodes[node].stop()
            stream.wait_until_flowing()
            cluster.restart(node)
            cluster.wait_until_in_sync(TOPIC)
        stream.finish()

    assert list(streams.losses(stream, streams.read_back(cluster.bootstrap, [stream]))) == []
