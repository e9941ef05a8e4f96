"""Disks that lose their power, fill up, or are replaced."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from faults.network import CLIENTS, both_ways
from faults.stage import Stage
from faults.testbed import ANY_STATUS

LOST_TO_POWER = "bytes of segments lost with the power"


def power_loss(stage: Stage) -> Iterator[str]:
    return _cut_power(stage, [stage.victim()])


def power_loss_all(stage: Stage) -> Iterator[str]:
    assert stage.plan.is_synced, "only flush.messages=1 promises to survive this"
    return _cut_power(stage, stage.strike(*stage.testbed.brokers))


def _cut_power(stage: Stage, nodes: list[int]) -> Iterator[str]:
    testbed = stage.testbed
    for node in nodes:
        testbed.nodes[node].freeze()
    with testbed.network.cut(both_ways(nodes, [CLIENTS, *testbed.brokers])):
        with ExitStack() as disks:
            for node in nodes:
                disks.enter_context(testbed.disks[node].without_power())
            testbed.crash(*nodes)
            written = _segment_lengths([testbed.nodes[node].data for node in nodes])
        kept = _segment_lengths([testbed.nodes[node].data for node in nodes])
        lost = sum(max(length - kept.get(file, 0), 0) for file, length in written.items())
        stage.effects[LOST_TO_POWER] += lost
        for node in nodes:
            testbed.reboot(node)
        # Half of the time it is back before anybody has missed it.
        if len(nodes) == 1 and stage.random.random() < 0.5:
            stage.await_failover(nodes[0])
        yield f"nodes {nodes}, which lost {lost} bytes of segments"
    testbed.launch(*nodes)


def _segment_lengths(directories: list[Path]) -> dict[Path, int]:
    return {file: file.stat().st_size for data in directories for file in data.glob("*/*.log")}


def fill(stage: Stage) -> Iterator[str]:
    """To the last block, or so that the node itself writes that."""
    node, leaving_bytes = stage.victim(), stage.random.choice([0, 64 << 10, 4 << 20])
    with stage.testbed.disks[node].filled(leaving_bytes):
        stage.hold(1, 2)
        yield f"node {node}, but for {leaving_bytes} bytes"
        # Kafka takes a full disk for a failed one, and exits or goes on without it.
        if must_restart := stage.plan.broker == "kafka":
            stage.testbed.crash(node, or_ended_with=ANY_STATUS)
    if must_restart:
        stage.testbed.launch(node)


def wipe(stage: Stage) -> Iterator[str]:
    node = stage.victim()
    stage.testbed.crash(node)
    stage.testbed.wipe(node)
    stage.healer.replace_vote(node)
    yield f"node {node}"
    stage.testbed.launch(node)
