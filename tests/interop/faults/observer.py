"""Watches the nodes all through the faults: who leads, what they tell, and what they hold."""

import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from threading import Event, Lock

from faults.control import Control, View
from faults.history import HistoryWriter, LatestOffset, NodeUsage
from faults.plan import REPLICAS
from faults.testbed import Testbed
from harness.answers import NO_LEADER, Leadership

_INTERVAL_S = 0.4


def is_failover(before: Leadership, after: Leadership, struck: Collection[int]) -> bool:
    """Whether a fault made a leader give way, as opposed to a move or a preferred election."""
    is_moving = before.replicas != after.replicas or len(after.replicas) > REPLICAS
    by_choice = is_moving or after.leader == after.replicas[0]
    return before.leader in struck and after.leader != before.leader and not by_choice


class Observer(AbstractContextManager["Observer"]):
    """Each node has a thread, since any of them may stay silent. It may miss a brief leader."""

    def __init__(self, testbed: Testbed, control: Control, history: HistoryWriter) -> None:
        self.struck: set[int] = set()
        """The nodes that the latest episode was aimed at."""
        self.elections = 0
        self.controllers: dict[int, int] = {}
        """The active controller of each epoch."""
        self._testbed = testbed
        self._control = control
        self._history = history
        self._led: View = {}
        self._lock = Lock()
        self._ended = Event()
        self._look_at_partitions(testbed.brokers[0])
        self._look_at_quorum(testbed.brokers[0])
        self._pool = ThreadPoolExecutor(2 * len(testbed.nodes))
        self._watches = [
            self._pool.submit(self._repeat, look, node)
            for node in testbed.nodes
            for look in (self._look_at_partitions, self._look_at_quorum)
        ]

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._pool.shutdown()
        for watch in self._watches:
            watch.result()

    def leaderships(self) -> View:
        """The latest of each partition in which it had a leader."""
        with self._lock:
            return dict(self._led)

    def controller(self) -> int | None:
        with self._lock:
            return self.controllers[max(self.controllers)] if self.controllers else None

    def _repeat(self, look: Callable[[int], None], node: int) -> None:
        while not self._ended.is_set():
            look(node)
            self._ended.wait(_INTERVAL_S)

    def _look_at_partitions(self, node: int) -> None:
        self._record_usage(node)
        view = self._control.view(node) or {}
        with self._lock:
            for partition, now in view.items():
                before = self._led.get(partition, now)
                if now.leader != NO_LEADER and now.leader_epoch >= before.leader_epoch:
                    self.elections += is_failover(before, now, self.struck)
                    self._led[partition] = now
        self._record_latest_offsets(node, view)

    def _record_latest_offsets(self, node: int, view: View) -> None:
        """Of all that it believes it leads, so a replaced leader is asked too."""
        epochs = {key: one.leader_epoch for key, one in view.items() if one.leader == node}
        for read_committed in (False, True) if epochs else ():
            began = time.monotonic_ns()
            offsets = self._control.latest_offsets(node, epochs, read_committed)
            for partition, offset in offsets.items():
                latest = LatestOffset(
                    at=time.monotonic_ns(),
                    began=began,
                    partition=partition,
                    offset=offset,
                    read_committed=read_committed,
                    node=node,
                    leader_epoch=epochs[partition],
                )
                self._history.write(latest)

    def _look_at_quorum(self, node: int) -> None:
        if (quorum := self._control.quorum(node)) is not None:
            with self._lock:
                self.controllers[quorum["leader_epoch"]] = quorum["leader_id"]

    def _record_usage(self, node: int) -> None:
        pid = self._testbed.pids[node]
        with suppress(FileNotFoundError, ProcessLookupError):
            descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            if pages := int(Path(f"/proc/{pid}/statm").read_text().split()[1]):
                usage = NodeUsage(
                    at=time.monotonic_ns(),
                    node=node,
                    pid=pid,
                    memory_bytes=pages * os.sysconf("SC_PAGESIZE"),
                    descriptors=descriptors,
                )
                self._history.write(usage)
