"""`ringmill migrate` adopts the directories that a real Kafka has written."""

import json
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import admin, tools
from harness.brokers import Broker, Kafka, Settings, free_port
from harness.credentials import Credentials, jaas
from harness.installation import ringmill
from harness.processes import LIMIT_S, wait_until
from harness.records import Partition
from harness.writer import TransactionalWriter

pytestmark = [pytest.mark.ringmill_only, pytest.mark.slow, pytest.mark.timeout(600)]

SETTINGS: Settings = {
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.backoff.ms": 100,
    "log.flush.start.offset.checkpoint.interval.ms": 100,
    "log.initial.task.delay.ms": 0,
    # So that the metadata is a snapshot and a log after it.
    "metadata.log.max.record.bytes.between.snapshots": 2000,
}
CONFIGS = {
    "events": {"retention.ms": "-1", "max.message.bytes": "2000000"},
    "profiles": {
        "cleanup.policy": "compact",
        "segment.bytes": "1048576",
        "min.cleanable.dirty.ratio": "0.01",
    },
    "payments": {},
}
PAYMENTS = Partition("payments", 0)
GROUPS = {"classic-readers": "classic", "new-readers": "consumer"}

Stored = list[tuple[int, int, bytes | None, bytes | None]]
"""Each record's offset, timestamp, key and value."""


def migrate(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [ringmill(), "migrate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_S)


def consumer(bootstrap: str, group: str, settings: dict[str, str | bool]) -> "closing[Consumer]":
    common = {"enable.auto.commit": False, "check.crcs": True, "log_level": 0}
    return closing(
        Consumer({"bootstrap.servers": bootstrap, "group.id": group} | common | settings)
    )


def stored(bootstrap: str, topic: str, isolation: str = "read_uncommitted") -> Stored:
    records: Stored = []
    settings: dict[str, str | bool] = {"isolation.level": isolation, "enable.partition.eof": True}
    with consumer(bootstrap, "unused", settings) as reader:
        reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while (message := reader.poll(LIMIT_S)) is not None and message.error() is None:
            records.append(
                (message.offset(), message.timestamp()[1], message.key(), message.value())
            )
    assert message is not None
    assert message.error().code() == KafkaError._PARTITION_EOF
    return records


def read_as_member(bootstrap: str, group: str, count: int) -> list[int]:
    settings: dict[str, str | bool] = {
        "group.protocol": GROUPS[group],
        "auto.offset.reset": "earliest",
    }
    with consumer(bootstrap, group, settings) as member:
        member.subscribe(["events"])
        messages = member.consume(count, LIMIT_S)
        member.commit(asynchronous=False)
        return [message.offset() for message in messages]


def identities(bootstrap: str) -> tuple[str, str]:
    """The cluster's id, and all that Kafka's tool says of the topics."""
    cluster = AdminClient({"bootstrap.servers": bootstrap}).list_topics(timeout=LIMIT_S).cluster_id
    described = tools.run_tool("kafka-topics", "--bootstrap-server", bootstrap, "--describe")
    topics = (line.split("\tConfigs")[0] for line in described.splitlines() if "TopicId" in line)
    return cluster, "\n".join(sorted(topics))


def fill(kafka: Broker) -> TransactionalWriter:
    """Returns the writer of the open transaction."""
    for topic, configs in {**CONFIGS, "doomed": {}}.items():
        admin.create_topics(kafka.bootstrap, [topic], 1, configs)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "batch.num.messages": 5})
    for number in range(100):
        producer.produce("events", b"%d" % number)
    # Every fiftieth key is written once, so whole batches go, and among them the last of a segment.
    for number in range(600):
        key = b"lone-%d" % number if number % 50 == 7 else b"busy"
        producer.produce("profiles", b"%010000d" % number, key)
    assert producer.flush(LIMIT_S) == 0

    client = AdminClient({"bootstrap.servers": kafka.bootstrap})
    client.delete_topics(["doomed"])["doomed"].result(LIMIT_S)
    for deletion in client.delete_records([TopicPartition("events", 0, 12)]).values():
        deletion.result(LIMIT_S)
    for group in GROUPS:
        assert read_as_member(kafka.bootstrap, group, 30) == list(range(12, 42))

    writer = TransactionalWriter(kafka.bootstrap, "payer")
    for value, end in [(b"committed", writer.commit), (b"aborted", writer.abort)]:
        writer.write(PAYMENTS, [value] * 2)
        end()
    writer.write(PAYMENTS, [b"open"] * 2)

    def checkpoint(name: str) -> str:
        return "".join(file.read_text() for file in kafka.directory.glob(f"*/{name}-checkpoint"))

    def is_cleaned() -> bool:
        active = max(kafka.directory.glob("*/profiles-0/*.log"), key=lambda file: file.name)
        return f"profiles 0 {int(active.stem)}\n" in checkpoint("cleaner-offset")

    wait_until("the compacted topic is cleaned", is_cleaned, 0.2)
    wait_until("the log start is stored", lambda: "events 0 12" in checkpoint("log-start-offset"))
    return writer


def files(directories: list[Path]) -> dict[Path, tuple[int, int]]:
    paths = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def take_over(kafka: Broker, successor: Broker, settings: Settings) -> None:
    """Starts `successor` on Kafka's ports, and with Kafka's own file."""
    successor.port, successor.bootstrap = kafka.port, kafka.bootstrap
    successor.controller_port, successor.http_port = kafka.controller_port, kafka.http_port
    successor.start(settings)
    assert successor.properties.read_text() == kafka.properties.read_text()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_every_record_reads_back_at_its_offset_and_groups_resume(
    new_kafka: Broker, new_broker: Broker, ending: str
) -> None:
    kafka, directories, settings = new_kafka, [new_kafka.data], dict(SETTINGS)
    settings["log.dirs"] = str(kafka.data)
    if ending == "kill":
        directories += [kafka.directory / "more", kafka.directory / "kraft"]
        settings["log.dirs"] = f"{directories[0]},{directories[1]}"
        settings["metadata.log.dir"] = str(directories[2])
    kafka.start(settings)
    writer = fill(kafka)
    before = {topic: stored(kafka.bootstrap, topic) for topic in CONFIGS}
    assert len(before["profiles"]) < 200
    identity = identities(kafka.bootstrap)

    refused = migrate(*directories)
    assert refused.returncode == 1
    assert "a broker is running on it" in refused.stderr
    getattr(kafka, ending)()
    del writer
    untouched = files(directories)
    assert any(path.suffix == ".checkpoint" and path.stem[0] == "0" for path in untouched)
    foreseen = migrate(*directories, "--dry-run", "--json")
    assert foreseen.returncode == 0, foreseen.stderr
    assert json.loads(foreseen.stdout)["aborted_transactions"] == 1
    assert files(directories) == untouched

    done = migrate(*directories)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    now = files(directories)
    segments = [path for path in untouched if path.match("profiles-0/*.log")]
    assert [now[path] for path in segments] == [untouched[path] for path in segments]
    assert any(
        path.suffix == ".log"
        for path in now.keys() - untouched.keys()
        if "profiles-0" in path.parts
    ), "Kafka left no gap between segments"

    take_over(kafka, new_broker, settings)
    bootstrap = new_broker.bootstrap
    assert identities(bootstrap) == identity
    for topic, configs in CONFIGS.items():
        assert stored(bootstrap, topic) == before[topic], topic
        assert admin.topic_overrides(bootstrap, topic) == configs
    for group in GROUPS:
        assert read_as_member(bootstrap, group, 10) == list(range(42, 52))

    successor = TransactionalWriter(bootstrap, "payer")
    successor.write(PAYMENTS, [b"later"])
    successor.commit()
    expected = [b"committed", b"committed", b"later"]
    wait_until(
        "only the committed records are read",
        lambda: (
            [value for *_, value in stored(bootstrap, "payments", "read_committed")] == expected
        ),
    )


def test_acls_users_and_quotas_hold_as_they_did(new_kafka: Broker, new_broker: Broker) -> None:
    kafka, outside = new_kafka, f"127.0.0.1:{free_port()}"
    brokers = f"PLAINTEXT://{kafka.bootstrap},OUTSIDE://{outside}"
    mechanisms = {"ann": "SCRAM-SHA-256", "bob": "SCRAM-SHA-512"}
    settings: Settings = {
        **SETTINGS,
        "log.dirs": str(kafka.data),
        "listeners": f"{brokers},CONTROLLER://127.0.0.1:{kafka.controller_port}",
        "advertised.listeners": brokers,
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:SASL_PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": ",".join(mechanisms.values()),
        **{
            f"listener.name.outside.{mechanism.lower()}.sasl.jaas.config": jaas(mechanism)
            for mechanism in mechanisms.values()
        },
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }

    def tool(name: str, arguments: str) -> list[str]:
        output = tools.run_tool(name, "--bootstrap-server", kafka.bootstrap, *arguments.split())
        return sorted(line.strip() for line in output.splitlines() if line.strip())

    def described() -> list[list[str]]:
        lines = [
            tool("kafka-configs", f"--describe --entity-type {kind}") for kind in ("users", "ips")
        ]
        return [tool("kafka-acls", "--list"), *lines]

    def visible_to(user: str) -> list[str]:
        login = Credentials("OUTSIDE", user, mechanism=mechanisms[user], secret=f"of-{user}")
        client = AdminClient({"bootstrap.servers": outside, **login.librdkafka_settings()})
        return sorted(client.list_topics(timeout=LIMIT_S).topics)

    kafka.start(settings)
    admin.create_topics(kafka.bootstrap, ["orders", "orders-secret", "other"], 1, {})
    for user, mechanism in mechanisms.items():
        tool(
            "kafka-configs", f"--alter --user {user} --add-config {mechanism}=[password=of-{user}]"
        )
    for arguments in [
        "--user ann --add-config producer_byte_rate=1000000",
        "--user-defaults --add-config consumer_byte_rate=2000000",
        "--ip 10.0.0.1 --add-config connection_creation_rate=5",
    ]:
        tool("kafka-configs", f"--alter {arguments}")
    for arguments in [
        "--add --allow-principal User:* --topic orders --resource-pattern-type prefixed",
        "--add --deny-principal User:ann --deny-host 127.0.0.1 --topic orders-secret",
        "--add --allow-principal User:ann --topic other",
        "--remove --force --topic other",
    ]:
        tool("kafka-acls", arguments)
    before = described()
    visible = {"ann": ["orders"], "bob": ["orders", "orders-secret"]}
    assert {user: visible_to(user) for user in mechanisms} == visible
    kafka.stop()

    done = migrate(kafka.data, "--json")
    assert done.returncode == 0, done.stderr
    counts = [json.loads(done.stdout)[what] for what in ("acls", "scram_users", "quota_entities")]
    assert counts == [2, 2, 3]
    take_over(kafka, new_broker, settings)
    assert described() == before
    assert {user: visible_to(user) for user in mechanisms} == visible


def test_kafka_is_shut_out_until_the_way_back_is_taken(new_kafka: Broker) -> None:
    kafka = new_kafka
    kafka.start(SETTINGS)
    writer = fill(kafka)
    before = {topic: stored(kafka.bootstrap, topic) for topic in CONFIGS}
    kafka.stop()
    del writer
    assert migrate(kafka.data).returncode == 0
    start = tools.command("kafka-server-start", str(kafka.properties))
    assert subprocess.run(start, capture_output=True, timeout=LIMIT_S).returncode == 1

    manual = (Path(__file__).parents[3] / "docs/migration.md").read_text()
    way_back = manual.split("## The way back")[1].split("```sh")[1].split("```")[0]
    subprocess.run(["sh", "-ec", way_back], cwd=kafka.data, check=True, timeout=LIMIT_S)
    kafka.start(SETTINGS)
    assert {topic: stored(kafka.bootstrap, topic) for topic in CONFIGS} == before
    kafka.stop()
    assert migrate(kafka.data).returncode == 0


def test_a_node_of_a_larger_cluster_is_refused(tmp_path: Path) -> None:
    first, second = Kafka(tmp_path / "1"), Kafka(tmp_path / "2")
    broker_only: Settings = {
        "node.id": 2,
        "process.roles": "broker",
        "controller.quorum.voters": f"1@127.0.0.1:{first.controller_port}",
        "listeners": f"PLAINTEXT://{second.bootstrap}",
    }
    with ExitStack() as stack:
        for node, settings in [(first, None), (second, broker_only)]:
            stack.callback(node.kill)
            node.start(settings)
        second.stop()
        first.stop()
    for node in (first, second):
        untouched = files([node.data])
        refused = migrate(node.data)
        assert refused.returncode == 1
        assert "a cluster of 2 nodes (1, 2)" in refused.stderr
        assert "MirrorMaker recipe in docs/migration.md" in refused.stderr
        assert files([node.data]) == untouched
