"""What an operator does after a fault: waits, replaces lost votes, and moves leaderships."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice
from uuid import UUID

from faults.control import Control, View
from faults.history import Partition
from faults.plan import REPLICAS
from faults.testbed import Testbed
from harness.processes import wait_until

_INTERVAL_S = 0.2


class Healer:
    def __init__(self, testbed: Testbed, control: Control, limit_s: float) -> None:
        self._limit_s = limit_s
        self._testbed = testbed
        self._control = control
        self._directories: dict[int, UUID] = {}
        self._lost_directories: set[UUID] = set()

    def replace_vote(self, wiped: int) -> None:
        """If it had one when the cluster was last whole. `wait_until_whole` carries that out."""
        if wiped in self._directories:
            self._lost_directories.add(self._directories[wiped])

    def wait_until_whole(self) -> None:
        """Until the cluster could lose any one node's disk, by every node's own account.

        A node answers only once its start has taken its last run out of the ISRs, so no view from
        before a crash passes for whole.
        """
        flaws: list[str] = []

        def is_whole() -> bool:
            self._testbed.revive()
            flaws[:] = islice(self._flaws(), 1)
            return not flaws

        try:
            wait_until("the cluster is whole", is_whole, _INTERVAL_S, self._limit_s)
        except AssertionError as error:
            raise AssertionError(", but ".join([str(error), *flaws])) from error

    def wait_until_flowing(self, topics: Collection[str]) -> None:
        """Until a `read_committed` consumer would have something new in each topic."""
        first: dict[Partition, int] = {}

        def has_grown(topic: str) -> bool:
            for partition, one in self.view().items():
                if partition.topic == topic:
                    end = self._control.latest_offset(one.leader, partition, read_committed=True)
                    if end is not None and end > first.setdefault(partition, end):
                        return True
            return False

        for topic in topics:
            has_grown(topic)
        for topic in topics:
            flows = partial(has_grown, topic)
            wait_until(f"clients write to {topic}", flows, _INTERVAL_S, self._limit_s)

    def view(self) -> View:
        view = self._control.view(self._testbed.brokers[0])
        assert view is not None, "a node of the healed cluster gave no metadata"
        return view

    def make_leaders(self, leaders: Mapping[Partition, int]) -> None:
        """By making each the preferred replica. No record is copied."""
        asked, view = self._testbed.brokers[0], self.view()
        orders = {
            partition: [leader, *(one for one in view[partition].replicas if one != leader)]
            for partition, leader in leaders.items()
        }

        def agrees(node: int) -> bool:
            seen = self._control.view(node)
            return seen is not None and all(
                (seen[partition].leader, seen[partition].replicas) == (order[0], order)
                for partition, order in orders.items()
            )

        def lead() -> bool:
            if all(map(agrees, self._testbed.brokers)):
                return True
            self._control.reassign(asked, orders)
            self._control.elect_preferred(asked)
            return False

        wait_until("the chosen replicas lead", lead, limit_s=self._limit_s)

    def _flaws(self) -> Iterator[str]:
        for node in self._testbed.brokers:
            if (view := self._control.view(node)) is None:
                yield f"node {node} does not answer"
            for partition, one in (view or {}).items():
                is_full = one.leader in one.isr and one.isr == set(one.replicas)
                if not is_full or len(one.replicas) > REPLICAS:
                    yield f"node {node} sees {partition} as {one}"
        if not self._mend_quorum():
            yield "there is no controller, or a voter has no vote"

    def _mend_quorum(self) -> bool:
        """Whether it is sound. If not, takes the next step of replacing a lost vote."""
        if (quorum := self._control.quorum(self._testbed.brokers[0])) is None:
            return False
        controller, voters = quorum["leader_id"], quorum["current_voters"]
        for voter in voters:
            if voter["replica_directory_id"] in self._lost_directories:
                self._control.remove_voter(controller, voter)
                return False
        missing = set(self._testbed.voters) - {voter["replica_id"] for voter in voters}
        for observer in quorum["observers"]:
            is_new = observer["replica_directory_id"] not in self._lost_directories
            if is_new and observer["replica_id"] in missing:
                self._control.add_voter(controller, observer)
        self._directories = {one["replica_id"]: one["replica_directory_id"] for one in voters}
        return not missing
