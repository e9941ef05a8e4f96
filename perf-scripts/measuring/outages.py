"""One failure of a partition's leader under a producer, and how long it lasted."""

import random
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

from harness import streams
from harness.answers import NO_LEADER
from harness.clients import CONFLUENT_KAFKA
from harness.cluster import Cluster
from harness.processes import wait_until
from harness.records import Partition
from harness.streams import Stream
from harness.wire import Connection
from measuring.programs import ScriptError

_SECOND_NS = 1_000_000_000
_KAFKA_HEARTBEAT_S = 2
_METADATA_INTERVAL_S = 0.01


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    figure: str
    target: float
    """How many times shorter than Kafka's it should be."""
    of_controller: bool = False
    freezes: bool = False


_GAP = "longest gap in acknowledgements"
CASES = {
    case.name: case
    for case in (
        Case("leader", "`kill -9` of a leader that is not the controller", _GAP, 8),
        Case("controller", "`kill -9` of a leader that is the controller", _GAP, 8, True),
        Case(
            "frozen",
            "SIGSTOP of a leader that is not the controller",
            "time until both others name a new leader",
            4,
            freezes=True,
        ),
    )
}


@dataclass(frozen=True)
class Outage:
    milliseconds: float
    acknowledged: int
    """Records, each of which was read back from the offset that its producer was told."""


def measure(cluster: Cluster, case: Case, topic: str) -> Outage:
    """Leaves the cluster whole again."""
    quorum = cluster.quorum()
    followers = [node for node in cluster.brokers if node != quorum.leader]
    victim = quorum.leader if case.of_controller else random.choice(followers)
    others = [node for node in cluster.brokers if node != victim]
    random.shuffle(others)
    cluster.create_topic(topic, [[victim, *others]])

    with Stream(CONFLUENT_KAFKA, cluster.directory, cluster.bootstrap, topic, 1) as stream:
        stream.wait_until_flowing()
        # So that the failure may come at any point between two heartbeats.
        time.sleep(1 + random.uniform(0, _KAFKA_HEARTBEAT_S))
        (state,) = cluster.leaderships(topic).values()
        if (state.leader, len(state.isr), cluster.quorum().epoch) != (victim, 3, quorum.epoch):
            raise ScriptError(f"the cluster changed by itself before the failure: {state}")

        if case.freezes:
            length_ns = _freeze(cluster, victim, others, topic)
            _finish(stream, time.monotonic_ns())
        else:
            length_ns = _kill(cluster, victim, stream)

    deliveries = streams.read_back(cluster.bootstrap, [stream])
    if losses := list(streams.losses(stream, deliveries)):
        raise ScriptError(f"{len(losses)} acknowledged records are lost: {losses[0]}")
    if not case.freezes:
        cluster.restart(victim)
    cluster.wait_until_in_sync(topic)
    return Outage(length_ns / 1e6, len(stream.acknowledgements()))


def _kill(cluster: Cluster, victim: int, stream: Stream) -> int:
    killed_ns = time.monotonic_ns()
    cluster.kill(victim)
    _finish(stream, time.monotonic_ns())
    times = (one.time_ns for one in stream.acknowledgements())
    return max(later - earlier for earlier, later in pairwise(times) if later > killed_ns)


def _freeze(cluster: Cluster, victim: int, others: list[int], topic: str) -> int:
    def names_successor(connection: Connection) -> bool:
        state = connection.metadata(topic).partitions[Partition(topic, 0)]
        return state.leader not in (victim, NO_LEADER)

    with ExitStack() as stack:
        connections = [stack.enter_context(cluster.connect(node)) for node in others]
        stack.callback(cluster.nodes[victim].thaw)
        frozen_ns = time.monotonic_ns()
        cluster.nodes[victim].freeze()
        wait_until(
            "a new leader is named",
            lambda: all(map(names_successor, connections)),
            _METADATA_INTERVAL_S,
        )
        return time.monotonic_ns() - frozen_ns


def _finish(stream: Stream, failed_ns: int) -> None:
    """Only well after it has resumed, since a producer that is flushing is not at its defaults."""

    def wait_for_acknowledgement(after_ns: int) -> int:
        wait_until("the producer resumes", lambda: stream.acknowledgements()[-1].time_ns > after_ns)
        return stream.acknowledgements()[-1].time_ns

    # What comes just after the failure may have been on its way already.
    resumed_ns = wait_for_acknowledgement(failed_ns + _SECOND_NS // 4)
    wait_for_acknowledgement(resumed_ns + _SECOND_NS)
    stream.finish()
