"""Setting up topics, without the cost of a JVM."""

from collections.abc import Collection, Mapping

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from harness.processes import LIMIT_S, wait_until


def create_topics(
    bootstrap: str,
    names: Collection[str],
    partitions: int = 1,
    configs: Mapping[str, str] | None = None,
) -> None:
    """Returns once every partition's leader answers for it.

    Kafka names a leader a little before that, and a producer without idempotence would reorder
    its batches by retrying the first.
    """
    admin = AdminClient({"bootstrap.servers": bootstrap})
    topics = [NewTopic(name, partitions, config=dict(configs or {})) for name in names]
    for creation in admin.create_topics(topics).values():
        creation.result(LIMIT_S)

    def listed() -> bool:
        return admin.list_topics(timeout=LIMIT_S).topics.keys() >= set(names)

    def led() -> bool:
        ends = {
            TopicPartition(name, number): OffsetSpec.latest()
            for name in names
            for number in range(partitions)
        }
        return all(end.exception(LIMIT_S) is None for end in admin.list_offsets(ends).values())

    wait_until("the new topics are listed", listed)
    wait_until("their leaders answer", led)
