"""Groups and their offsets live in `__consumer_offsets`, in Kafka's format."""

from contextlib import ExitStack
from random import Random

from harness import dump_log, samples
from harness.admin import create_topics
from harness.brokers import Broker
from harness.clients import CONFLUENT_KAFKA, FRANZ_GO, JAVA, GroupProtocol
from harness.groups import QUICK_HEARTBEATS, Group
from harness.records import Codec, Partition
from harness.tool_shell import ToolShell

PARTITIONS = 4
RECORDS = 25
SETTINGS = {**QUICK_HEARTBEATS, "offsets.topic.num.partitions": 3}
GROUPS = {"classic": GroupProtocol.COOPERATIVE, "modern": GroupProtocol.CONSUMER}

OFFSET_COMMIT, CLASSIC_GROUP = 1, 2
# The group, a member, the target assignment's epoch, a member's target and its current assignment.
CONSUMER_GROUP = 3, 5, 6, 7, 8


def write(broker: Broker) -> None:
    records = samples.ordinary(Random(0), RECORDS)
    logs = {Partition("events", number): records for number in range(PARTITIONS)}
    FRANZ_GO.driver.produce(broker.bootstrap, {Codec.NONE: logs})


def wait_until_committed(groups: list[Group], offset: int) -> None:
    everywhere = dict.fromkeys(range(PARTITIONS), offset)
    for group in groups:
        group.wait_until_committed(lambda offsets: offsets == everywhere)


def describe(shell: ToolShell, broker: Broker) -> list[str]:
    command = "kafka-consumer-groups --describe --all-groups --verbose"
    views = ("--offsets", "--members", "--state")
    outputs = (shell.output(broker.bootstrap, f"{command} {view}") for view in views)
    return sorted(line for output in outputs for line in output.splitlines())


def restart_with_kill_9(broker: Broker) -> None:
    broker.kill()
    broker.start(SETTINGS)


def members_carry_on_across_a_restart(
    shell: ToolShell, broker: Broker, groups: list[Group]
) -> None:
    for group in groups:
        for client in (JAVA, CONFLUENT_KAFKA):
            group.join(client, GROUPS[group.name])
    for group in groups:
        group.wait_until_balanced(PARTITIONS, flowing=False)
    write(broker)
    wait_until_committed(groups, RECORDS)

    described, events = describe(shell, broker), [group.events() for group in groups]
    assert sum(" Stable " in line for line in described) == len(groups)
    restart_with_kill_9(broker)
    assert describe(shell, broker) == described

    write(broker)
    wait_until_committed(groups, 2 * RECORDS)
    for group, earlier in zip(groups, events, strict=True):
        assert {event.kind for event in group.events()[len(earlier) :]} == {"record"}
        assert list(group.deliveries().values()) == [1] * (2 * RECORDS * PARTITIONS)
        group.leave()


def test_groups_and_offsets_survive_kill_9_and_dump_log_decodes_them(new_broker: Broker) -> None:
    broker = new_broker
    broker.start(SETTINGS)
    create_topics(broker.bootstrap, ["events"], PARTITIONS)
    with ToolShell() as shell, ExitStack() as stack:
        groups = [stack.enter_context(Group(broker, name, "events")) for name in GROUPS]
        members_carry_on_across_a_restart(shell, broker, groups)

        # With no member left to commit them again, the offsets can come only from the log.
        restart_with_kill_9(broker)
        wait_until_committed(groups, 2 * RECORDS)

        delete = "kafka-consumer-groups --delete --all-groups"
        assert "was successful" in shell.output(broker.bootstrap, delete)
        restart_with_kill_9(broker)
        for group in groups:
            group.wait_until_committed(lambda offsets: not offsets)
        assert shell.output(broker.bootstrap, "kafka-consumer-groups --list") == ""
    broker.stop()

    files = list(broker.data.glob("__consumer_offsets-*/*"))
    assert dump_log.inspect(files).complaints == []
    records = dump_log.decode_offsets_topic(file for file in files if file.suffix == ".log")
    for record_type in (OFFSET_COMMIT, CLASSIC_GROUP, *CONSUMER_GROUP):
        tombstones = {record.value is None for record in records if record.type == record_type}
        assert tombstones == {False, True}, f"records of type {record_type}"

    commits = [(r.key, r.value) for r in records if r.type == OFFSET_COMMIT and r.value]
    latest = {(key["group"], key["partition"]): value["offset"] for key, value in commits}
    assert latest == {(name, n): 2 * RECORDS for name in GROUPS for n in range(PARTITIONS)}
