"""The rights to producers and transactions."""

from differential.codec import NO_ID
from differential.connection import request
from differential.producer import initialize
from differential.requests import (
    OFFSETS_TOPIC,
    offsets,
)
from differential.secured_stories.needs.table import Cases, needs
from differential.secured_stories.trial import Scene
from differential.talk import Topic


@needs("InitProducerId", "Topic-Write", also="Cluster-IdempotentWrite Transaction-Write")
def _(scene: Scene) -> Cases:
    return {
        "no transactional id": initialize(None),
        "a transactional id": initialize(scene.talk.name("producer")),
        "a hidden id": initialize(scene.hidden_name),
        "half a producer": initialize(None).but(producer_id=5),
    }


@needs("AddPartitionsToTxn", "Transaction-Write Topic-Write Cluster-ClusterAction")
def _(scene: Scene) -> Cases:
    topics = [{"name": topic.name, "partitions": [0]} for topic in scene.topics]
    one = scene.producer.add(scene.topic)
    transactions = [one.fields["transactions"][0] | {"topics": topics}]
    return {
        "a topic": one,
        "all kinds": one.but(v3_and_below_topics=topics, transactions=transactions),
        "an internal topic": scene.producer.add(Topic(OFFSETS_TOPIC, NO_ID)),
    }


@needs("AddOffsetsToTxn", "Transaction-Write Group-Read")
def _(scene: Scene) -> Cases:
    add = scene.producer.add_offsets
    return {"a group": add(scene.missing.name), "a hidden group": add(scene.hidden_name)}


@needs("TxnOffsetCommit", "Transaction-Write Group-Read Topic-Read")
def _(scene: Scene) -> Cases:
    scene.talk.prepare(scene.producer.add_offsets(scene.group))
    send = scene.producer.commit_offsets
    return {
        "a topic": send(scene.group, offsets(scene.topic, 2)),
        "all kinds": send(scene.group, *(offsets(topic, 2) for topic in scene.topics)),
        "a hidden group": send(scene.hidden_name, offsets(scene.topic, 2)),
    }


@needs("EndTxn", "Transaction-Write")
def _(scene: Scene) -> Cases:
    end = scene.producer.end(commit=True)
    return {"nothing open": end, "a hidden id": end.but(transactional_id=scene.hidden_name)}


@needs("WriteTxnMarkers", "Cluster-ClusterAction", also="Cluster-Alter")
def _(scene: Scene) -> Cases:
    topics = [{"name": topic.name, "partition_indexes": [0]} for topic in scene.topics]
    markers = [scene.producer.identity | {"topics": topics}]
    return {"all kinds": request("WriteTxnMarkers", markers=markers)}


@needs("DescribeTransactions", "Transaction-Describe", also="Topic-Describe")
def _(scene: Scene) -> Cases:
    every = request("DescribeTransactions", transactional_ids=scene.transactions)
    return {"an open one": scene.producer.describe(), "all kinds": every}


_TRANSACTIONS = "transaction_states", "transactional_id"


@needs("ListTransactions", "", also="Transaction-Describe", lists=_TRANSACTIONS)
def _(scene: Scene) -> Cases:
    return {f"with {len(scene.transactions)} names in use": request("ListTransactions")}
