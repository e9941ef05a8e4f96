"""Growing and shrinking a cluster under load, with Kafka's tools and with Ringmill's."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

import pytest

from harness.brokers import Ringmill
from harness.cluster import Cluster
from harness.installation import ringmill
from harness.load import Load
from harness.moves import Ballast, Meter, ReassignTool, plan_of
from harness.processes import run, wait_until
from harness.records import Partition
from harness.tool_shell import ToolShell
from harness.tools import run_tool

TOPICS = BUSY, BULK, LONE = "busy", "bulk", "lone"
NO_RETURN = {"auto.leader.rebalance.enable": "false"}
# So low that any machine reaches it, and the fourth broker's 24 MB take 12 s.
MEASURED_THROTTLE = 2_000_000
HIGH_THROTTLE = 20_000_000
ELECT_ALL = "kafka-leader-election --election-type preferred --all-topic-partitions"


@pytest.fixture(scope="module")
def shell() -> Iterator[ToolShell]:
    with ToolShell() as shell:
        yield shell


class Operator(ABC):
    def __init__(self, shell: ToolShell, cluster: Cluster) -> None:
        self.shell = shell
        self.cluster = cluster

    @abstractmethod
    def spread_over_all_brokers(self) -> None: ...

    @abstractmethod
    def retire(self, broker: int) -> None: ...

    @abstractmethod
    def assign(self, topic: str, brokers: list[int]) -> None:
        """Each partition is to have a replica on each of these."""


class WithKafkasTools(Operator):
    def spread_over_all_brokers(self) -> None:
        self._carry_out(self._generate(self.cluster.brokers), MEASURED_THROTTLE)

    def retire(self, broker: int) -> None:
        others = [one for one in self.cluster.brokers if one != broker]
        self._carry_out(self._generate(others), HIGH_THROTTLE)
        self.cluster.retire(broker)
        flags = "--bootstrap-server", self.cluster.bootstrap, "--id", str(broker)
        output = run_tool("kafka-cluster", "unregister", *flags)
        assert f"Broker {broker} is no longer registered" in output

    def assign(self, topic: str, brokers: list[int]) -> None:
        turns = [brokers[shift:] + brokers[:shift] for shift in range(len(brokers))]
        partitions = self.cluster.leaderships(topic)
        plan = plan_of({one: turns[one.number % len(turns)] for one in partitions})
        self._carry_out(plan, HIGH_THROTTLE)

    def _generate(self, brokers: list[int]) -> str:
        return ReassignTool(self.shell, self.cluster).generate([BUSY, BULK], brokers)

    def _carry_out(self, plan: str, throttle: int) -> None:
        ReassignTool(self.shell, self.cluster).carry_out(plan, f"--throttle {throttle}")
        self.shell.output(self.cluster.bootstrap, ELECT_ALL)


class WithRingmill(Operator):
    def spread_over_all_brokers(self) -> None:
        self._run(f"rebalance --exclude-topic {LONE} --throttle {MEASURED_THROTTLE}")

    def retire(self, broker: int) -> None:
        assert self._run(f"drain {broker}")["unregistered"] is False
        self.cluster.retire(broker)
        assert self._run(f"drain {broker}")["unregistered"] is True

    def assign(self, topic: str, brokers: list[int]) -> None:
        shape = f"--brokers {','.join(map(str, brokers))} --replication-factor {len(brokers)}"
        self._run(f"rebalance --topic {topic} {shape}")

    def _run(self, command: str) -> dict[str, object]:
        state = ["--state-directory", str(self.cluster.directory / "state")]
        flags = ["--yes", "--json", "--bootstrap-server", self.cluster.bootstrap, *state]
        return dict(json.loads(run([ringmill(), "cluster", *command.split(), *flags])))


def replica_counts(cluster: Cluster, topic: str) -> Counter[int]:
    cluster.wait_until_in_sync(topic)
    return Counter(one for state in cluster.leaderships(topic).values() for one in state.replicas)


def preferred_replicas_lead(cluster: Cluster, *topics: str) -> bool:
    states = (state for topic in topics for state in cluster.leaderships(topic).values())
    return all(state.leader == state.replicas[0] for state in states)


def throttles(shell: ToolShell, cluster: Cluster) -> list[str]:
    describe = "kafka-configs --describe --entity-type"
    outputs = (shell.output(cluster.bootstrap, f"{describe} {of}") for of in ("topics", "brokers"))
    return [line for output in outputs for line in output.splitlines() if "throttled" in line]


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [WithKafkasTools, pytest.param(WithRingmill, marks=pytest.mark.ringmill_only)]
)
def test_a_cluster_grows_and_shrinks_under_load(
    new_cluster: Cluster, shell: ToolShell, kind: type[Operator]
) -> None:
    cluster, operator = new_cluster, kind(shell, new_cluster)
    cluster.start(NO_RETURN)
    cluster.create_topic(BUSY, cluster.spread(4))
    cluster.create_topic(BULK, cluster.spread(8))
    cluster.create_topic(LONE, [[2], [3]])
    ballast = Ballast(cluster, BULK, partition_bytes=4_000_000)

    with Load(cluster, BUSY) as load, Load(cluster, LONE) as lone_load:

        def settle() -> None:
            wait_until("the preferred lead", lambda: preferred_replicas_lead(cluster, *TOPICS))
            load.wait_until_flowing()
            lone_load.wait_until_flowing()

        settle()
        with Meter(cluster.nodes[cluster.add_broker()], BULK) as meter:
            operator.spread_over_all_brokers()
        assert 5 <= replica_counts(cluster, BULK)[4] <= 7
        settle()

        operator.retire(1)
        assert replica_counts(cluster, BULK) == {2: 8, 3: 8, 4: 8}
        settle()

        operator.assign(BUSY, [3, 4])
        assert replica_counts(cluster, BUSY) == {3: 4, 4: 4}
        settle()

        operator.assign(LONE, [2, 3, 4])
        assert replica_counts(cluster, LONE) == {2: 2, 3: 2, 4: 2}
        settle()
        load.finish()
        lone_load.finish()

    ballast.assert_whole()
    assert throttles(shell, cluster) == []
    assert list(cluster.nodes[1].data.glob(f"{BULK}-?")) == []
    moved_bytes, seconds = meter.transfer()
    rate = moved_bytes / seconds
    print(f"{moved_bytes} B in {seconds:.1f} s: {rate:.0f} B/s, throttled to {MEASURED_THROTTLE}")
    # Kafka's followers fetch up to 10 MB at once, which is too coarse for so short a move.
    if isinstance(cluster.nodes[4], Ringmill):
        assert rate == pytest.approx(MEASURED_THROTTLE, rel=0.2)


def test_kafkas_tools_cancel_and_finish_a_move_and_elect_a_leader(
    new_cluster: Cluster, shell: ToolShell
) -> None:
    cluster, partition = new_cluster, Partition(BULK, 0)
    cluster.start(NO_RETURN)
    cluster.create_topic(BULK, [[1, 2]])
    ballast = Ballast(cluster, BULK, partition_bytes=4_000_000)
    tool, plan = ReassignTool(shell, cluster), plan_of({partition: [3, 1]})

    tool.execute(plan, "--throttle 1000")
    assert f"{partition}: replicas: 3,1,2. adding: 3. removing: 2." in tool.list()
    assert any("throttled.rate=1000" in line for line in throttles(shell, cluster))
    assert any("throttled.replicas=0:3" in line for line in throttles(shell, cluster))
    assert "Successfully cancelled" in tool.on_the_plan("--cancel")
    assert replica_counts(cluster, BULK) == {1: 1, 2: 1}

    tool.carry_out(plan, f"--throttle {HIGH_THROTTLE}")
    cluster.wait_until_in_sync(BULK)
    assert cluster.leaderships(BULK)[partition].leader == 1
    assert f"for partitions {partition}" in shell.output(cluster.bootstrap, ELECT_ALL)
    wait_until("broker 3 leads", lambda: cluster.leaderships(BULK)[partition].leader == 3)
    ballast.assert_whole()


@pytest.mark.slow
def test_a_plan_names_the_directories_of_old_and_new_replicas(
    new_cluster: Cluster, shell: ToolShell
) -> None:
    cluster = new_cluster
    cluster.start(NO_RETURN, second_log_dir=True)
    cluster.create_topic(BUSY, [[1, 2], [2, 1]])
    partitions = list(cluster.leaderships(BUSY))
    with Load(cluster, BUSY) as load:
        for which in (1, 0):
            load.wait_until_flowing()
            log_dirs = [cluster.nodes[broker].log_dirs[which] for broker in (1, 3)]
            plan = plan_of(dict.fromkeys(partitions, (1, 3)), [str(path) for path in log_dirs])
            flags = f"--throttle {HIGH_THROTTLE} --replica-alter-log-dirs-throttle {HIGH_THROTTLE}"
            ReassignTool(shell, cluster).carry_out(plan, flags)
            for broker, log_dir in zip((1, 3), log_dirs, strict=True):
                places = cluster.nodes[broker].directory.glob(f"*/{BUSY}-?")
                assert sorted(places) == sorted(log_dir / str(one) for one in partitions)
        load.wait_until_flowing()
        load.finish()


@pytest.mark.slow
def test_a_rolling_restart_fails_no_send_and_the_leaders_return(new_cluster: Cluster) -> None:
    cluster = new_cluster
    cluster.start({"leader.imbalance.check.interval.seconds": 1})
    cluster.create_topic(BUSY, cluster.spread(6))
    with Load(cluster, BUSY) as load:
        for node in cluster.brokers:
            load.wait_until_flowing()
            cluster.nodes[node].stop()
            load.wait_until_flowing()
            assert not preferred_replicas_lead(cluster, BUSY)
            cluster.restart(node)
            cluster.wait_until_in_sync(BUSY)
        wait_until("the preferred replicas lead", lambda: preferred_replicas_lead(cluster, BUSY))
        load.wait_until_flowing()
        load.finish()
