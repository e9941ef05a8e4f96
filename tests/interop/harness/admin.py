"""Setting up topics, without the cost of a JVM."""

from collections.abc import Collection, Mapping
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition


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
