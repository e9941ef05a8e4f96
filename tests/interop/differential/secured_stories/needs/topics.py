"""The rights to topics and configs."""

from typing import Any

from differential.codec import NO_ID, Fields
from differential.connection import Request, request
from differential.requests import (
    MADE_UP_ID,
    PATIENT_MS,
)
from differential.secured_stories.needs.table import Cases, as_a_whole, by_topic, needs
from differential.secured_stories.trial import Scene
from differential.talk import Topic

_CONFIG_TYPES = {"topic": 2, "broker": 4, "metrics": 16, "group": 32}


@needs("Metadata", "Topic-Describe", also="Cluster-Describe", lists=("topics", "name"))
def _(scene: Scene) -> Cases:
    version = scene.talk.versions["Metadata"]
    # Before version 4, a missing topic would be created.
    topics = scene.topics if version >= 4 else [scene.topic, *scene.topics[2:]]
    usual = request(
        "Metadata",
        allow_auto_topic_creation=False,
        include_topic_authorized_operations=True,
        include_cluster_authorized_operations=True,
    )
    cases = {
        "a topic": usual.but(topics=[{"name": scene.topic.name}]),
        "all kinds": usual.but(topics=[{"name": topic.name} for topic in topics]),
        "every topic": usual.but(topics=None if version else []),
        # Its name is illegal, so the right to create it is asked for, and it is not created.
        "creating": request("Metadata", topics=[{"name": scene.talk.name("a b")}]),
    }
    if version >= 12:
        cases["by id"] = usual.but(topics=[{"name": None, "topic_id": t.id} for t in topics])
    return cases


@needs("DescribeTopicPartitions", "Topic-Describe", lists=("topics", "name"))
def _(scene: Scene) -> Cases:
    usual = request("DescribeTopicPartitions", cursor=None)
    every = usual.but(topics=[{"name": topic.name} for topic in scene.topics])
    return {
        "a topic": usual.but(topics=[{"name": scene.topic.name}]),
        "all kinds": every,
        "every topic": usual,
        "a short page": every.but(response_partition_limit=1),
    }


@needs("CreateTopics", "Topic-Create", also="Cluster-Create Topic-DescribeConfigs")
def _(scene: Scene) -> Cases:
    def create(*names: str) -> Request:
        topics = [{"name": name, "num_partitions": 1, "replication_factor": 1} for name in names]
        return request("CreateTopics", topics=topics, validate_only=True)

    return {
        "a topic": create(scene.missing.name),
        "all kinds": create(*(topic.name for topic in scene.topics)),
        "a name twice": create(scene.hidden.name, scene.hidden.name),
        "an illegal name": create("a b"),
    }


def _growth(topic: Topic) -> Request:
    topics = [{"name": topic.name, "count": 2, "assignments": None}]
    return request("CreatePartitions", topics=topics, validate_only=True, timeout_ms=PATIENT_MS)


by_topic("CreatePartitions", "Topic-Alter", _growth)


@needs("DeleteTopics", "Topic-Delete", also="Topic-Describe", changes_metadata=True)
def _(scene: Scene) -> Cases:
    def delete(*topics: Topic) -> Request:
        names = [topic.name for topic in topics]
        by_name = [{"name": name} for name in names]
        return request("DeleteTopics", topic_names=names, topics=by_name, timeout_ms=PATIENT_MS)

    cases = {"a missing topic": delete(scene.missing), "a name twice": delete(*[scene.hidden] * 2)}
    if scene.talk.versions["DeleteTopics"] >= 6:
        ids = [scene.talk.topic("by-id").id, scene.hidden.id, MADE_UP_ID, NO_ID]
        cases["by id"] = delete().but(topics=[{"name": None, "topic_id": it} for it in ids])
    return cases | {"all kinds": delete(*scene.topics)}


def _configs(api: str, scene: Scene, each: Fields, **fields: Any) -> Cases:
    def about(kind: str, *names: str) -> Request:
        resources = [{"resource_type": _CONFIG_TYPES[kind], "resource_name": n} for n in names]
        return request(api, resources=[resource | each for resource in resources], **fields)

    return {
        "a topic": about("topic", scene.topic.name),
        "all kinds": about("topic", *(topic.name for topic in scene.topics), "a b"),
        "groups": about("group", scene.missing.name, scene.hidden_name),
        "brokers": about("broker", "", "1"),
        "metrics": about("metrics", "any"),
    }


@needs("DescribeConfigs", "Topic-DescribeConfigs", also="Cluster-DescribeConfigs")
def _(scene: Scene) -> Cases:
    return _configs("DescribeConfigs", scene, {"configuration_keys": ["retention.ms"]})


@needs("AlterConfigs", "Topic-AlterConfigs", also="Cluster-AlterConfigs")
def _(scene: Scene) -> Cases:
    return _configs("AlterConfigs", scene, {}, validate_only=True)


@needs("IncrementalAlterConfigs", "Topic-AlterConfigs", also="Cluster-AlterConfigs")
def _(scene: Scene) -> Cases:
    cases = _configs("IncrementalAlterConfigs", scene, {}, validate_only=True)
    loggers = [{"resource_type": 8, "resource_name": "1"}]
    return cases | {"loggers": request("IncrementalAlterConfigs", resources=loggers)}


as_a_whole("Cluster-DescribeConfigs", request("ListConfigResources", resource_types=[4]))
