"""Each client consumes, transforms and produces in transactions, on a cluster of three."""

import re

import pytest

from harness import admin
from harness.clients import CONFLUENT_KAFKA, FRANZ_GO, JAVA, KAFKA_PYTHON, KAFKAJS, SARAMA, Client
from harness.cluster import Cluster
from harness.copier import Copier
from harness.driver_lines import Route
from harness.processes import wait_until
from harness.reader import Reader, read_all, values
from harness.records import Partition
from harness.writer import TransactionalWriter

SETTINGS = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}
SOURCE = Partition("source", 0)
PARTITIONS = 3
STEP = 6
COPY = f"copy {STEP}"
CLIENTS = JAVA, CONFLUENT_KAFKA, KAFKA_PYTHON, FRANZ_GO, SARAMA, KAFKAJS
# Each client's words for PRODUCER_FENCED or INVALID_PRODUCER_EPOCH.
FENCED = "(?i)fenced|old epoch|newer producer"


def numbers(start: int, end: int) -> list[bytes]:
    return [b"%d" % number for number in range(start, end)]


def fill_source(cluster: Cluster) -> None:
    """The numbers in order, among aborted records, from transactions that overlap."""
    cluster.create_topic(SOURCE.topic, cluster.spread(1))
    committing = TransactionalWriter(cluster.bootstrap, "committing")
    aborting = TransactionalWriter(cluster.bootstrap, "aborting")
    for start in range(0, 5 * STEP, STEP):
        aborting.write(SOURCE, [b"aborted"])
        committing.write(SOURCE, numbers(start, start + 2))
        aborting.write(SOURCE, [b"aborted"])
        committing.write(SOURCE, numbers(start + 2, start + STEP))
        committing.commit()
        aborting.abort()


def new_route(cluster: Cluster, client: Client) -> Route:
    route = Route(client.name, SOURCE.topic, f"{client}.copies", PARTITIONS)
    cluster.create_topic(route.target, cluster.spread(PARTITIONS))
    return route


def assert_copied(cluster: Cluster, route: Route, steps: int) -> None:
    """Every transaction ends, and the target holds exactly so many steps' numbers."""
    copied = numbers(0, steps * STEP)
    for partition, records in read_all(cluster.bootstrap, route.target).items():
        assert [one.value for one in records] == copied[partition.number :: PARTITIONS]

    # A step takes its records, two aborted ones and two markers. Clients may commit any offset
    # between the last record that they read and the next one.
    length = STEP + 4
    offsets = range(steps * length - 2, steps * length + 2)
    wait_until(
        f"the group's offset is in {offsets}",
        lambda: admin.committed_offsets(cluster.bootstrap, route.id).get(SOURCE) in offsets,
    )


@pytest.fixture(scope="module")
def cluster(new_module_cluster: Cluster) -> Cluster:
    new_module_cluster.start(SETTINGS)
    fill_source(new_module_cluster)
    return new_module_cluster


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_client_commits_aborts_and_is_fenced(cluster: Cluster, client: Client) -> None:
    route = new_route(cluster, client)
    with Copier(client, cluster, route, "first") as first:
        first.do(COPY)
        assert len(values(read_all(cluster.bootstrap, route.target, "read_uncommitted"))) == STEP
        with Reader(cluster.bootstrap, route.target) as reader:
            assert values(reader.up_to_open_transactions()) == []
        assert admin.committed_offsets(cluster.bootstrap, route.id) == {}
        first.do("commit")
        assert_copied(cluster, route, 1)

        first.do(COPY, "abort", COPY, "commit")
        assert_copied(cluster, route, 2)

        first.do(COPY)
        with Copier(client, cluster, route, "second") as second:
            assert_copied(cluster, route, 2)
            assert re.search(FENCED, first.fail_to("commit"))
            second.do(COPY, "commit")
            second.finish()
    assert_copied(cluster, route, 3)
    assert len(values(read_all(cluster.bootstrap, route.target, "read_uncommitted"))) == 5 * STEP


@pytest.mark.slow
@pytest.mark.parametrize("client", [JAVA, CONFLUENT_KAFKA], ids=str)
def test_open_transactions_outlast_kill_9_of_every_node(
    new_cluster: Cluster, client: Client
) -> None:
    cluster = new_cluster
    cluster.start(SETTINGS)
    fill_source(cluster)
    route = new_route(cluster, client)
    # Each round has a producer of its own. Once a group's coordinator has been away, librdkafka
    # waits for ever to send it offsets, with Kafka too.
    for ending, steps in [("commit", 1), ("abort", 1), ("commit", 2)]:
        with Copier(client, cluster, route, f"{ending}-{steps}") as copier:
            copier.do(COPY)
            cluster.kill(*cluster.brokers)
            cluster.restart(*cluster.brokers)
            copier.do(ending)
            assert_copied(cluster, route, steps)
            copier.finish()
