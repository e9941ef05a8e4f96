"""Watching a cluster in which no node fails, for anything that its controller does all the same."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from threading import Event

from harness.answers import Metadata, Quorum
from harness.cluster import Cluster
from harness.wire import Connection
from measuring.programs import say

_LOOK_INTERVAL_S = 0.1


class Kind(StrEnum):
    """An election raises an epoch, so it is counted even if it is undone between two looks."""

    CONTROLLER_ELECTION = "Elections of a controller"
    LEADER_ELECTION = "Elections of a partition's leader"
    FENCE = "Brokers fenced"
    ISR_DEPARTURE = "Replicas that left an ISR"


@dataclass
class Upsets:
    counts: Counter[Kind] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Look:
    quorum: Quorum
    metadata: Metadata


@contextmanager
def watching(cluster: Cluster, topic: str) -> Iterator[Upsets]:
    """Tells of each as it is seen. Every broker should lead some partition of the topic."""
    upsets = Upsets()
    stop, started = Event(), time.monotonic()

    def watch(connection: Connection, before: _Look) -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(_LOOK_INTERVAL_S)
            now = _Look(connection.quorum() or cluster.quorum(), connection.metadata(topic))
            for kind, count, what in _between(before, now):
                upsets.counts[kind] += count
                upsets.lines.append(f"at {time.monotonic() - started:.1f} s {what}")
                say(upsets.lines[-1])
            before = now

    with cluster.connect() as connection, ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(
            watch, connection, _Look(cluster.quorum(), connection.metadata(topic))
        )
        try:
            yield upsets
        finally:
            stop.set()
        watcher.result()


def _between(before: _Look, now: _Look) -> Iterator[tuple[Kind, int, str]]:
    if elections := now.quorum.epoch - before.quorum.epoch:
        yield Kind.CONTROLLER_ELECTION, elections, f"node {now.quorum.leader} became the controller"
    for broker in before.metadata.brokers - now.metadata.brokers:
        yield Kind.FENCE, 1, f"broker {broker} was fenced"
    for partition, was in before.metadata.partitions.items():
        state = now.metadata.partitions[partition]
        if elections := state.leader_epoch - was.leader_epoch:
            change = f"the leader of {partition} went from {was.leader} to {state.leader}"
            yield Kind.LEADER_ELECTION, elections, change
        for replica in was.isr - state.isr:
            yield Kind.ISR_DEPARTURE, 1, f"broker {replica} left the ISR of {partition}"
