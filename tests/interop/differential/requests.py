"""Requests that several stories make. Each names a topic in both ways, so it fits any version."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from differential.codec import Fields
from differential.connection import Request, request
from differential.talk import Talk, Topic

PATIENT_MS = 60_000
MADE_UP_ID = UUID(int=0x1234_5678_9ABC)
EARLIEST, LATEST, LARGEST_TIME = -2, -1, -3
READ_COMMITTED = 1
OFFSETS_TOPIC = "__consumer_offsets"


def missing(talk: Talk) -> Topic:
    return Topic(talk.name("missing"), MADE_UP_ID)


def existing(talk: Talk, name: str) -> Topic:
    (topic,) = talk.prepare(request("Metadata", topics=[{"name": name}]).at(12))["topics"]
    return Topic(name, topic["topic_id"])


def produce(topic: Topic, records: bytes | None, partition: int = 0) -> Request:
    return produce_many(produced(topic, (partition, records)))


def produce_many(*topics: Fields) -> Request:
    return request("Produce", acks=-1, timeout_ms=PATIENT_MS, topic_data=list(topics))


def produced(topic: Topic, *partitions: tuple[int, bytes | None]) -> Fields:
    data = [{"index": index, "records": records} for index, records in partitions]
    return {"name": topic.name, "topic_id": topic.id, "partition_data": data}


def fetch(topic: Topic, offset: int = 0, partition: int = 0, **fields: Any) -> Request:
    """`fields` are the partition's."""
    return request("Fetch", topics=[fetched(topic, [partition], fetch_offset=offset, **fields)])


def fetched(topic: Topic, partitions: Sequence[int], **fields: Any) -> Fields:
    wanted = [{"partition": p, "partition_max_bytes": 1 << 20} | fields for p in partitions]
    return {"topic": topic.name, "topic_id": topic.id, "partitions": wanted}


def list_offsets(topic: Topic, timestamp: int, *partitions: int, **fields: Any) -> Request:
    wanted = [{"partition_index": p, "timestamp": timestamp} | fields for p in partitions or [0]]
    topics = [{"name": topic.name, "partitions": wanted}]
    return request("ListOffsets", replica_id=-1, topics=topics, timeout_ms=PATIENT_MS)


def delete_records(topic: Topic, offset: int, *partitions: int) -> Request:
    cuts = [{"partition_index": p, "offset": offset} for p in partitions or [0]]
    topics = [{"name": topic.name, "partitions": cuts}]
    return request("DeleteRecords", topics=topics, timeout_ms=PATIENT_MS)


def offsets(topic: Topic, offset: int, *partitions: int, **fields: Any) -> Fields:
    """A topic of either kind of commit. `fields` are each partition's."""
    each = [{"partition_index": p, "committed_offset": offset} | fields for p in partitions or [0]]
    return {"name": topic.name, "topic_id": topic.id, "partitions": each}


def commit(group: str, *topics: Fields) -> Request:
    return request("OffsetCommit", group_id=group, topics=list(topics))


def fetch_offsets(group: str, topic: Topic | None, *partitions: int, **member: Any) -> Request:
    """With no topic, all that the group has."""
    topics = topic and [{"name": topic.name, "partition_indexes": list(partitions or [0])}]
    one_group = {"group_id": group, "topics": topics}
    return request("OffsetFetch", groups=[one_group | member], **one_group)


def delete_offsets(group: str, topic: Topic, *partitions: int) -> Request:
    wanted = [{"partition_index": p} for p in partitions or [0]]
    topics = [{"name": topic.name, "partitions": wanted}]
    return request("OffsetDelete", group_id=group, topics=topics)


def describe_producers(topic: Topic, *partitions: int) -> Request:
    topics = [{"name": topic.name, "partition_indexes": list(partitions or [0])}]
    return request("DescribeProducers", topics=topics)
