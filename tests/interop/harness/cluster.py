"""Several nodes of Ringmill or of Kafka, as one cluster."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from shutil import rmtree
from typing import Self

from harness.answers import Leadership, Metadata, Quorum
from harness.brokers import Broker, Kafka, Settings
from harness.processes import wait_until
from harness.records import Partition
from harness.wire import Connection

_REPLICATED: Settings = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class Cluster:
    """Its brokers have the ids from 1. On leaving it, every node is killed."""

    def __init__(self, kind: type[Broker], directory: Path, settings: Settings) -> None:
        self.directory = directory
        self.nodes: dict[int, Broker] = {}
        self.brokers: list[int] = []
        self.voters: list[int] = []
        self._kind = kind
        self._common = {**_REPLICATED, **settings}
        self._settings: dict[int, Settings] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.nodes)

    @property
    def bootstrap(self) -> str:
        return ",".join(self.nodes[broker].bootstrap for broker in self.brokers)

    @property
    def controller_bootstrap(self) -> str:
        return ",".join(map(self._controller_address, self.voters))

    def start(
        self,
        settings: Settings | None = None,
        *,
        brokers: int = 3,
        dedicated_controller: bool = False,
        dynamic_quorum: bool = False,
        racks: bool = False,
        second_log_dir: bool = False,
    ) -> None:
        """Without a dedicated controller every broker votes. Broker N's rack is `RACKN`."""
        self.brokers = list(range(1, brokers + 1))
        self.voters = [brokers + 1] if dedicated_controller else [*self.brokers]
        for node in sorted({*self.brokers, *self.voters}):
            self.nodes[node] = self._new_node(node)
            if second_log_dir:
                self.nodes[node].log_dirs.append(self.nodes[node].directory / "more-data")
        quorum = self._dynamic_quorum() if dynamic_quorum else self._static_quorum()
        for node in self.nodes:
            own = {**self._identity(node), "broker.rack": f"RACK{node}" if racks else None}
            self._settings[node] = {**self._common, **quorum, **own, **(settings or {})}
        self.restart(*self.nodes)

    def add_broker(self) -> int:
        """Starts one more, which has no vote, and returns its id."""
        node = max(self.nodes) + 1
        self.nodes[node] = self._new_node(node)
        self.brokers.append(node)
        like_the_first = self._settings[self.brokers[0]]
        self._settings[node] = {**like_the_first, **self._identity(node), "broker.rack": None}
        self.restart(node)
        return node

    def retire(self, broker: int) -> None:
        """Stops it for good, and returns once the others have noticed."""
        self.nodes[broker].stop()
        self.brokers.remove(broker)
        self.restart()

    def launch(self, *nodes: int) -> None:
        """Waits for nothing."""
        for node in nodes:
            self.nodes[node].launch(self._settings[node])

    def restart(self, *nodes: int) -> None:
        """Returns once every running broker knows of exactly those that run."""
        self.launch(*nodes)
        for node in nodes:
            if node in self.brokers:
                self.nodes[node].wait_until_ready()
        running = set(self.running_brokers())
        wait_until(
            "the brokers know of each other",
            lambda: all(self.metadata(broker).brokers == running for broker in running),
        )

    def kill(self, *nodes: int) -> None:
        """`kill -9`, so that none of them sees another die."""
        # All of them, even if one turns out to have died by itself.
        with ExitStack() as stack:
            for node in nodes:
                if len(nodes) > 1:
                    self.nodes[node].freeze()
                stack.callback(self.nodes[node].kill)

    def wipe(self, node: int) -> None:
        """Replaces a stopped node's disk with an empty one."""
        wiped = self.nodes[node]
        rmtree(wiped.data)
        if isinstance(wiped, Kafka):
            wiped.format_options = ["--no-initial-controllers"]

    def running_brokers(self) -> list[int]:
        return [broker for broker in self.brokers if self.nodes[broker].is_running]

    def connect(self, broker: int | None = None) -> Connection:
        node = self.nodes[broker or self.running_brokers()[0]]
        return Connection(node.port, host=node.host)

    def metadata(self, broker: int, *topics: str) -> Metadata:
        with self.connect(broker) as connection:
            return connection.metadata(*topics)

    def leaderships(self, topic: str) -> dict[Partition, Leadership]:
        return self.metadata(self.running_brokers()[0], topic).partitions

    def quorum(self) -> Quorum:
        """Waits for a controller, and for every running voter to have what it has committed."""
        settled: list[Quorum] = []

        def has_settled() -> bool:
            with self.connect() as connection:
                quorum = connection.quorum()
            if quorum is not None:
                ends = (end for node, end in quorum.voters.items() if self.nodes[node].is_running)
                if min(ends) >= quorum.high_watermark > 0:
                    settled.append(quorum)
            return bool(settled)

        wait_until("the voters have caught up", has_settled)
        return settled[0]

    def create_topic(
        self,
        name: str,
        assignment: Sequence[Sequence[int]],
        configs: Mapping[str, str | int] | None = None,
    ) -> None:
        with self.connect() as connection:
            connection.create_topic(name, assignment, configs or {})
        self.wait_until_in_sync(name)

    def spread(self, partitions: int) -> list[list[int]]:
        """An assignment with every partition on every broker, and the leaders in turn."""
        shifts = (number % len(self.brokers) for number in range(partitions))
        return [self.brokers[shift:] + self.brokers[:shift] for shift in shifts]

    def wait_until_in_sync(self, topic: str) -> None:
        """Until every running broker names, as each ISR, the replicas that run."""
        running = set(self.running_brokers())

        def in_sync(broker: int) -> bool:
            states = self.metadata(broker, topic).partitions.values()
            return bool(states) and all(
                one.leader in one.isr and one.isr == running.intersection(one.replicas)
                for one in states
            )

        wait_until(f"the replicas of {topic} are in sync", lambda: all(map(in_sync, running)))

    def _new_node(self, node: int) -> Broker:
        return self._kind(self.directory / f"node-{node}")

    def _controller_address(self, node: int) -> str:
        return f"{self.nodes[node].host}:{self.nodes[node].controller_port}"

    def _identity(self, node: int) -> Settings:
        listeners = {}
        if node in self.brokers:
            listeners["broker"] = f"PLAINTEXT://{self.nodes[node].bootstrap}"
        if node in self.voters:
            listeners["controller"] = f"CONTROLLER://{self._controller_address(node)}"
        return {
            "node.id": node,
            "process.roles": ",".join(listeners),
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": listeners.get("broker"),
        }

    def _static_quorum(self) -> Settings:
        voters = (f"{node}@{self._controller_address(node)}" for node in self.voters)
        return {"controller.quorum.voters": ",".join(voters)}

    def _dynamic_quorum(self) -> Settings:
        # Kafka must be told its founders' directory ids, which Ringmill's agree among themselves.
        founders = ",".join(
            f"{node}@{self._controller_address(node)}:{_directory_id(node)}" for node in self.voters
        )
        for node in self.nodes.values():
            if isinstance(node, Kafka):
                node.format_options = ["--initial-controllers", founders]
        return {
            "controller.quorum.voters": None,
            "controller.quorum.bootstrap.servers": self.controller_bootstrap,
        }


def _directory_id(node: int) -> str:
    return urlsafe_b64encode(b"directory-%06d" % node).decode().rstrip("=")
