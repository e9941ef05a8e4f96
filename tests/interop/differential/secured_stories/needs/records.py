"""The rights to writing and reading records."""

from differential.batches import batch
from differential.connection import Request, request
from differential.requests import (
    LATEST,
    delete_records,
    describe_producers,
    fetch,
    fetched,
    list_offsets,
    produce,
    produce_many,
    produced,
)
from differential.secured_stories.needs.table import Cases, by_topic, needs
from differential.secured_stories.trial import Scene
from differential.talk import Topic


@needs("Produce", "Topic-Write", also="Transaction-Write")
def _(scene: Scene) -> Cases:
    every = produce_many(*(produced(topic, (0, batch())) for topic in scene.topics))
    # At an epoch that the coordinator does not know, so that it is never written.
    in_transaction = scene.producer.write(scene.topic, producer_epoch=scene.producer.epoch + 1)
    return {
        "a topic": produce(scene.topic, batch()),
        "all kinds": every,
        "a missing partition": produce(scene.hidden, batch(), 1),
        "a damaged batch": produce(scene.hidden, batch(crc=0)),
        "a transactional id alone": produce(scene.topic, batch()).but(transactional_id="any"),
        "a transaction": in_transaction,
        "a transaction on a hidden topic": scene.producer.write(scene.hidden),
        "a transaction with no id": scene.producer.write(scene.hidden).but(transactional_id=None),
    }


@needs("Fetch", "Topic-Read", also="Cluster-ClusterAction")
def _(scene: Scene) -> Cases:
    topics = [fetched(topic, [0]) for topic in scene.topics]
    as_replica = fetch(scene.missing)
    if scene.talk.versions["Fetch"] < 15:
        as_replica = as_replica.but(replica_id=2)
    else:
        as_replica = as_replica.but(replica_state={"replica_id": 2, "replica_epoch": 1})
    return {
        "a topic": fetch(scene.topic),
        # Apart, since Kafka sorts the failures by their cause.
        "those that exist": request("Fetch", topics=topics[::2]),
        "those that do not": request("Fetch", topics=topics[1::2]),
        "opening a session": fetch(scene.hidden).but(session_epoch=0),
        "as a replica": as_replica,
    }


@needs("ListOffsets", "Topic-Describe", also="Cluster-ClusterAction")
def _(scene: Scene) -> Cases:
    latest = list_offsets(scene.topic, LATEST)
    topics = [list_offsets(topic, LATEST).fields["topics"][0] for topic in scene.topics]
    return {
        "a topic": latest,
        "all kinds": latest.but(topics=topics),
        "as a replica": latest.but(replica_id=2),
        "an unknown time": list_offsets(scene.hidden, -99),
    }


def _epoch_end(topic: Topic) -> Request:
    topics = [{"topic": topic.name, "partitions": [{"partition": 0}]}]
    return request("OffsetForLeaderEpoch", topics=topics)


by_topic("OffsetForLeaderEpoch", "Topic-Describe", _epoch_end, also="Cluster-ClusterAction")
by_topic("DeleteRecords", "Topic-Delete", lambda topic: delete_records(topic, 0))
by_topic("DescribeProducers", "Topic-Read", describe_producers)
