"""The indexer is an ordinary client: of a cluster that fails over, of a secured one, of Kafka."""

import json

import pytest

from harness.admin import committed_offsets
from harness.brokers import Broker
from harness.cluster import Cluster
from harness.credentials import jaas
from harness.events import EventTopic
from harness.indexer import Indexer
from harness.ingestion import Ingestion, totals
from harness.processes import wait_until
from harness.secured_cluster import ADMIN, SecuredCluster
from harness.table_reader import TableReader

pytestmark = pytest.mark.slow


def test_kill_9_of_leaders_under_load_loses_and_repeats_nothing(
    new_cluster: Cluster, indexer: Indexer, table_reader: TableReader
) -> None:
    cluster = new_cluster
    cluster.start({"offsets.topic.num.partitions": 3})
    topic = EventTopic("events", cluster.bootstrap)
    topic.create(3)
    cluster.wait_until_in_sync(topic.name)
    ingestion = Ingestion(indexer, topic, table_reader)
    ingestion.submit(groups=2, replicas=2, tuning={"maxRowsPerSegment": 200})

    with topic.under_load():
        ingestion.wait_for_more_rows()
        for _ in range(2):
            leader = next(iter(cluster.leaderships(topic.name).values())).leader
            cluster.kill(leader)
            ingestion.wait_for_more_rows()
            cluster.restart(leader)
            cluster.wait_until_in_sync(topic.name)
    ingestion.assert_exactly_once()
    assert ingestion.status()["healthy"]


def test_java_properties_get_into_a_secured_cluster_and_no_password_is_shown(
    new_secured_cluster: SecuredCluster, indexer: Indexer, table_reader: TableReader
) -> None:
    cluster = new_secured_cluster
    cluster.start()
    cluster.admit_users()
    sue = cluster.ways["scram-sha-512"]
    topic = EventTopic(f"{sue.user}.events", cluster.bootstrap, ADMIN.librdkafka_settings())
    topic.create(3)
    cluster.wait_until_in_sync(topic.name)
    topic.write(300)
    ingestion = Ingestion(indexer, topic, table_reader)

    def submit(password: str) -> None:
        # Node 1's trust store is one that keytool made.
        stores = cluster.stores[1].items()
        properties = {
            "bootstrap.servers": cluster.bootstrap_of("SASL_SSL"),
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.jaas.config": jaas("SCRAM", username=sue.user, password=password),
            **{key: value for key, value in stores if key.startswith("ssl.truststore.")},
        }
        ingestion.submit(properties=properties)

    submit("wrong-hunter2")
    ingestion.wait_for("it is unhealthy", lambda status: not status["healthy"])
    refused = ingestion.status()
    assert refused["detailedState"] == "UNABLE_TO_CONNECT_TO_STREAM"
    assert "authentication" in refused["recentErrors"][-1]["message"].lower()

    submit(sue.secret)
    ingestion.wait_until_read()
    # Its stored spec must still have the passwords.
    indexer.kill()
    indexer.start()
    ingestion.assert_exactly_once()

    shown = [refused, *(indexer.get(ingestion.name, route) for route in ("", "history", "status"))]
    assert cluster.secrets_in(json.dumps(shown, indent=0) + indexer.output.read_text()) == []


def test_real_kafka_is_read_exactly_once(
    new_kafka: Broker, indexer: Indexer, table_reader: TableReader
) -> None:
    new_kafka.start({"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1})
    topic = EventTopic("events", new_kafka.bootstrap)
    topic.create(3)
    ingestion = Ingestion(indexer, topic, table_reader)
    ingestion.submit(groups=2, replicas=2, properties={"group.id": "indexer"})
    producer = topic.transactional_producer("writer")
    for commit in (True, False, True, False):
        topic.transact(producer, 150, commit=commit)
    topic.write(150, hours_ago=(0, 7 * 24))
    ingestion.wait_until_read()
    assert ingestion.timeseries() == totals(topic.committed)

    indexer.pause_at("linked")
    ingestion.hand_off()
    indexer.wait_until_paused_at("linked")
    indexer.kill()
    topic.grow_to(4)
    topic.write(150)
    indexer.start()
    ingestion.assert_exactly_once()

    def group_has_the_ends() -> bool:
        offsets = committed_offsets(topic.bootstrap, "indexer")
        return {str(key.number): offset for key, offset in offsets.items()} == topic.end_offsets()

    wait_until("the group has the table's offsets", group_has_the_ends)
