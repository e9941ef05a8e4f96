"""Where replicas go, which of them leads, and which of them a consumer reads."""

import json
import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from harness.clients import FRANZ_GO
from harness.cluster import Cluster
from harness.load import Load
from harness.processes import wait_until
from harness.records import Codec, Partition, Record
from harness.tool_shell import ToolShell

PARTITION_LINE = re.compile(r"Partition: (\d+)\s+Leader: (\d+)\s+Replicas: (\S+)\s+Isr: (\S+)")


@dataclass
class Described:
    leader: int
    replicas: list[int]
    isr: set[int]


def create(shell: ToolShell, cluster: Cluster, topic: str, partitions: int, replicas: int) -> None:
    shape = f"--partitions {partitions} --replication-factor {replicas}"
    shell.output(cluster.bootstrap, f"kafka-topics --create --topic {topic} {shape}")
    cluster.wait_until_in_sync(topic)


def describe(shell: ToolShell, cluster: Cluster, topic: str) -> dict[int, Described]:
    def ids(text: str) -> list[int]:
        return [int(word) for word in text.split(",")]

    output = shell.output(cluster.bootstrap, f"kafka-topics --describe --topic {topic}")
    return {
        int(number): Described(int(leader), ids(replicas), set(ids(isr)))
        for number, leader, replicas, isr in PARTITION_LINE.findall(output)
    }


def test_kafka_topics_shows_the_first_live_replica_leading(new_cluster: Cluster) -> None:
    cluster = new_cluster
    cluster.start({"auto.leader.rebalance.enable": "false"}, brokers=4, dedicated_controller=True)
    with ToolShell() as shell:
        create(shell, cluster, "orders", partitions=4, replicas=4)
        predicted = describe(shell, cluster, "orders")
        assert sorted(state.leader for state in predicted.values()) == cluster.brokers
        assert all(state.leader == state.replicas[0] for state in predicted.values())

        with Load(cluster, "orders") as load:
            load.wait_until_flowing()
            for verb, broker in [("stop", 1), ("stop", 2), ("start", 1), ("start", 2), ("stop", 3)]:
                if verb == "stop":
                    cluster.nodes[broker].stop()
                else:
                    cluster.restart(broker)
                cluster.wait_until_in_sync("orders")
                load.wait_until_flowing()

                for state in predicted.values():
                    state.isr = set(cluster.running_brokers())
                    if state.leader not in state.isr:
                        state.leader = next(one for one in state.replicas if one in state.isr)
                assert describe(shell, cluster, "orders") == predicted, f"after {verb} {broker}"
            load.finish()


def test_kafka_topics_spreads_replicas_and_leaders_evenly(new_cluster: Cluster) -> None:
    cluster = new_cluster
    cluster.start(brokers=4, dedicated_controller=True)
    with ToolShell() as shell:
        create(shell, cluster, "orders", partitions=16, replicas=3)
        states = describe(shell, cluster, "orders").values()

    assert all(len(state.isr) == 3 for state in states)
    assert Counter(state.leader for state in states) == dict.fromkeys(cluster.brokers, 4)
    replicas = Counter(replica for state in states for replica in state.replicas)
    assert replicas == dict.fromkeys(cluster.brokers, 12)


def test_a_consumer_reads_from_the_follower_in_its_rack(new_cluster: Cluster) -> None:
    cluster = new_cluster
    selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    cluster.start({"replica.selector.class": selector}, racks=True)
    cluster.create_topic("orders", [[1, 2, 3]])
    values = [b"%01000d" % number for number in range(500)]
    logs = {Partition("orders", 0): [Record(1, None, value) for value in values]}
    FRANZ_GO.driver.produce(cluster.bootstrap, {Codec.NONE: logs})

    received_bytes: dict[int, int] = {}

    def count_bytes(statistics: str) -> None:
        brokers = json.loads(statistics)["brokers"].values()
        received_bytes.update({broker["nodeid"]: broker["rxbytes"] for broker in brokers})

    config = {
        "bootstrap.servers": cluster.bootstrap,
        "client.rack": "RACK3",
        "group.id": "unused",
        "enable.auto.commit": False,
        "statistics.interval.ms": 100,
        "stats_cb": count_bytes,
    }
    read: list[bytes] = []
    total_bytes = sum(map(len, values))
    with closing(Consumer(config)) as consumer:

        def has_read_all() -> bool:
            read.extend(message.value() for message in consumer.consume(len(values), 0.1))
            return len(read) >= len(values) and sum(received_bytes.values()) > total_bytes

        consumer.assign([TopicPartition("orders", 0, OFFSET_BEGINNING)])
        wait_until("the consumer has read every record", has_read_all)

    assert read == values
    assert received_bytes[3] > total_bytes > 10 * received_bytes[1]
