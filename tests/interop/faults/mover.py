"""Reassigns partitions at random, whatever else is going on."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from random import Random
from threading import Event

from faults.control import Control
from faults.history import Partition
from faults.observer import Observer
from faults.plan import REPLICAS

_INTERVAL_S = 0.7


class Mover(AbstractContextManager["Mover"]):
    """A move that a fault has held up may be cancelled, or given another target."""

    def __init__(
        self,
        control: Control,
        observer: Observer,
        brokers: list[int],
        topics: Collection[str],
        seed: int,
    ) -> None:
        self.moved: list[Partition] = []
        """One for each request that the controller is known to have taken on."""
        self._control = control
        self._observer = observer
        self._brokers = brokers
        self._topics = topics
        self._random = Random(f"moves {seed}")
        self._ended = Event()
        self._pool = ThreadPoolExecutor(1)
        self._moving = self._pool.submit(self._keep_moving)

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._pool.shutdown()
        self._moving.result()

    def move_one(self) -> None:
        random, view = self._random, self._observer.leaderships()
        if movable := sorted(one for one in view if one.topic in self._topics):
            unfinished = [one for one in movable if len(view[one].replicas) > REPLICAS]
            meddles = bool(unfinished) and random.random() < 0.4
            partition = random.choice(unfinished if meddles else movable)
            cancels = meddles and random.random() < 0.5
            target = None if cancels else random.sample(self._brokers, REPLICAS)
            if self._control.reassign(random.choice(self._brokers), {partition: target}):
                self.moved.append(partition)

    def _keep_moving(self) -> None:
        while not self._ended.wait(_INTERVAL_S):
            self.move_one()
