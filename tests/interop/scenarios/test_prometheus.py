"""The metrics, the alert rules and the dashboard, as Prometheus and its `promtool` see them."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness.batches import encode
from harness.brokers import Broker
from harness.cluster import Cluster
from harness.installation import SOURCES
from harness.processes import run, wait_until
from harness.prometheus import MONITORING, Prometheus, get
from harness.records import Codec, Partition, Record
from harness.wire import Connection

pytestmark = pytest.mark.ringmill_only

GROUP = "<script>\"'\n\\"
BATCH = encode([Record(1, None, b"x" * 100)] * 5, Codec.NONE)
METRIC = re.compile(r"\b(?:ringmill|process)_\w+")
RULE_TESTS = SOURCES / "prometheus" / "alerts_test.yml"


def commit(bootstrap: str, topic: str, offset: int) -> None:
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": GROUP})
    try:
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
    finally:
        consumer.close()


def dashboard_queries() -> list[str]:
    """With Grafana's variables filled in."""
    panels = json.loads((MONITORING / "grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    for variable, value in {
        "$job": "ringmill",
        "$instance": ".*",
        "$__rate_interval": "1m",
    }.items():
        queries = [query.replace(variable, value) for query in queries]
    return queries


def test_promtool_accepts_the_metrics(new_broker: Broker) -> None:
    new_broker.start({"offsets.topic.num.partitions": 1})
    with Connection(new_broker.port) as connection:
        connection.create_topic("orders", [[1], [1]], {})
        connection.produce(Partition("orders", 0), BATCH)
    commit(new_broker.bootstrap, "orders", 2)

    for path in ["/metrics", "/metrics?partitions=true"]:
        status, metrics = get(new_broker.http_port, path)
        assert status == 200
        assert b"ringmill_group_lag{" in metrics
        run(["promtool", "check", "metrics"], metrics)


def test_promtool_accepts_the_configuration_and_its_rules() -> None:
    assert b"rules found" in run(
        ["promtool", "check", "config", str(MONITORING / "prometheus.yml")]
    )


@pytest.mark.slow
def test_every_alert_fires_when_it_should() -> None:
    alerts = re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))
    run(["promtool", "test", "rules", str(RULE_TESTS)])


@pytest.mark.slow
def test_prometheus_follows_a_cluster_through_a_death(new_cluster: Cluster, tmp_path: Path) -> None:
    cluster = new_cluster
    cluster.start({"offsets.topic.num.partitions": 3})
    cluster.create_topic("orders", cluster.spread(3))
    cluster.create_topic("lonely", [[3]], {"min.insync.replicas": 1})
    with Prometheus(tmp_path, [node.http_port for node in cluster.nodes.values()]) as prometheus:
        for partition, leadership in cluster.leaderships("orders").items():
            with cluster.connect(leadership.leader) as connection:
                for _ in range(20):
                    connection.produce(partition, BATCH)
        commit(cluster.bootstrap, "orders", 30)
        prometheus.wait_until_ready()
        prometheus.wait_for("sum(up)", 3)

        prometheus.wait_for('sum(ringmill_topic_produced_records_total{topic="orders"})', 300)
        sent = 60 * len(BATCH)
        prometheus.wait_for('sum(ringmill_topic_produced_bytes_total{topic="orders"})', sent)
        # A write is sent again if it finds a leader that is not yet ready.
        requests = 'sum(ringmill_requests_total{api="Produce"})'
        prometheus.wait_for(f'{requests} - sum(ringmill_request_errors_total{{api="Produce"}})', 60)
        prometheus.wait_for("sum(ringmill_controller_active)", 1)
        prometheus.wait_for("sum(ringmill_group_lag)", 70)
        ((labels, _),) = prometheus.series("ringmill_group_lag")
        assert (labels["group"], labels["topic"]) == (GROUP, "orders")

        queries = dashboard_queries()
        for name in set(
            METRIC.findall(" ".join(queries) + (MONITORING / "alerts.yml").read_text())
        ):
            assert prometheus.values(name), f"there is no series of {name}"
        wait_until("every panel has data", lambda: all(map(prometheus.values, queries)), 0.5)
        prometheus.wait_for("max(ringmill_cluster_under_replicated_partitions)", 0)
        prometheus.wait_for('absent(ALERTS{alertname=~"RingmillPartitions.*"})', 1)

        cluster.kill(3)
        for alert in ["PartitionsOffline", "PartitionsUnderReplicated", "BrokersDown"]:
            prometheus.wait_for(f'count(ALERTS{{alertname="Ringmill{alert}"}})', 1)
        prometheus.wait_for('count(ALERTS{alertname="RingmillNodeUnreachable"})', 1)
        prometheus.wait_for("max(ringmill_cluster_offline_partitions)", 1)
        prometheus.wait_for("sum(ringmill_leader_elections_total) > bool 0", 1)
        prometheus.wait_for("sum(ringmill_isr_shrinks_total) >= bool 3", 1)
        assert sorted(prometheus.values("up")) == [0, 1, 1]
