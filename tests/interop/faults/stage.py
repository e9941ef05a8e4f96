"""What a fault acts on, and what kinds of fault there are."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from faults.healing import Healer
from faults.mover import Mover
from faults.observer import Observer
from faults.plan import Plan
from faults.testbed import Testbed
from faults.workload import Workload

_FAILOVER_LIMIT_S = 5


@dataclass
class Stage:
    plan: Plan
    testbed: Testbed
    healer: Healer
    observer: Observer
    mover: Mover
    workload: Workload
    random: Random
    effects: Counter[str] = field(default_factory=Counter)
    """Evidence for the report that the faults have bitten."""
    victims: list[int] = field(default_factory=list)
    """Whom the latest fault was aimed at."""

    def strike(self, *nodes: int) -> list[int]:
        """Notes whom a fault is aimed at, so that the elections which follow are put down to it."""
        self.observer.struck.update(nodes)
        self.victims += nodes
        return list(nodes)

    def victim(self) -> int:
        """A node, by the number of its leaderships, and sometimes one that has none."""
        leaders = [one.leader for one in self.observer.leaderships().values()]
        return self.strike(self.random.choice([*self.testbed.brokers, *sorted(leaders)]))[0]

    def controller(self) -> int:
        return self.strike(self.observer.controller() or self.testbed.voters[0])[0]

    def others(self, *nodes: int) -> list[int]:
        return [node for node in self.testbed.brokers if node not in nodes]

    def hold(self, least_s: float, most_s: float) -> None:
        time.sleep(self.random.uniform(least_s, most_s) * self.plan.pace)

    def await_failover(self, node: int) -> None:
        """Gives up in the end, as another fault may have left nobody to take over."""
        deadline = time.monotonic() + _FAILOVER_LIMIT_S * self.plan.pace
        while time.monotonic() < deadline:
            if all(one.leader != node for one in self.observer.leaderships().values()):
                return
            time.sleep(0.1)


class Target(Enum):
    """Two faults may overlap only if they differ in this."""

    PROCESSES = auto()
    NETWORK = auto()
    DISK = auto()
    CLIENTS = auto()


@dataclass(frozen=True)
class Injection:
    name: str
    target: Target
    act: Callable[[Stage], Iterator[str]]
    """Strikes, yields a description, and undoes what it can without waiting for the cluster."""
    is_lossy: bool = False
    """It destroys data, so the cluster must be whole before it."""
    is_solitary: bool = False
    """It waits for the cluster, so that must be whole before it, and no other fault may overlap."""
    hides_elections: bool = False
