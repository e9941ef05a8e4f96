"""MirrorMaker 2 moves topics, their configs and their groups' offsets from a real Kafka."""

from contextlib import closing
from random import Random

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.structs import OffsetAndMetadata

from harness import admin, samples
from harness.brokers import Broker
from harness.clients import CONFLUENT_KAFKA, FRANZ_GO
from harness.cluster import Cluster
from harness.connect import MirrorMaker
from harness.processes import LIMIT_S, wait_until
from harness.reader import Reader, read_all, values
from harness.records import Codec, Logs, Partition
from harness.streams import Stream
from harness.victims import ONE_COORDINATOR, the_transaction_coordinator
from harness.writer import TransactionalWriter

PARTITIONS = 3
CONFIGS = {
    "orders": {"retention.ms": "-1", "max.message.bytes": "2000000"},
    "profiles": {"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000"},
    "payments": {},
}
GROUP = "billing"


def mirrored(topic: str) -> str:
    return f"source.{topic}"


def fill(kafka: Broker) -> None:
    random, logs = Random(0), Logs()
    for number in range(PARTITIONS):
        logs[Partition("orders", number)] = samples.ordinary(random, 500) + samples.awkward(random)
        keyed = [record for record in samples.ordinary(random, 200) if record.key is not None]
        logs[Partition("profiles", number)] = keyed
    FRANZ_GO.driver.produce(kafka.bootstrap, {Codec.LZ4: logs})

    # Markers and aborted records are not mirrored, so offsets differ and must be translated.
    writer = TransactionalWriter(kafka.bootstrap, "payer")
    for round_number in range(6):
        for number in range(PARTITIONS):
            writer.write(Partition("payments", number), [b"%d" % round_number] * 3)
        (writer.abort if round_number % 2 else writer.commit)()


def wait_until_mirrored(kafka: Broker, cluster: Cluster, topic: str) -> None:
    original = read_all(kafka.bootstrap, topic)
    cluster.wait_until_in_sync(mirrored(topic))
    with Reader(cluster.bootstrap, mirrored(topic)) as reader:
        wait_until(
            f"{topic} is mirrored", lambda: len(values(reader.so_far())) >= len(values(original))
        )
        copy = reader.everything()
    assert {Partition(topic, one.number): records for one, records in copy.items()} == original


def wait_until_configured(cluster: Cluster, topic: str, configs: dict[str, str]) -> None:
    wait_until(
        f"{mirrored(topic)} has the configs {configs}",
        lambda: admin.topic_overrides(cluster.bootstrap, mirrored(topic)) == configs,
        0.3,
    )


def a_group_moves_over(kafka: Broker, cluster: Cluster) -> None:
    """It has read the payments so far, and at the target it reads only those that come later."""
    ends = admin.end_offsets(kafka.bootstrap, "payments")
    with closing(KafkaAdminClient(bootstrap_servers=kafka.bootstrap)) as client:
        offsets = {TopicPartition(*one): OffsetAndMetadata(ends[one], "", -1) for one in ends}
        wait_until(
            "Kafka has taken the offsets",
            lambda: (
                bool(client.alter_group_offsets(GROUP, offsets))
                and admin.committed_offsets(kafka.bootstrap, GROUP) == ends
            ),
        )
    wait_until(
        "the group's offsets are translated",
        lambda: len(admin.committed_offsets(cluster.bootstrap, GROUP)) == PARTITIONS,
        0.3,
    )

    writer = TransactionalWriter(kafka.bootstrap, "payer")
    for partition in ends:
        writer.write(partition, [b"later"])
    writer.commit()
    consumer = KafkaConsumer(
        mirrored("payments"),
        bootstrap_servers=cluster.bootstrap,
        group_id=GROUP,
        auto_offset_reset="none",
        isolation_level="read_committed",
        consumer_timeout_ms=LIMIT_S * 1000,
    )
    with closing(consumer):
        consumer.partitions_for_topic(mirrored("payments"))
        assert [next(consumer).value for _ in ends] == [b"later"] * PARTITIONS


def a_broker_dies_while_records_flow(kafka: Broker, cluster: Cluster) -> None:
    cluster.wait_until_in_sync(mirrored("live"))
    with (
        Stream(CONFLUENT_KAFKA, kafka.directory, kafka.bootstrap, "live", PARTITIONS) as stream,
        Reader(cluster.bootstrap, mirrored("live")) as reader,
    ):

        def wait_until_flowing() -> None:
            sent = len(stream.acknowledgements())
            wait_until("new records arrive", lambda: len(values(reader.so_far())) > sent)

        wait_until_flowing()
        victims = the_transaction_coordinator(cluster)
        cluster.kill(*victims)
        wait_until_flowing()
        cluster.restart(*victims)
        wait_until_flowing()
        stream.finish()
    wait_until_mirrored(kafka, cluster, "live")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_mirror_maker_brings_records_configs_and_offsets_from_kafka(
    new_kafka: Broker, new_cluster: Cluster
) -> None:
    kafka, cluster = new_kafka, new_cluster
    kafka.launch(ONE_COORDINATOR)
    cluster.start(ONE_COORDINATOR)
    kafka.wait_until_ready()
    for topic, configs in {**CONFIGS, "live": {}}.items():
        admin.create_topics(kafka.bootstrap, [topic], PARTITIONS, configs)
    fill(kafka)

    with MirrorMaker(kafka.bootstrap, cluster, "mirror-maker"):
        for topic, configs in CONFIGS.items():
            wait_until_mirrored(kafka, cluster, topic)
            wait_until_configured(cluster, topic, configs)
        a_group_moves_over(kafka, cluster)

        changed = {**CONFIGS["orders"], "segment.ms": "86400000", "retention.ms": "604800001"}
        admin.set_topic_configs(kafka.bootstrap, "orders", changed)
        wait_until_configured(cluster, "orders", changed)

        a_broker_dies_while_records_flow(kafka, cluster)
