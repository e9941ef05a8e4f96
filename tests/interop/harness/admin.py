"""Setting up and looking at topics, groups and transactions, without the cost of a JVM."""

from collections.abc import Collection, Mapping
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType

from harness.processes import wait_until
from harness.records import Partition


def create_topics(
    bootstrap: str,
    names: Collection[str],
    partitions: int = 1,
    configs: Mapping[str, str] | None = None,
) -> None:
    """Returns once every partition's leader answers for it."""
    shape = {"num_partitions": partitions, "configs": dict(configs or {})}
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.create_topics(dict.fromkeys(names, shape))

    # Kafka names a leader a little before it leads, and a producer without idempotence would
    # reorder its batches by retrying the first. This lookup retries until all of them lead.
    every_partition = [TopicPartition(name, n) for name in names for n in range(partitions)]
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, allow_auto_create_topics=False)
    with closing(consumer):
        assert consumer.end_offsets(every_partition) == dict.fromkeys(every_partition, 0)


def end_offsets(bootstrap: str, topic: str) -> dict[Partition, int]:
    """The high watermarks."""
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, allow_auto_create_topics=False)
    with closing(consumer):
        numbers = sorted(consumer.partitions_for_topic(topic))
        assert numbers, f"there is no topic {topic}"
        ends = consumer.end_offsets([TopicPartition(topic, number) for number in numbers])
    return {Partition(topic, number): ends[TopicPartition(topic, number)] for number in numbers}


def topic_overrides(bootstrap: str, topic: str) -> dict[str, str]:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        described = admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    return {
        key: entry["value"]
        for key, entry in described["topic"][topic].items()
        if entry["config_source"] == "DYNAMIC_TOPIC_CONFIG"
    }


def set_topic_configs(bootstrap: str, topic: str, configs: Mapping[str, str]) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, dict(configs))])


def committed_offsets(bootstrap: str, group: str) -> dict[Partition, int]:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        offsets = admin.list_group_offsets(group)[group]
    return {Partition(*key): value.offset for key, value in offsets.items() if value.offset >= 0}


def ongoing_transactions(bootstrap: str) -> dict[str, set[str]]:
    """The topics in each open transaction, by its transactional id."""
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        listings = admin.list_transactions().values()
        names = [one.transactional_id for of_broker in listings for one in of_broker]
        descriptions = admin.describe_transactions(names)
    return {
        name: {partition.topic for partition in description.topic_partitions}
        for name, description in descriptions.items()
        if description.state == "Ongoing"
    }


def wait_until_complete(bootstrap: str, transactional_id: str) -> None:
    """Until the markers of its last transaction have been written."""
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:

        def complete() -> bool:
            state = admin.describe_transactions([transactional_id])[transactional_id].state
            return state in ("CompleteCommit", "CompleteAbort")

        wait_until(f"the transaction of {transactional_id} is complete", complete)
