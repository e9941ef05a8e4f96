"""Moving replicas, electing leaders and unregistering brokers, as far as one broker can show."""

from differential.codec import Fields
from differential.connection import Request, request
from differential.requests import PATIENT_MS, missing
from differential.story import story
from differential.talk import Talk, Topic

_PREFERRED, _UNCLEAN = 0, 1


@story("ListPartitionReassignments")
def reassignments(talk: Talk) -> None:
    named = [{"name": t.name, "partition_indexes": [0, 1]} for t in (talk.topic(), missing(talk))]
    for case, topics in {"all": None, "none": [], "some": named}.items():
        talk.ask(case, request("ListPartitionReassignments", topics=topics))


@story("AlterPartitionReassignments")
def reassigning(talk: Talk) -> None:
    def alter(topic: Topic, *changes: tuple[int, list[int] | None]) -> Request:
        partitions = [{"partition_index": index, "replicas": ids} for index, ids in changes]
        topics = [{"name": topic.name, "partitions": partitions}]
        return request("AlterPartitionReassignments", topics=topics, timeout_ms=PATIENT_MS)

    topic = talk.topic(partitions=2)
    cases: dict[str, list[int] | None] = {
        "where it is": [1],
        "cancelling nothing": None,
        "no replicas": [],
        "an unknown broker": [2],
        "a known and an unknown broker": [1, 2],
        "a negative broker": [-1],
        "one broker for two replicas": [1, 1],
    }
    for case, replicas in cases.items():
        change = alter(topic, (0, replicas))
        talk.ask(case, change)
        talk.ask(f"{case}, keeping the factor", change.but(allow_replication_factor_change=False))
    talk.ask("good and bad partitions", alter(topic, (0, [1]), (1, [2]), (2, [1]), (-1, None)))
    talk.ask("an unknown topic", alter(missing(talk), (0, [1]), (1, None)))
    talk.ask("no partitions", alter(topic))
    talk.ask("no topics", request("AlterPartitionReassignments", timeout_ms=PATIENT_MS))
    talk.ask("afterwards", request("ListPartitionReassignments", topics=None))


@story("ElectLeaders")
def electing(talk: Talk) -> None:
    topic = talk.topic(partitions=2)
    cases: dict[str, list[Fields]] = {
        "partitions that have their leaders": [{"topic": topic.name, "partitions": [0, 1]}],
        "unknown partitions": [{"topic": topic.name, "partitions": [0, 2, -1]}],
        "an unknown topic": [{"topic": missing(talk).name, "partitions": [0]}],
        "no partitions": [{"topic": topic.name, "partitions": []}],
        "no topics": [],
    }
    for election_type in (_PREFERRED, _UNCLEAN):
        elect = request("ElectLeaders", election_type=election_type, timeout_ms=PATIENT_MS)
        for case, topics in cases.items():
            talk.ask(f"{case}, type {election_type}", elect.but(topic_partitions=topics))
        everything = elect.but(topic_partitions=None)
        talk.ask_for_list(
            f"all, type {election_type}", everything, "replica_election_results", "topic"
        )
    talk.ask(
        "an unknown type", elect.but(election_type=2, topic_partitions=cases["unknown partitions"])
    )


@story("UnregisterBroker")
def unregistering(talk: Talk) -> None:
    # Kafka would unregister its one running broker too, and be of no use to later stories.
    for broker in (2, -1):
        talk.ask(f"unknown broker {broker}", request("UnregisterBroker", broker_id=broker))


@story("AlterReplicaLogDirs")
def moving_between_directories(talk: Talk) -> None:
    def alter(path: str, topic: Topic, *partitions: int) -> Request:
        topics = [{"name": topic.name, "partitions": list(partitions)}]
        return request("AlterReplicaLogDirs", dirs=[{"path": path, "topics": topics}])

    topic = talk.topic(partitions=2)
    (directory,) = talk.prepare(request("DescribeLogDirs", topics=None))["results"]
    path = directory["log_dir"]
    talk.ask("where they are", alter(path, topic, 0, 1))
    talk.ask("an unknown directory", alter(f"{path}-other", topic, 0))
    talk.ask("a relative path", alter("data", topic, 0))
    talk.ask("an unknown partition", alter(path, topic, 0, 2))
    talk.ask("an unknown topic", alter(path, missing(talk), 0))
    talk.ask("an unknown topic and directory", alter(f"{path}-other", missing(talk), 0))
    talk.ask("no partitions", alter(path, topic))
    talk.ask("no directories", request("AlterReplicaLogDirs"))
