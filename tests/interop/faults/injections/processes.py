"""Nodes that die, stop or freeze. Their disks keep all that they wrote."""

import signal
import time
from collections.abc import Container, Iterator

from faults.network import CLIENTS, both_ways
from faults.stage import Stage
from faults.testbed import ANY_STATUS
from harness.brokers import Ringmill


def kill(stage: Stage) -> Iterator[str]:
    return _kill(stage, [stage.victim()])


def kill_controller(stage: Stage) -> Iterator[str]:
    return _kill(stage, [stage.controller()])


def kill_majority(stage: Stage) -> Iterator[str]:
    voters = stage.testbed.voters
    return _kill(stage, stage.strike(*stage.random.sample(voters, len(voters) // 2 + 1)))


def kill_all(stage: Stage) -> Iterator[str]:
    return _kill(stage, stage.strike(*stage.testbed.brokers))


def _kill(stage: Stage, nodes: list[int]) -> Iterator[str]:
    stage.testbed.crash(*nodes)
    if len(nodes) == 1:
        stage.await_failover(nodes[0])
    yield f"nodes {nodes}"
    for node in stage.random.sample(nodes, len(nodes)):
        stage.testbed.launch(node)
        stage.hold(0, 0.5)


def silent_death(stage: Stage) -> Iterator[str]:
    """No connection is closed, and no new one refused."""
    node = stage.victim()
    with stage.testbed.network.cut(both_ways([node], [CLIENTS, *stage.others(node)])):
        stage.testbed.crash(node)
        stage.testbed.reboot(node)
        stage.await_failover(node)
        yield f"node {node}"
    stage.testbed.launch(node)


def crash_loop(stage: Stage) -> Iterator[str]:
    """Its lives are of every order of length, so that some end in recovery or in catching up."""
    node, lives = stage.victim(), stage.random.randint(3, 7)
    for _ in range(lives):
        stage.testbed.crash(node)
        stage.testbed.launch(node)
        stage.hold(0, stage.random.choice([0.05, 0.3, 1.5]))
    yield f"node {node}, {lives} times"


def rolling_restart(stage: Stage) -> Iterator[str]:
    order = stage.random.sample(stage.testbed.brokers, len(stage.testbed.brokers))
    for node in stage.strike(*order):
        stage.testbed.stop(node)
        stage.hold(0, 0.8)
        stage.testbed.launch(node)
        stage.healer.wait_until_whole()
    yield f"nodes {order}"


def kill_during_stop(stage: Stage) -> Iterator[str]:
    node, after_s = stage.victim(), 10 ** stage.random.uniform(-3, -1) * stage.plan.pace
    stage.testbed.revive()
    stage.testbed.nodes[node].ask_to_stop()
    time.sleep(after_s)
    stage.testbed.crash(node, or_ended_with=statuses_of_a_stop(stage.plan.broker))
    yield f"node {node}, after {after_s * 1000:.0f} ms"
    stage.testbed.launch(node)


def statuses_of_a_stop(broker: str) -> Container[int]:
    """A node that has just started has no handler yet, and Kafka fails a start that is stopped."""
    return ANY_STATUS if broker == "kafka" else (Ringmill.CLEAN_EXIT, -signal.SIGTERM)


def pause(stage: Stage) -> Iterator[str]:
    """An episode's length falls on either side of the session timeout."""
    node = stage.random.choice([stage.victim, stage.controller])()
    stage.testbed.nodes[node].freeze()
    yield f"node {node}"
    stage.testbed.nodes[node].thaw()
