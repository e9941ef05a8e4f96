"""The rights to the cluster as a whole."""

from collections.abc import Callable

from differential.codec import NO_ID
from differential.connection import Request, request
from differential.requests import (
    MADE_UP_ID,
    PATIENT_MS,
)
from differential.scram import account
from differential.secured import ANY, LITERAL, acl, plain
from differential.secured_stories.needs.table import Cases, as_a_whole, needs
from differential.secured_stories.trial import Scene
from differential.story import LISTENERS
from differential.talk import Topic


def _on_cluster(rights: str, one: Callable[[Topic], Request]) -> None:
    def requests(scene: Scene) -> Cases:
        return {"a hidden topic": one(scene.hidden), "a missing topic": one(scene.missing)}

    needs(one(Topic("", NO_ID)).api, rights)(requests)


def _elect(topic: Topic) -> Request:
    wanted = [{"topic": topic.name, "partitions": [0]}]
    return request("ElectLeaders", topic_partitions=wanted, timeout_ms=PATIENT_MS)


def _reassign(topic: Topic) -> Request:
    topics = [{"name": topic.name, "partitions": [{"replicas": [1]}]}]
    return request("AlterPartitionReassignments", topics=topics, timeout_ms=PATIENT_MS)


def _reassignments(topic: Topic) -> Request:
    topics = [{"name": topic.name, "partition_indexes": [0]}]
    return request("ListPartitionReassignments", topics=topics)


def _log_dirs(topic: Topic) -> Request:
    return request("DescribeLogDirs", topics=[{"topic": topic.name, "partitions": [0]}])


def _move(topic: Topic) -> Request:
    dirs = [{"path": "/no-such-directory", "topics": [{"name": topic.name, "partitions": [0]}]}]
    return request("AlterReplicaLogDirs", dirs=dirs)


_on_cluster("Cluster-Alter", _elect)
_on_cluster("Cluster-Alter", _reassign)
_on_cluster("Cluster-Alter", _move)
_on_cluster("Cluster-Describe", _reassignments)
_on_cluster("Cluster-Describe", _log_dirs)
as_a_whole("Cluster-Alter", request("UnregisterBroker", broker_id=2))

_FILTER = {
    "resource_type_filter": ANY,
    "pattern_type_filter": LITERAL,
    "resource_name_filter": "of-no-use",
    "principal_filter": None,
    "host_filter": None,
    "operation": ANY,
    "permission_type": ANY,
}
_QUOTA = {"entity": [{"entity_type": "user", "entity_name": "ann"}]}
as_a_whole("Cluster-Describe", request("DescribeAcls", **_FILTER))
as_a_whole("Cluster-Alter", request("CreateAcls", creations=[acl("Group-Read", "ann", "ann")]))
as_a_whole("Cluster-Alter", request("DeleteAcls", filters=[_FILTER]))
as_a_whole("Cluster-DescribeConfigs", request("DescribeClientQuotas"))
as_a_whole("Cluster-AlterConfigs", request("AlterClientQuotas", entries=[_QUOTA]))
as_a_whole("Cluster-Describe", request("DescribeUserScramCredentials", users=[{"name": "none"}]))
as_a_whole("Cluster-Alter", request("AlterUserScramCredentials", upsertions=[account("ann")]))

_VOTER = {"cluster_id": None, "voter_id": 1, "voter_directory_id": MADE_UP_ID}
_QUORUM = [{"topic_name": "__cluster_metadata", "partitions": [{}]}]
_CLUSTER = request("DescribeCluster", include_cluster_authorized_operations=True)
as_a_whole("", _CLUSTER, also="Cluster-Describe")
as_a_whole("Cluster-Alter", _CLUSTER.but(endpoint_type=2), listener="controller")
for _listener in LISTENERS:
    for _rights, _request in [
        ("", request("ApiVersions", client_software_name="a", client_software_version="1")),
        ("", request("SaslHandshake", mechanism="OTHER")),
        ("", plain("nobody")),
        ("Cluster-Describe", request("DescribeQuorum", topics=_QUORUM)),
        ("Cluster-Alter", request("AddRaftVoter", timeout_ms=PATIENT_MS, **_VOTER)),
        ("Cluster-Alter", request("RemoveRaftVoter", **_VOTER)),
    ]:
        as_a_whole(_rights, _request, listener=_listener)
