"""A topic of many partitions, and the wait until each of them takes a write."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

from harness.cluster import Cluster
from measuring.bulk_requests import BulkConnection
from measuring.programs import LIMIT_S, ScriptError

# A pause is this share of the wait so far. So it adds as little to a short wait as to a long one,
# and a slow broker is not slowed further by questions.
_PAUSE_SHARE = 0.05
_PAUSE_S = 0.01, 1.0


class WideTopic:
    def __init__(self, cluster: Cluster, name: str, partitions: int) -> None:
        self.name = name
        self._cluster = cluster
        self._partitions = partitions
        self._offsets: dict[int, int] = {}

    def create(self) -> None:
        with self._cluster.connect() as connection:
            connection.create_topic(self.name, self._cluster.spread(self._partitions), {})

    def write_to_each(self) -> float:
        """Returns the Unix time of the last acknowledgement. Fails if an earlier write is gone."""
        written: dict[int, int] = {}
        started, over = time.monotonic(), Event()
        ends: list[float] = []

        def keep_writing(node: int) -> None:
            while not over.is_set():
                # It may not be listening yet.
                with suppress(OSError):
                    self._write_to_those_led_by(node, written)
                if len(written) == self._partitions:
                    ends.append(time.time())
                    over.set()
                waited_s = time.monotonic() - started
                over.wait(min(max(waited_s * _PAUSE_SHARE, _PAUSE_S[0]), _PAUSE_S[1]))

        # A thread for each node, so that none waits for another's answer.
        nodes = self._cluster.running_brokers()
        with ThreadPoolExecutor(len(nodes)) as pool:
            writers = [pool.submit(keep_writing, node) for node in nodes]
            try:
                while not over.wait(1) and not any(writer.done() for writer in writers):
                    for node in nodes:
                        self._cluster.nodes[node].assert_running()
                    if time.monotonic() - started > LIMIT_S:
                        raise ScriptError(
                            f"after {LIMIT_S} s, {len(written)} partitions had a write"
                        )
            finally:
                over.set()
        for writer in writers:
            writer.result()
        if lost := [number for number, last in self._offsets.items() if written[number] <= last]:
            raise ScriptError(
                f"{len(lost)} partitions lost an acknowledged write, as {lost[0]} did"
            )
        self._offsets = written
        return min(ends)

    def wait_until_in_sync(self) -> None:
        nodes = set(self._cluster.running_brokers())

        def is_in_sync(node: int) -> bool:
            self._cluster.nodes[node].assert_running()
            try:
                states = self._cluster.metadata(node, self.name).partitions.values()
            except OSError:
                return False
            return sum(state.isr == nodes for state in states) == self._partitions

        deadline = time.monotonic() + LIMIT_S
        while not all(map(is_in_sync, nodes)):
            if time.monotonic() > deadline:
                raise ScriptError(f"after {LIMIT_S} s, some replicas were still out of sync")
            time.sleep(_PAUSE_S[1] / 2)

    def _write_to_those_led_by(self, node: int, written: dict[int, int]) -> None:
        with BulkConnection(self._cluster.nodes[node].port) as connection:
            states = connection.metadata(self.name).partitions.items()
            led = (partition.number for partition, state in states if state.leader == node)
            if waiting := [number for number in led if number not in written]:
                written.update(connection.write_to_each(self.name, waiting))
