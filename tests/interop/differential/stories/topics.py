"""Creating, growing, describing and deleting topics."""

from typing import Any

from differential.codec import NO_ID, Fields
from differential.connection import Request, request
from differential.requests import MADE_UP_ID, OFFSETS_TOPIC, PATIENT_MS, missing
from differential.story import story
from differential.talk import Talk


def _metadata(*names: str) -> Request:
    topics = [{"name": name} for name in names]
    return request("Metadata", topics=topics, allow_auto_topic_creation=False)


@story("CreateTopics")
def creating_topics(talk: Talk) -> None:
    def new(name: str, partitions: int = 1, factor: int = 1, **fields: Any) -> Fields:
        sizes = {"num_partitions": partitions, "replication_factor": factor}
        return {"name": talk.name(name)} | sizes | fields

    def placed(name: str, replicas: dict[int, list[int]], partitions: int = -1) -> Fields:
        each = [{"partition_index": p, "broker_ids": ids} for p, ids in replicas.items()]
        return new(name, partitions, -1, assignments=each)

    def configured(name: str, key: str, value: str | None) -> Fields:
        return new(name, configs=[{"name": key, "value": value}])

    made = [new("two", 2), new("defaults", -1, -1), placed("placed", {0: [1], 1: [1]})]
    made += new("a.b"), configured("configured", "retention.ms", "1000")
    talk.ask("only validating", request("CreateTopics", topics=made, validate_only=True))
    talk.ask("creating", request("CreateTopics", topics=made))
    talk.catch_up()
    talk.ask("created", _metadata(*(topic["name"] for topic in made)))
    for case, topics in {
        "one that exists": [new("two")],
        "a colliding name": [new("a_b")],
        "a name twice": [new("twice"), new("twice")],
        "illegal names": [new("x") | {"name": n} for n in ("", ".", "..", "a b", "é", "x" * 250)],
        "reserved names": [new("x") | {"name": n} for n in ("__cluster_metadata", OFFSETS_TOPIC)],
        "wrong counts of partitions": [new("zero", 0), new("negative", -2)],
        "too many partitions": [new("many", 10_001)],
        "wrong factors": [new("zero", 1, 0), new("negative", 1, -2), new("high", 1, 2)],
        "a count and an assignment": [placed("both", {0: [1]}, partitions=1)],
        "an unknown broker": [placed("unknown", {0: [2]})],
        "a broker twice": [placed("twice", {0: [1, 1]})],
        "no replicas": [placed("none", {0: []})],
        "a gap in an assignment": [placed("gap", {0: [1], 2: [1]})],
        "an unknown config": [configured("unknown", "no.such.key", "1")],
        "a config that is no number": [configured("word", "retention.ms", "soon")],
        "a config out of range": [configured("small", "segment.bytes", "1")],
        "a null config": [configured("null", "retention.ms", None)],
        "no topics": [],
    }.items():
        talk.ask(case, request("CreateTopics", topics=topics))


@story("CreatePartitions")
def growing_topics(talk: Talk) -> None:
    topic = talk.topic(partitions=2)

    def grow(count: int, *replicas: list[int], names: tuple[str, ...] = (topic.name,)) -> Request:
        assignments = [{"broker_ids": ids} for ids in replicas] or None
        topics = [{"name": name, "count": count, "assignments": assignments} for name in names]
        return request("CreatePartitions", topics=topics, timeout_ms=PATIENT_MS)

    for case, wanted in {
        "only validating": grow(9).but(validate_only=True),
        "growing": grow(3),
        "with an assignment": grow(4, [1]),
        "the same count": grow(4),
        "fewer": grow(1),
        "a negative count": grow(-1),
        "too few assignments": grow(6, [1]),
        "an unknown broker": grow(5, [2]),
        "a broker twice": grow(5, [1, 1]),
        "no replicas": grow(5, []),
        "an unknown topic": grow(5, names=(missing(talk).name,)),
        "a topic twice": grow(5, names=(topic.name, topic.name)),
        "no topics": grow(5, names=()),
        "an internal topic": grow(9, names=(OFFSETS_TOPIC,)).but(validate_only=True),
    }.items():
        talk.ask(case, wanted)
    talk.catch_up()
    talk.ask("grown", _metadata(topic.name))


@story("DeleteTopics")
def deleting_topics(talk: Talk) -> None:
    first, second = talk.topic("first"), talk.topic("second")

    def delete(*topics: Fields) -> Request:
        names = [topic["name"] for topic in topics if "name" in topic]
        return request(
            "DeleteTopics", topics=list(topics), topic_names=names, timeout_ms=PATIENT_MS
        )

    for case, wanted in {
        "a name twice": delete({"name": first.name}, {"name": first.name}),
        "by name": delete({"name": first.name}, {"name": missing(talk).name}),
        "again": delete({"name": first.name}),
        "illegal names": delete({"name": ""}, {"name": "a b"}),
        "the metadata log": delete({"name": "__cluster_metadata"}),
        "an unknown id": delete({"topic_id": MADE_UP_ID}),
        "neither a name nor an id": delete({"topic_id": NO_ID}),
        "an id twice": delete({"topic_id": second.id}, {"topic_id": second.id}),
        "no topics": delete(),
        "a name with an id": delete({"name": second.name, "topic_id": second.id}),
        "a name and its id": delete({"name": second.name}, {"topic_id": second.id}),
        "by id": delete({"topic_id": second.id}),
    }.items():
        talk.ask(case, wanted)
    talk.catch_up()
    talk.ask("deleted", _metadata(first.name, second.name))


@story("Metadata")
def metadata(talk: Talk) -> None:
    topic = talk.topic(partitions=2)
    everything = request("Metadata", topics=None)
    talk.ask_for_list("a null list", everything, "topics", "name")
    talk.ask_for_list("an empty list", everything.but(topics=[]), "topics", "name")
    operations = {f"include_{what}_authorized_operations": True for what in ("cluster", "topic")}
    for case, wanted in {
        "a topic": _metadata(topic.name),
        "a topic twice": _metadata(topic.name, topic.name),
        "internal topics": _metadata(OFFSETS_TOPIC, "__transaction_state"),
        "illegal names": _metadata("", "a b", "x" * 250),
        "illegal names to create": _metadata("", "a b").but(allow_auto_topic_creation=True),
        "operations": _metadata(topic.name).but(**operations),
    }.items():
        talk.ask(case, wanted)
    if talk.versions["Metadata"] >= 4:
        talk.ask("an unknown topic", _metadata(missing(talk).name).but(**operations))
    if talk.versions["Metadata"] >= 10:
        for case, topics in {
            "an id": [{"name": None, "topic_id": topic.id}],
            "an id with an empty name": [{"name": "", "topic_id": topic.id}],
            "an unknown id": [{"name": None, "topic_id": MADE_UP_ID}],
            "an id beside a name": [{"name": None, "topic_id": topic.id}, {"name": OFFSETS_TOPIC}],
            "neither a name nor an id": [{"name": None}],
        }.items():
            talk.ask(case, _metadata().but(topics=topics))
    talk.ask("creating a topic", _metadata(talk.name("new")).but(allow_auto_topic_creation=True))
    talk.ask("created", _metadata(talk.name("new")), until=lambda a: a["topics"][0]["partitions"])


@story("DescribeTopicPartitions")
def pages_of_partitions(talk: Talk) -> None:
    a, b = talk.topic("a", partitions=3).name, talk.topic("b", partitions=2).name

    def describe(*names: str, limit: int = 2000, at: tuple[str, int] | None = None) -> Request:
        return request(
            "DescribeTopicPartitions",
            topics=[{"name": name} for name in names],
            response_partition_limit=limit,
            cursor=at and {"topic_name": at[0], "partition_index": at[1]},
        )

    for case, wanted in {
        "two topics": describe(b, a),
        "a topic twice": describe(a, a),
        "an internal topic": describe(OFFSETS_TOPIC),
        "unknown and illegal names": describe(a, missing(talk).name, "z z"),
        **{f"a limit of {limit}": describe(a, b, limit=limit) for limit in (-1, 0, 1, 3, 4, 5)},
        **{f"from partition {p}": describe(a, b, at=(a, p)) for p in (-1, 1, 3, 9)},
        "from the second topic": describe(a, b, at=(b, 1)),
        "from a topic not asked for": describe(a, at=(b, 0)),
        "all, from a topic": describe(limit=1, at=(a, 1)),
    }.items():
        talk.ask(case, wanted)
