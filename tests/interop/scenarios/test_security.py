"""Each client gets into a secured cluster by each way, and bad credentials do not."""

import json
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from confluent_kafka import KafkaException, Producer

from harness import samples
from harness.certificates import Authority
from harness.clients import CONFLUENT_KAFKA, FRANZ_GO, JAVA, KAFKA_PYTHON, SARAMA, Client
from harness.credentials import Credentials
from harness.processes import LIMIT_S, wait_until
from harness.records import Codec, Logs, Partition, Record
from harness.secured_cluster import ADMIN, CLIENT_SUBJECT, WAYS, SecuredCluster, node_subject
from harness.segments import stored_batches
from harness.tokens import Signer
from harness.tool_shell import ToolShell

CLIENTS = (JAVA, CONFLUENT_KAFKA, FRANZ_GO, KAFKA_PYTHON)
QUICK = dict(
    zip(WAYS, (KAFKA_PYTHON, FRANZ_GO, FRANZ_GO, CONFLUENT_KAFKA, FRANZ_GO, JAVA), strict=True)
)

REFUSED_LOGIN = {
    JAVA.name: "SaslAuthenticationException",
    CONFLUENT_KAFKA.name: "_AUTHENTICATION",
    FRANZ_GO.name: "SASL_AUTHENTICATION_FAILED",
    # It drops an answer that arrives together with the connection's end, as Kafka's does.
    KAFKA_PYTHON.name: "SaslAuthenticationFailed|socket disconnected",
}
REFUSED_CERTIFICATE = {
    JAVA.name: "SslAuthenticationException",
    CONFLUENT_KAFKA.name: "SSL alert number",
    FRANZ_GO.name: "remote error: tls",
    KAFKA_PYTHON.name: r"SSL: \w+_ALERT_",
}


@pytest.fixture(scope="module")
def cluster(new_secured_cluster: SecuredCluster) -> SecuredCluster:
    # With the default of 11 windows, a quota lets the first ten seconds' worth through at once.
    new_secured_cluster.start({"quota.window.num": 2})
    new_secured_cluster.admit_users()
    new_secured_cluster.create_topic("forbidden", new_secured_cluster.spread(1))
    return new_secured_cluster


@pytest.fixture(scope="module")
def impostors(cluster: SecuredCluster) -> dict[str, Credentials]:
    """Each differs from a user who gets in by one thing."""
    ways = cluster.ways
    expired = cluster.authority.issue("expired", CLIENT_SUBJECT, expired=True)
    foreign = Authority(cluster.directory / "foreign").issue("foreign", CLIENT_SUBJECT)
    forged = Signer(cluster.directory / "foreign.key").token("oscar")
    return {
        "wrong-plain": replace(ways["plain"], secret="wrong-hunter2"),
        "wrong-scram-sha-256": replace(ways["scram-sha-256"], secret="wrong-hunter2"),
        "wrong-scram-sha-512": replace(ways["scram-sha-512"], secret="wrong-hunter2"),
        "expired-certificate": replace(ways["mutual-tls"], identity=expired),
        "foreign-certificate": replace(ways["mutual-tls"], identity=foreign),
        "expired-token": replace(ways["oauthbearer"], secret=cluster.signer.token("oscar", -600)),
        "foreign-token": replace(ways["oauthbearer"], secret=forged),
    }


def round_trip(cluster: SecuredCluster, client: Client, user: Credentials, files: Path) -> None:
    """Through every node. Only the right principal has an ACL for the topic."""
    topic, random = f"{user.user}.{client}", Random(user.user)
    cluster.create_topic(topic, cluster.spread(3))
    written: Logs = {
        Partition(topic, number): [*samples.ordinary(random, 20), samples.large(random)]
        for number in range(3)
    }
    counts = {partition: len(records) for partition, records in written.items()}
    driver, bootstrap = user.given_to(client, files).driver, cluster.bootstrap_of(user.listener)
    driver.produce(bootstrap, {Codec.NONE: written})

    read: Logs = {partition: [] for partition in written}
    for partition, _, record in driver.consume(bootstrap, counts):
        read[partition].append(record)
    assert read == written

    def replicated(partition: Partition) -> bool:
        replicas = (node.partition_directory(partition) for node in cluster.nodes.values())
        stored = {sum(batch.count for batch in stored_batches(one)) for one in replicas}
        return stored == {counts[partition]}

    wait_until("every replica has every record", lambda: all(map(replicated, counts)))


def failure_to_write(
    cluster: SecuredCluster, client: Client, user: Credentials, topic: str, files: Path
) -> str:
    one_record = {Partition(topic, 0): [Record(samples.timestamp(Random(), 0), None, b"no")]}
    driver = user.given_to(client, files).driver
    with pytest.raises(AssertionError, match="exited with") as failure:
        driver.produce(cluster.bootstrap_of(user.listener), {Codec.NONE: one_record})
    return str(failure.value)


@pytest.mark.parametrize(
    ("client", "way"),
    [
        pytest.param(client, way, marks=() if QUICK[way] is client else pytest.mark.slow)
        for client in CLIENTS
        for way in WAYS
    ],
    ids=str,
)
def test_a_client_writes_and_reads_replicated_records(
    cluster: SecuredCluster, client: Client, way: str, tmp_path: Path
) -> None:
    round_trip(cluster, client, cluster.ways[way], tmp_path)


def test_a_client_logs_in_by_the_first_version_of_the_handshake(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    without_tls = replace(cluster.ways["plain"], listener="SASL_PLAINTEXT", authority=None)
    round_trip(cluster, SARAMA, without_tls, tmp_path)


@pytest.mark.parametrize(
    "client",
    [pytest.param(one, marks=() if one is FRANZ_GO else pytest.mark.slow) for one in CLIENTS],
    ids=str,
)
def test_bad_credentials_are_refused_and_the_client_says_so(
    cluster: SecuredCluster, impostors: dict[str, Credentials], client: Client, tmp_path: Path
) -> None:
    for name, impostor in impostors.items():
        said = failure_to_write(cluster, client, impostor, f"{impostor.user}.refused", tmp_path)
        expected = REFUSED_CERTIFICATE if impostor.identity else REFUSED_LOGIN
        assert re.search(expected[client.name], said), f"{name}: {said}"
    assert cluster.logged_secrets() == []


@pytest.mark.slow
@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_user_with_no_acl_for_a_topic_is_told_so(
    cluster: SecuredCluster, client: Client, tmp_path: Path
) -> None:
    said = failure_to_write(cluster, client, cluster.ways["mutual-tls"], "forbidden", tmp_path)
    assert re.search("TopicAuthorization|TOPIC_AUTHORIZATION_FAILED", said), said


@pytest.mark.slow
def test_a_transaction_spans_the_nodes_once_its_id_has_an_acl(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    user, topic = cluster.ways["scram-sha-512"], "sue.transactions"
    settings = {
        **user.librdkafka_settings(),
        "bootstrap.servers": cluster.bootstrap_of(user.listener),
        "transactional.id": "till",
    }
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        Producer(settings).init_transactions(LIMIT_S)

    acls = f"kafka-acls --command-config {ADMIN.java_properties(tmp_path)}"
    right = f"--allow-principal User:sue --producer --topic {topic} --transactional-id till"
    with ToolShell() as shell:
        shell.output(cluster.bootstrap, f"{acls} --add {right}")
    cluster.create_topic(topic, cluster.spread(3))
    producer = Producer(settings)
    producer.init_transactions(LIMIT_S)
    for value, end in [(b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)]:
        producer.begin_transaction()
        for number in range(3):
            producer.produce(topic, value, partition=number)
        producer.flush(LIMIT_S)
        end(LIMIT_S)

    # librdkafka reads only what is committed.
    reader = user.given_to(CONFLUENT_KAFKA, tmp_path).driver
    one_each = {Partition(topic, number): 1 for number in range(3)}
    deliveries = reader.consume(cluster.bootstrap_of(user.listener), one_each)
    assert [record.value for *_, record in deliveries] == [b"yes"] * 3


@pytest.mark.slow
def test_kafka_configs_shows_no_secret(cluster: SecuredCluster, tmp_path: Path) -> None:
    describe = f"kafka-configs --command-config {ADMIN.java_properties(tmp_path)} --describe --all"
    with ToolShell() as shell:
        for node in cluster.nodes:
            shown = shell.output(cluster.bootstrap, f"{describe} --broker {node}")
            assert "ssl.keystore.password=null sensitive=true" in shown
            assert cluster.secrets_in(shown) == []


@pytest.mark.slow
def test_a_java_producer_and_consumer_see_throttle_time_under_a_quota(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    user = cluster.ways["scram-sha-512"]
    own = f"--command-config {user.java_properties(tmp_path)} --print-metrics --num-records 400"
    quota = (
        f"kafka-configs --command-config {ADMIN.java_properties(tmp_path)} --alter --user sue"
        " --client limited --add-config producer_byte_rate=80000,consumer_byte_rate=80000"
    )

    def longest_throttles_ms(shell: ToolShell, client_id: str) -> list[float]:
        cluster.create_topic(f"sue.{client_id}", cluster.spread(1))
        common = f"{own} --topic sue.{client_id} --command-property client.id={client_id}"
        commands = [
            f"kafka-producer-perf-test {common} --record-size 1000 --throughput -1",
            f"kafka-consumer-perf-test {common} --fetch-size 20000 --timeout 60000",
        ]
        shown = "".join(shell.output(cluster.bootstrap_of(user.listener), one) for one in commands)
        return list(map(float, re.findall(r"-throttle-time-max:\S+ +: (\S+)", shown)))

    with ToolShell() as shell:
        shell.output(cluster.bootstrap, quota)
        assert [time_ms > 0 for time_ms in longest_throttles_ms(shell, "limited")] == [True, True]
        assert longest_throttles_ms(shell, "free") == [0, 0]


@pytest.mark.slow
def test_kafka_metadata_quorum_reaches_the_controllers_by_mutual_tls(
    cluster: SecuredCluster, impostors: dict[str, Credentials], tmp_path: Path
) -> None:
    carol = cluster.ways["mutual-tls"]
    super_user = replace(carol, identity=cluster.authority.issue("operator", node_subject(1)))
    controllers = cluster.controller_bootstrap

    def describe(user: Credentials) -> str:
        file = user.java_properties(tmp_path)
        return f"kafka-metadata-quorum --command-config {file} describe --status"

    with ToolShell() as shell:
        for controller in controllers.split(","):
            lines = shell.output(controller, describe(super_user), "controller").splitlines()
            shown = dict(line.split(":", 1) for line in lines)
            assert int(shown["LeaderId"]) == cluster.quorum().leader
            assert {voter["id"] for voter in json.loads(shown["CurrentVoters"])} == {1, 2, 3}

        for user, error in [
            (carol, "ClusterAuthorizationException"),
            (impostors["foreign-certificate"], "SslAuthenticationException"),
        ]:
            outcome = shell.run(controllers, describe(user), kind="controller")
            assert outcome.status == 1
            assert error in outcome.stderr
