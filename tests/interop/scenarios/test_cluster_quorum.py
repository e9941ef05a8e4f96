"""kafka-metadata-quorum describes the quorum and changes its voters."""

import json

import pytest

from harness.cluster import Cluster
from harness.load import Load
from harness.processes import wait_until
from harness.tool_shell import ToolShell

TOOL = "kafka-metadata-quorum"


def status(shell: ToolShell, bootstrap: str, kind: str = "server") -> dict[str, str]:
    lines = shell.output(bootstrap, f"{TOOL} describe --status", kind).splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def replication(shell: ToolShell, bootstrap: str, kind: str) -> list[dict[str, str]]:
    header, *lines = shell.output(bootstrap, f"{TOOL} describe --replication", kind).splitlines()
    return [dict(zip(header.split(), line.split(), strict=True)) for line in lines]


def directories(shell: ToolShell, cluster: Cluster, members: str) -> dict[int, str]:
    """Of the `CurrentVoters` or the `CurrentObservers`."""
    listed = json.loads(status(shell, cluster.bootstrap)[members])
    return {member["id"]: member.get("directoryId") for member in listed}


@pytest.mark.parametrize(
    "dedicated_controller",
    [
        pytest.param(False, id="combined"),
        pytest.param(True, id="dedicated", marks=pytest.mark.slow),
    ],
)
def test_kafka_metadata_quorum_describes_by_broker_and_by_controller(
    new_cluster: Cluster, dedicated_controller: bool
) -> None:
    cluster = new_cluster
    cluster.start(dedicated_controller=dedicated_controller)
    quorum = cluster.quorum()
    roles = {node: "Follower" if node in cluster.voters else "Observer" for node in cluster.nodes}
    roles[quorum.leader] = "Leader"
    endpoints = [f"CONTROLLER://{address}" for address in cluster.controller_bootstrap.split(",")]

    # Each controller on its own, since only one of them has the answer.
    ways = [(address, "controller") for address in cluster.controller_bootstrap.split(",")]
    with ToolShell() as shell:
        for bootstrap, kind in [(cluster.bootstrap, "server"), *ways]:
            shown = status(shell, bootstrap, kind)
            assert len(shown["ClusterId"]) == 22
            assert int(shown["LeaderId"]) == quorum.leader
            assert int(shown["LeaderEpoch"]) == quorum.epoch
            assert int(shown["HighWatermark"]) >= quorum.high_watermark
            voters = {one["id"]: one["endpoints"] for one in json.loads(shown["CurrentVoters"])}
            assert voters == {n: [one] for n, one in zip(cluster.voters, endpoints, strict=True)}
            observers = {one["id"] for one in json.loads(shown["CurrentObservers"])}
            assert observers == set(cluster.nodes) - set(cluster.voters)

            rows = replication(shell, bootstrap, kind)
            assert {int(row["NodeId"]): row["Status"] for row in rows} == roles
            for row in rows:
                assert int(row["LogEndOffset"]) > 0
                assert int(row["Lag"]) >= 0
                assert int(row["LastFetchTimestamp"]) > 0


# A broker of Kafka may pass the change on to the former controller, and does not try another.
@pytest.mark.parametrize(
    "kind",
    ["controller", pytest.param("server", marks=[pytest.mark.slow, pytest.mark.ringmill_only])],
)
def test_kafka_metadata_quorum_replaces_a_wiped_voter_under_load(
    new_cluster: Cluster, kind: str
) -> None:
    cluster = new_cluster
    cluster.start(dynamic_quorum=True)
    bootstrap = cluster.bootstrap if kind == "server" else cluster.controller_bootstrap
    cluster.create_topic("events", cluster.spread(3))
    with Load(cluster, "events") as load, ToolShell() as shell:
        load.wait_until_flowing()
        founders = directories(shell, cluster, "CurrentVoters")
        wiped = cluster.quorum().leader
        cluster.kill(wiped)
        cluster.wipe(wiped)
        cluster.wait_until_in_sync("events")
        cluster.restart(wiped)

        # It has forgotten whom it voted for, so it must not vote under its old name.
        wait_until(
            "the wiped node observes",
            lambda: wiped in directories(shell, cluster, "CurrentObservers"),
        )
        new_directory = directories(shell, cluster, "CurrentObservers")[wiped]
        assert new_directory != founders[wiped]
        assert directories(shell, cluster, "CurrentVoters") == founders

        old_voter = f"--controller-id {wiped} --controller-directory-id={founders[wiped]}"
        shell.output(bootstrap, f"{TOOL} remove-controller {old_voter}", kind)
        assert set(directories(shell, cluster, "CurrentVoters")) == set(founders) - {wiped}
        properties = cluster.nodes[wiped].properties
        shell.output(bootstrap, f"{TOOL} --command-config {properties} add-controller", kind)
        assert directories(shell, cluster, "CurrentVoters") == {**founders, wiped: new_directory}
        cluster.wait_until_in_sync("events")
        load.wait_until_flowing()

        # Without the new voter there would now be no majority.
        before = cluster.quorum()
        lost = before.leader if before.leader != wiped else min(set(founders) - {wiped})
        cluster.kill(lost)
        cluster.wait_until_in_sync("events")
        load.wait_until_flowing()
        cluster.create_topic("later", [cluster.running_brokers()])
        load.finish()
