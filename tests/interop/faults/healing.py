"""What an operator does after a fault: waits, replaces lost votes, and moves leaderships."""

from collections.abc import Mapping
from uuid import UUID

from faults.control import Control, View
from faults.history import Partition
from faults.plan import REPLICAS
from faults.testbed import Testbed
from harness.processes import wait_until

_INTERVAL_S = 0.2


class Healer:
    def __init__(self, testbed: Testbed, control: Control) -> None:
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

        def is_whole() -> bool:
            self._testbed.revive()
            return all(map(self._sees_full_isrs, self._testbed.brokers)) and self._mend_quorum()

        wait_until("all ISRs are full and all voters vote", is_whole, _INTERVAL_S)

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

        wait_until("the chosen replicas lead", lead)

    def _sees_full_isrs(self, node: int) -> bool:
        view = self._control.view(node)
        return view is not None and all(
            one.leader in one.isr and one.isr == set(one.replicas) and len(one.isr) <= REPLICAS
            for one in view.values()
        )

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
