"""A Kafka Streams application counts exactly once, while brokers and its instances are killed."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count

import pytest

from harness import admin, streams
from harness import windowed_counts as application
from harness.clients import CONFLUENT_KAFKA
from harness.cluster import Cluster
from harness.processes import wait_until
from harness.reader import Reader, read_all, values
from harness.records import Partition
from harness.segments import has_open_transaction
from harness.streams import Stream
from harness.victims import (
    OFFSETS,
    ONE_COORDINATOR,
    TRANSACTIONS,
    Choice,
    all_three,
    the_controller,
    the_group_coordinator,
    the_transaction_coordinator,
)
from harness.windowed_counts import CHANGELOG, GROUPS, REPARTITION, SOURCE, TARGET, Instance

PARTITIONS = 3
SETTINGS = {
    **ONE_COORDINATOR,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
}


class Run:
    """Two instances, a steady input, and a read_committed consumer that watches all along."""

    def __init__(self, cluster: Cluster, stack: ExitStack) -> None:
        self.cluster = cluster
        self._stack = stack
        self._names = (f"instance-{number}" for number in count(1))
        self.instances = [self._start("host-1"), self._start("host-2")]
        flow = cluster.directory, cluster.bootstrap, SOURCE, PARTITIONS, ["enable.idempotence=true"]
        self.input = stack.enter_context(Stream(CONFLUENT_KAFKA, *flow))
        self.watcher = stack.enter_context(Reader(cluster.bootstrap, TARGET))

    def wait_until_counting(self) -> None:
        """Until every group has a committed count of input that was written after this call."""
        now_ms = time.time_ns() // 1_000_000

        def counting() -> bool:
            running = [instance.is_running() for instance in self.instances]
            counted = application.groups_counted_since(self.watcher.so_far(), now_ms)
            return all(running) and len(counted) == GROUPS

        wait_until("the application has caught up", counting, 0.2)

    def crash_brokers(self, choose: Choice) -> None:
        """Again, until the dead node's own log shows that it died in mid-transaction."""
        cluster, interrupted = self.cluster, False
        while not interrupted:
            for topic in (SOURCE, TARGET, REPARTITION, CHANGELOG, OFFSETS, TRANSACTIONS):
                cluster.wait_until_in_sync(topic)
            victims = choose(cluster)
            self._wait_for_open_counts(victims[0])
            cluster.kill(*victims)
            interrupted = self._holds_open_counts(victims[0])
            print(f"killed {choose.__name__} {victims}, in mid-transaction: {interrupted}")
            if cluster.running_brokers():
                self.wait_until_counting()
            cluster.restart(*victims)
            self.wait_until_counting()

    def crash_an_instance(self, new_host: str | None = None) -> None:
        """Again, until the coordinator shows that the dead one has left counts uncommitted."""
        interrupted = False
        while not interrupted:
            victim = self._freeze_one_in_mid_transaction()
            prefix = victim.transactional_id_prefix()
            victim.kill()
            interrupted = self._has_open_counts(prefix)
            print(f"killed {victim.name}, in mid-transaction: {interrupted}")
            self.instances.remove(victim)
            self.instances.append(self._start(new_host or victim.host))
            self.wait_until_counting()
            new_host = new_host and f"{new_host}-again"

    def _start(self, host: str) -> Instance:
        return self._stack.enter_context(Instance(self.cluster, next(self._names), host))

    def _holds_open_counts(self, node: int) -> bool:
        partitions = (Partition(TARGET, number) for number in range(PARTITIONS))
        directories = map(self.cluster.nodes[node].partition_directory, partitions)
        return any(map(has_open_transaction, directories))

    def _wait_for_open_counts(self, node: int) -> None:
        wait_until("a transaction is open", lambda: self._holds_open_counts(node))

    def _has_open_counts(self, prefix: str) -> bool:
        ongoing = admin.ongoing_transactions(self.cluster.bootstrap)
        return any(name.startswith(prefix) and TARGET in ongoing[name] for name in ongoing)

    def _freeze_one_in_mid_transaction(self) -> Instance:
        frozen: list[Instance] = []

        def caught() -> bool:
            for instance in self.instances:
                prefix = instance.transactional_id_prefix()
                instance.freeze()
                if self._has_open_counts(prefix):
                    frozen.append(instance)
                    return True
                instance.thaw()
            return False

        wait_until("an instance has counts in an open transaction", caught)
        return frozen[0]


def assert_exact(run: Run) -> None:
    bootstrap = run.cluster.bootstrap
    run.input.finish()
    numbers = streams.read_back(bootstrap, [run.input])
    assert list(streams.losses(run.input, numbers)) == []
    assert list(streams.disorder(run.input, numbers)) == []
    expected = application.expected_updates(record for _, _, record in numbers)

    wait_until("all is counted", lambda: len(values(run.watcher.so_far())) >= len(numbers))
    for instance in run.instances:
        instance.finish()
    assert application.updates(run.watcher.everything()) == expected
    assert application.updates(read_all(bootstrap, TARGET)) == expected
    assert admin.committed_offsets(bootstrap, application.APPLICATION).items() >= (
        streams.end_offsets([run.input]).items()
    )

    # The kills did leave something to hide, and the brokers did trim and compact meanwhile.
    aborted = len(values(read_all(bootstrap, TARGET, "read_uncommitted"))) - len(numbers)
    print(f"{len(numbers)} records in {len(expected)} windows, and {aborted} aborted updates")
    assert aborted > 0
    assert len(values(read_all(bootstrap, REPARTITION))) < len(numbers)
    assert len(expected) <= len(values(read_all(bootstrap, CHANGELOG))) < len(numbers)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("victims", "new_hosts"),
    [
        pytest.param([the_transaction_coordinator], [None], id="briefly"),
        pytest.param(
            [the_group_coordinator, the_transaction_coordinator, the_controller, all_three],
            ["host-3", None, "host-4", None],
            id="in-every-role",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_kafka_streams_counts_exactly_while_brokers_and_instances_are_killed(
    new_cluster: Cluster,
    victims: Sequence[Choice],
    new_hosts: Sequence[str | None],
) -> None:
    """A successor on the same host fences the dead one's transaction. Otherwise it times out."""
    cluster = new_cluster
    cluster.start(SETTINGS)
    for topic in (SOURCE, TARGET):
        cluster.create_topic(topic, cluster.spread(PARTITIONS))
    with ExitStack() as stack:
        run = Run(cluster, stack)
        run.wait_until_counting()
        for choose, new_host in zip(victims, new_hosts, strict=True):
            run.crash_brokers(choose)
            run.crash_an_instance(new_host)
        assert_exact(run)
