"""Kafka's command-line tools work."""

from random import Random

from harness import batches, samples
from harness.admin import create_topics
from harness.brokers import Broker
from harness.processes import wait_until
from harness.records import Codec, Partition, Record
from harness.tools import run_tool
from harness.wire import Connection


def tool(broker: Broker, script: str, arguments: str = "", stdin: str = "") -> list[str]:
    words = ["--bootstrap-server", broker.bootstrap, *arguments.split()]
    return run_tool(script, *words, stdin=stdin).splitlines()


def test_kafka_topics_creates_lists_grows_and_deletes(module_broker: Broker) -> None:
    def listed() -> bool:
        return "orders" in tool(module_broker, "kafka-topics", "--list")

    created = tool(module_broker, "kafka-topics", "--create --topic orders --partitions 2")
    assert created == ["Created topic orders."]
    assert listed()

    tool(module_broker, "kafka-topics", "--alter --topic orders --partitions 3")
    offsets = tool(module_broker, "kafka-get-offsets", "--topic orders")
    assert offsets == ["orders:0:0", "orders:1:0", "orders:2:0"]

    tool(module_broker, "kafka-topics", "--delete --topic orders")
    wait_until("the deleted topic is no longer listed", lambda: not listed())


def test_the_console_consumer_prints_what_the_console_producer_read(module_broker: Broker) -> None:
    lines = ["first", "second", "third"]
    # The topic does not exist: the producer has it created.
    tool(module_broker, "kafka-console-producer", "--topic console", stdin="\n".join(lines))

    arguments = "--topic console --partition 0 --offset earliest --max-messages 3"
    assert tool(module_broker, "kafka-console-consumer", arguments) == lines


def test_kafka_get_offsets_finds_the_ends_and_a_time(module_broker: Broker) -> None:
    partition = Partition("timed", 0)
    create_topics(module_broker.bootstrap, [partition.topic])
    start = samples.timestamp(Random(0), 0)
    records = [Record(start + delta, None, b"value" * 100) for delta in (0, 10, 40, 20, 30)]
    with Connection(module_broker.port) as connection:
        connection.produce(partition, batches.encode(records, Codec.ZSTD))

    for time, offset in [("earliest", 0), ("latest", 5), ("max-timestamp", 2), (start + 5, 1)]:
        found = tool(module_broker, "kafka-get-offsets", f"--topic timed --time {time}")
        assert found == [f"timed:0:{offset}"], time


def test_kafka_broker_api_versions_shows_produce_from_version_0(module_broker: Broker) -> None:
    node, *apis = tool(module_broker, "kafka-broker-api-versions")
    assert node.startswith(f"{module_broker.bootstrap} (id: 1 ")
    assert apis[0].strip() == "Produce(0): 0 to 13 [usable: 13],"
    assert apis[1].strip() == "Fetch(1): 4 to 18 [usable: 18],"
