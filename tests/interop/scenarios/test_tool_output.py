"""Kafka's tools print the same against the broker under test as against Kafka."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.brokers import Broker
from harness.clients import CONFLUENT_KAFKA, GroupProtocol
from harness.groups import QUICK_HEARTBEATS, Group
from harness.tool_comparison import ToolComparison
from harness.tool_shell import ToolShell

TOPICS = "kafka-topics"
CONFIGS = "kafka-configs"
GROUPS = "kafka-consumer-groups"
CONSUMER = "kafka-console-consumer"
# One record in each batch, or the sizes of the logs would depend on timing.
PRODUCER = "kafka-console-producer --sync --command-property linger.ms=0"
SUCCESS = "exit status 0"


def topics(tools: ToolComparison) -> None:
    tools.look(f"{TOPICS} --list", SUCCESS)
    tools.do(f"{TOPICS} --create --topic lines", "Created topic lines")
    settings = "--config retention.ms=86400000 --config max.message.bytes=2000"
    tools.do(f"{TOPICS} --create --topic orders --partitions 2 {settings}", "Created")
    tools.do(f"{TOPICS} --create --topic spare --replica-assignment 1,1", "Created")
    tools.look(f"{TOPICS} --list", "lines\norders\nspare\n")
    tools.look(f"{TOPICS} --describe --topic orders", "PartitionCount: 2")
    tools.do(f"{TOPICS} --alter --topic orders --partitions 3", SUCCESS)
    tools.look(f"{TOPICS} --describe", "PartitionCount: 3")
    tools.look(f"{TOPICS} --describe --topics-with-overrides", "retention.ms=86400000")
    tools.look(f"{TOPICS} --describe --at-min-isr-partitions", "Topic: orders")
    tools.look(f"{TOPICS} --describe --under-replicated-partitions", SUCCESS)
    tools.do(f"{TOPICS} --delete --topic spare", SUCCESS)
    tools.look(f"{TOPICS} --list", "orders\n---")

    tools.do(f"{TOPICS} --create --topic orders --if-not-exists", SUCCESS)
    tools.do(f"{TOPICS} --create --topic orders", "already exists")
    tools.do(f"{TOPICS} --create --topic wide --replication-factor 3", "InvalidReplicationFactor")
    for name in ("a/b", "..", "x" * 250):
        tools.do(f"{TOPICS} --create --topic {name}", "InvalidTopic")
    tools.do(f"{TOPICS} --create --topic far --replica-assignment 7", "InvalidReplicaAssignment")
    tools.do(f"{TOPICS} --alter --topic orders --partitions 4 --replica-assignment 1,1,1,7", "Inv")
    tools.do(f"{TOPICS} --create --topic odd --config cleanup.policy=never", "Invalid value")
    tools.do(f"{TOPICS} --alter --topic orders --partitions 2", "InvalidPartitions")
    tools.do(f"{TOPICS} --alter --topic orders --partitions 3", "InvalidPartitions")
    tools.do(f"{TOPICS} --describe --topic absent", "does not exist")
    tools.do(f"{TOPICS} --delete --topic absent", "does not exist")


def console(tools: ToolComparison) -> None:
    lines = "".join(f"line {number}\n" for number in range(10))
    tools.do(f"{PRODUCER} --topic lines", SUCCESS, lines)
    keyed = "".join(f"key-{number}\tvalue {number}\n" for number in range(20))
    tools.do(f"{PRODUCER} --topic orders --reader-property parse.key=true", SUCCESS, keyed)
    tools.do(f"{PRODUCER} --topic orders", "RecordTooLarge", "x" * 3000)

    fields = " ".join(f"--formatter-property print.{name}=true" for name in ("key", "offset"))
    tools.do(f"{CONSUMER} --topic orders --partition 1 --offset 1 --max-messages 3 {fields}", "key")
    tools.do(f"{CONSUMER} --topic lines --from-beginning --max-messages 10", lines)
    # It made up a group, whose random name would shuffle the later lists.
    tools.do(f"{GROUPS} --delete --all-groups", "was successful")
    for group, protocol in [("readers", "classic"), ("modern", "consumer")]:
        member = f"--group {group} --command-property group.protocol={protocol}"
        command = f"{CONSUMER} --topic lines {member} --from-beginning --max-messages"
        tools.do(f"{command} 4", "^line 0\n")
        tools.do(f"{command} 3", "^line 4\n")


def idle_groups(tools: ToolComparison) -> None:
    for group in ("readers", "modern"):
        tools.look(f"{GROUPS} --describe --group {group}", r"lines +0 +7 +10 +3 ")
        tools.look(f"{GROUPS} --describe --group {group} --members", "no active members")
        tools.look(f"{GROUPS} --describe --group {group} --state --verbose", "Empty")
        reset = f"{GROUPS} --reset-offsets --group {group}"
        tools.do(f"{reset} --topic lines --to-earliest --dry-run", r"lines +0 +0")
        tools.do(f"{reset} --topic lines --shift-by -2 --execute", r"lines +0 +5")
        tools.do(f"{reset} --topic orders:1 --to-latest --execute", r"orders +1 ")
        tools.look(f"{GROUPS} --describe --group {group} --verbose", r"orders +1 ")
        tools.do(f"{GROUPS} --delete-offsets --group {group} --topic orders:1", "Successful")
        tools.look(f"{GROUPS} --describe --group {group}", r"lines +0 +5 +10 +5 ")
    tools.do(f"{CONSUMER} --topic lines --group readers --max-messages 1", "^line 5\n")
    tools.do(f"{GROUPS} --reset-offsets --group new --topic lines --to-offset 2 --execute", "new")
    tools.look(f"{GROUPS} --describe --group new --state", "Empty")

    tools.do(f"{GROUPS} --describe --group absent", "not found")
    tools.do(f"{GROUPS} --delete --group absent", "GroupIdNotFound")
    tools.do(f"{GROUPS} --delete-offsets --group absent --topic lines", "does not exist")
    tools.do(f"{GROUPS} --delete-offsets --group readers --topic absent", "does not host")


def live_groups(tools: ToolComparison, brokers: list[Broker]) -> None:
    protocols = {"live-classic": GroupProtocol.EAGER, "live-modern": GroupProtocol.CONSUMER}
    with ExitStack() as stack:
        groups = []
        for broker in brokers:
            for name, protocol in protocols.items():
                groups.append(stack.enter_context(Group(broker, name, "orders")))
                groups[-1].join(CONFLUENT_KAFKA, protocol)
        for group in groups:
            group.wait_until_committed(lambda offsets: sum(offsets.values()) == 20)

        tools.look(f"{GROUPS} --list --state stable", "live-classic")
        tools.look(f"{GROUPS} --list --type consumer", "live-modern")
        for name in protocols:
            for view in ("--offsets", "--members", "--members --verbose", "--state --verbose"):
                tools.look(f"{GROUPS} --describe --group {name} {view}", f"(?m)^{name} ")
            tools.do(f"{GROUPS} --delete --group {name}", "GroupNotEmpty")
            tools.do(f"{GROUPS} --delete-offsets --group {name} --topic orders", "subscribed")
            reset = f"{GROUPS} --reset-offsets --group {name} --all-topics --to-earliest --execute"
            tools.do(reset, "inactive")
        for group in groups:
            group.leave()

    tools.do(f"{GROUPS} --delete --group live-classic --group live-modern", "was successful")
    tools.look(f"{GROUPS} --list", "readers")
    tools.look(f"{TOPICS} --describe --topic __consumer_offsets", "PartitionCount: 50")


def configs(tools: ToolComparison) -> None:
    topic = f"{CONFIGS} --entity-type topics --entity-name orders"
    broker = f"{CONFIGS} --entity-type brokers --entity-name 1"
    default = f"{CONFIGS} --entity-type brokers --entity-default"
    tools.look(f"{topic} --describe --all", "segment.bytes=")

    both = "cleanup.policy=[compact,delete]"
    tools.do(f"{topic} --alter --add-config {both},segment.ms=3600000", "Completed")
    tools.do(f"{topic} --alter --delete-config max.message.bytes", "Completed")
    tools.do(f"{default} --alter --add-config log.retention.ms=7200000", "Completed")
    tools.do(f"{default} --alter --add-config message.max.bytes=500000", "Completed")
    tools.do(f"{broker} --alter --add-config message.max.bytes=600000", "Completed")
    tools.look(f"{broker} --describe", "message.max.bytes=600000")
    tools.look(f"{default} --describe", "message.max.bytes=500000")
    tools.look(f"{topic} --describe", "segment.ms=3600000")
    tools.look(f"{topic} --describe --all", "max.message.bytes=600000")
    tools.look(f"{CONFIGS} --entity-type topics --describe", "topic lines")
    tools.look(f"{TOPICS} --describe --topic lines", "retention.ms=7200000")
    tools.do(f"{broker} --alter --delete-config message.max.bytes", "Completed")
    tools.look(f"{topic} --describe --all", "max.message.bytes=500000")

    tools.do(f"{topic} --alter --add-config no.such.key=1", "Unknown topic config")
    tools.do(f"{topic} --alter --add-config retention.ms=soon", "Not a number")
    tools.do(f"{topic} --alter --add-config segment.bytes=1", "at least")
    tools.do(f"{broker} --alter --add-config log.dirs=/elsewhere", "dynamically")
    tools.do(f"{CONFIGS} --topic absent --describe", "absent")
    tools.do(f"{CONFIGS} --topic absent --alter --add-config retention.ms=1", "UnknownTopic")
    tools.look(f"{topic} --describe", "retention.ms=86400000")


def offsets_and_logs(tools: ToolComparison, directory: Path) -> None:
    def delete_records(topic: str, offset: int, shows: str) -> None:
        file = directory / "offsets.json"
        partitions = [{"topic": topic, "partition": 0, "offset": offset}]
        file.write_text(json.dumps({"version": 1, "partitions": partitions}))
        tools.do(f"kafka-delete-records --offset-json-file {file}", shows)

    log_dirs = "kafka-log-dirs --describe --topic-list lines,orders"
    tools.look(log_dirs, '"partition":"orders-2"')
    tools.look("kafka-get-offsets --exclude-internal-topics", "lines:0:10\n")
    tools.look("kafka-get-offsets --topic-partitions orders:1-3 --time 0", "orders:2:0\n")
    tools.do("kafka-get-offsets --topic absent", "Could not match")

    delete_records("lines", 8, "low_watermark: 8")
    delete_records("lines", 3, "low_watermark: 8")
    delete_records("lines", 11, "OffsetOutOfRange")
    delete_records("__consumer_offsets", 0, "InvalidTopic")
    tools.look("kafka-get-offsets --topic lines --time earliest", "lines:0:8\n")
    tools.do(f"{CONSUMER} --topic lines --group readers --from-beginning --max-messages 1", "e 8")
    delete_records("lines", -1, "low_watermark: 10")

    tools.do(f"{TOPICS} --delete --topic lines", SUCCESS)
    tools.look(log_dirs, r"\A(?![\s\S]*lines-0)")


def test_the_tools_print_what_they_print_against_kafka(
    new_broker: Broker, new_kafka: Broker, tmp_path: Path
) -> None:
    brokers = [new_broker, new_kafka]
    for broker in brokers:
        broker.start(QUICK_HEARTBEATS)

    with ToolShell() as shell:
        tools = ToolComparison(shell, *brokers)
        try:
            topics(tools)
            console(tools)
            idle_groups(tools)
            live_groups(tools, brokers)
            configs(tools)
            offsets_and_logs(tools, tmp_path)
        finally:
            # Also when a step fails, since an earlier difference may be the cause.
            if tools.differences:
                pytest.fail("\n\n".join(tools.differences), pytrace=False)
