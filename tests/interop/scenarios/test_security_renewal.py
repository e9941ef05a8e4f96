"""Records keep flowing while sessions are renewed and certificates are replaced."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import streams
from harness.certificates import STORE_PASSWORD, Identity
from harness.clients import CONFLUENT_KAFKA, FRANZ_GO, JAVA, Program
from harness.credentials import Credentials
from harness.groups import Member
from harness.processes import wait_until
from harness.secured_cluster import ADMIN, SecuredCluster, node_subject
from harness.streams import Stream
from harness.tool_shell import ToolShell

pytestmark = pytest.mark.slow

LISTENER = "SASL_SSL"
LOG_LOGINS = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.common.network.Selector=debug"


@pytest.fixture(scope="module")
def cluster(new_secured_cluster: SecuredCluster) -> SecuredCluster:
    """The sessions of the nodes' own links are as short as the clients'."""
    settings = {"connections.max.reauth.ms": 1500, "ringmill.ssl.reload.interval.ms": 200}
    new_secured_cluster.start(settings)
    new_secured_cluster.admit_users()
    return new_secured_cluster


@contextmanager
def java_traffic(cluster: SecuredCluster, way: str, files: Path) -> Iterator[Callable[[], None]]:
    """A producer and a group's member. It yields a wait for both to log in again a few times.

    At the end, each acknowledged record must be stored once, in order, and have been read.
    """
    user = cluster.ways[way]
    topic, bootstrap = f"{user.user}.{files.name}", cluster.bootstrap_of(LISTENER)
    cluster.create_topic(topic, cluster.spread(3))
    java = user.given_to(JAVA, files, LOG_LOGINS)
    assert isinstance(java.driver, Program)
    membership = [*java.driver.command, "member", bootstrap, topic, topic, "eager", "45000"]

    with (
        Stream(java, files, bootstrap, topic, 3) as producer,
        Member(files, "member", membership) as member,
    ):

        def renewals() -> list[int]:
            producer.assert_running()
            member.assert_running()
            outputs = producer.output(), member.output()
            return [output.count("Successfully re-authenticated") for output in outputs]

        def wait_for_renewals() -> None:
            due = [count + 6 for count in renewals()]
            wait_until("both have logged in again", lambda: all(map(int.__ge__, renewals(), due)))
            producer.wait_until_flowing()

        def read_by_member() -> set[tuple[int, int | None]]:
            return {(event.partition, event.offset) for event in member.events()}

        wait_for_renewals()
        yield wait_for_renewals
        producer.finish()
        written = {(one.partition, one.offset) for one in producer.acknowledgements()}
        wait_until("the member has read everything", lambda: written <= read_by_member())
        member.leave()
        assert "AuthenticationException" not in producer.output() + member.output()

    check_stored(cluster, user, producer, files)


def check_stored(cluster: SecuredCluster, user: Credentials, producer: Stream, files: Path) -> None:
    reader = user.given_to(FRANZ_GO, files).driver
    deliveries = reader.consume(cluster.bootstrap_of(LISTENER), streams.end_offsets([producer]))
    assert list(streams.losses(producer, deliveries)) == []
    assert list(streams.disorder(producer, deliveries)) == []
    cluster.wait_until_in_sync(producer.topic)


def serves(cluster: SecuredCluster, node: int, identity: Identity) -> bool:
    with cluster.connect_by_tls(node, LISTENER) as connection:
        wanted = ssl.PEM_cert_to_DER_cert(identity.certificate.read_text())
        return connection.certificate() == wanted


def renewed(cluster: SecuredCluster, node: int, name: str) -> Identity:
    return cluster.authority.issue(name, node_subject(node), key_type="rsa", server=True)


@pytest.mark.parametrize("way", ["scram-sha-512", "oauthbearer"])
def test_records_flow_through_reauthentication(
    cluster: SecuredCluster, way: str, tmp_path: Path
) -> None:
    with java_traffic(cluster, way, tmp_path) as wait_for_renewals:
        wait_for_renewals()


def test_librdkafka_writes_through_reauthentication(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    user = cluster.ways["plain"]
    topic, bootstrap = f"{user.user}.librdkafka", cluster.bootstrap_of(LISTENER)
    cluster.create_topic(topic, cluster.spread(3))
    client = user.given_to(CONFLUENT_KAFKA, tmp_path)
    settings = ["enable.idempotence=true", "debug=broker"]
    with Stream(client, tmp_path, bootstrap, topic, 3, settings) as producer:
        wait_until("it has logged in again", lambda: producer.output().count("-> REAUTH") >= 9)
        producer.wait_until_flowing()
        producer.finish()
    check_stored(cluster, user, producer, tmp_path)


@pytest.mark.ringmill_only
def test_a_replaced_keystore_file_is_served_and_no_connection_ends(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    first, second = renewed(cluster, 1, "replaced-1"), renewed(cluster, 2, "replaced-2")
    with (
        java_traffic(cluster, "scram-sha-512", tmp_path) as wait_for_renewals,
        cluster.connect_by_tls(1, "SSL") as earlier,
    ):
        earlier.ping()
        # One is renamed into place, and one is written over.
        first.as_pkcs12(STORE_PASSWORD).replace(str(cluster.stores[1]["ssl.keystore.location"]))
        in_place = Path(str(cluster.stores[2]["ssl.keystore.location"]))
        in_place.write_bytes(second.as_encrypted_pem().read_bytes())
        wait_until(
            "the new certificates are served",
            lambda: serves(cluster, 1, first) and serves(cluster, 2, second),
        )
        earlier.ping()
        wait_for_renewals()

        # Its new links meet the new certificates.
        cluster.nodes[3].stop()
        cluster.restart(3)
        wait_for_renewals()


# Kafka wants the same entries in the new store, and logs the passwords of a refused change.
@pytest.mark.ringmill_only
def test_kafka_configs_changes_a_keystore_and_the_change_outlives_a_restart(
    cluster: SecuredCluster, tmp_path: Path
) -> None:
    identity, password = renewed(cluster, 1, "configured"), "another-hunter2"
    configs = f"kafka-configs --command-config {ADMIN.java_properties(tmp_path)} --broker 1"
    prefix = f"listener.name.{LISTENER.lower()}.ssl"
    store = f"{prefix}.keystore.location={identity.as_pkcs12(password)}"
    passwords = f"{prefix}.keystore.password={password},{prefix}.key.password={password}"

    with ToolShell() as shell, java_traffic(cluster, "plain", tmp_path) as wait_for_renewals:
        # The old password does not open the new store.
        refused = shell.run(cluster.bootstrap, f"{configs} --alter --add-config {store}")
        assert refused.status == 1
        assert cluster.secrets_in(str(refused)) == []
        assert not serves(cluster, 1, identity)

        shell.output(cluster.bootstrap, f"{configs} --alter --add-config {store},{passwords}")
        wait_until("the new certificate is served", lambda: serves(cluster, 1, identity))
        wait_for_renewals()
        for which in ("--describe", "--describe --all"):
            shown = shell.output(cluster.bootstrap, f"{configs} {which}")
            assert store in shown
            assert cluster.secrets_in(shown) == []

    cluster.nodes[1].stop()
    cluster.restart(1)
    assert serves(cluster, 1, identity)
