"""The cluster and its quorum on both listeners, and what holds for every API alike."""

from differential.codec import NO_ID, layout, oldest_version
from differential.connection import Request, request
from differential.requests import MADE_UP_ID, PATIENT_MS
from differential.story import story
from differential.talk import Talk

_METADATA_LOG = "__cluster_metadata"


def _api_versions(talk: Talk) -> None:
    for name, version in [("name", "1.0-a"), ("", "1"), ("a b", "1"), ("name", "1."), ("é", "1")]:
        software = {"client_software_name": name, "client_software_version": version}
        talk.ask(f"from {name!r} {version!r}", request("ApiVersions", **software))


def _describe_cluster(talk: Talk) -> None:
    for endpoint_type in range(4):
        describe = request("DescribeCluster", endpoint_type=endpoint_type)
        talk.ask(f"endpoints of type {endpoint_type}", describe)
        more = describe.but(include_cluster_authorized_operations=True, include_fenced_brokers=True)
        talk.ask(f"all about endpoints of type {endpoint_type}", more)


def _quorum(talk: Talk) -> None:
    def describe(name: str, *partitions: int) -> Request:
        wanted = [{"partition_index": partition} for partition in partitions]
        return request("DescribeQuorum", topics=[{"topic_name": name, "partitions": wanted}])

    talk.ask("the metadata log", describe(_METADATA_LOG, 0))
    talk.ask("another partition", describe(_METADATA_LOG, 1))
    talk.ask("two partitions", describe(_METADATA_LOG, 0, 0))
    talk.ask("another topic", describe("other", 0))
    talk.ask("no topics", request("DescribeQuorum"))

    # Neither broker gets as far as to dial this.
    listener = {"name": "CONTROLLER", "host": "127.0.0.1", "port": 1}
    voter = {"cluster_id": None, "voter_id": 1, "voter_directory_id": MADE_UP_ID}
    add = request("AddRaftVoter", timeout_ms=PATIENT_MS, listeners=[listener], **voter)
    remove = request("RemoveRaftVoter", **voter)
    for change in (add, remove):
        talk.ask("the voter with another directory", change)
        talk.ask("another cluster", change.but(cluster_id="other"))
        talk.ask("a negative id", change.but(voter_id=-1))
        talk.ask("no directory", change.but(voter_directory_id=NO_ID))
    talk.ask("no listeners", add.but(listeners=[]))
    talk.ask("another listener", add.but(listeners=[listener | {"name": "OTHER"}]))
    talk.ask("no voter", remove.but(voter_id=2))


_APIS = "ApiVersions", "DescribeCluster", "DescribeQuorum", "AddRaftVoter", "RemoveRaftVoter"


@story(*_APIS)
def cluster_through_a_broker(talk: Talk) -> None:
    for part in (_api_versions, _describe_cluster, _quorum):
        part(talk)


@story(*_APIS, listener="controller")
def cluster_through_a_controller(talk: Talk) -> None:
    for part in (_api_versions, _describe_cluster, _quorum):
        part(talk)


@story("FindCoordinator")
def finding_coordinators(talk: Talk) -> None:
    for key_type, kind in [(0, "group"), (1, "transaction"), (2, "share group"), (3, "other")]:
        find = request("FindCoordinator", key_type=key_type)
        talk.ask(f"{kind} keys", find.but(key="a", coordinator_keys=["a", "b", "a"]))
        talk.ask(f"an empty {kind} key", find.but(key="", coordinator_keys=[""]))
        talk.ask(f"no {kind} keys", find)


@story()
def bodies_cut_short(talk: Talk) -> None:
    for api, newest in talk.versions.items():
        for version in range(oldest_version(api), newest + 1):
            if whole := layout(f"{api}Request", version).encode({}):
                talk.ask("a byte is missing", Request(api, {}, version, whole[:-1]))
