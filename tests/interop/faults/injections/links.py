"""Partitions and delays. Unless a fault says otherwise, clients reach every node."""

from collections.abc import Iterator

from faults.network import CLIENTS, both_ways
from faults.stage import Stage


def isolate(stage: Stage) -> Iterator[str]:
    """From the other nodes, and half of the time from the clients too."""
    node = stage.victim()
    others = stage.others(node) + stage.random.choice([[], [CLIENTS]])
    with stage.testbed.network.cut(both_ways([node], others)):
        stage.await_failover(node)
        yield f"node {node} from hosts {others}"


def split(stage: Stage) -> Iterator[str]:
    """The active controller is left in a minority of the voters, with any node that has no vote."""
    testbed = stage.testbed
    side = stage.strike(stage.controller(), *stage.others(*testbed.voters))
    with testbed.network.cut(both_ways(side, stage.others(*side))):
        stage.await_failover(side[0])
        yield f"nodes {side} from the rest"


def bridge(stage: Stage) -> Iterator[str]:
    """Two nodes cannot hear each other, and the rest hear both."""
    one = stage.random.choice([stage.victim, stage.controller])()
    (other,) = stage.strike(stage.random.choice(stage.others(one)))
    with stage.testbed.network.cut(both_ways([one], [other])):
        stage.hold(1, 2)
        yield f"node {one} from node {other}"


def one_way(stage: Stage) -> Iterator[str]:
    """A node is deaf or mute. Mute towards clients, it acts on requests whose answers are lost."""
    node = stage.victim()
    peers = stage.others(node)
    hosts = stage.random.choice([peers, [CLIENTS], [CLIENTS, *peers]])
    is_mute = stage.random.random() < 0.5
    with stage.testbed.network.cut((node, one) if is_mute else (one, node) for one in hosts):
        stage.hold(1, 2)
        yield f"node {node} is {'mute' if is_mute else 'deaf'} to hosts {hosts}"


def delay(stage: Stage) -> Iterator[str]:
    """Each of a node's links by its own time. The longest outlast their senders' patience."""
    node = stage.victim()
    most_s = stage.random.choice([0.05, 0.5, 4]) * stage.plan.pace
    links = both_ways([node], [CLIENTS, *stage.others(node)])
    with stage.testbed.network.delayed({link: stage.random.uniform(0, most_s) for link in links}):
        stage.hold(1, 2)
        yield f"node {node}, by up to {most_s:g} s"
