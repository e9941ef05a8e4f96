"""kafka-acls, and kafka-configs for users and quotas, print the same as against Kafka."""

from dataclasses import replace
from pathlib import Path

import pytest

from harness.brokers import Broker, Settings
from harness.credentials import jaas
from harness.secured_cluster import ADMIN, AUTHORIZER
from harness.tool_comparison import ToolComparison
from harness.tool_shell import ToolShell

SUCCESS = "exit status 0"
ALICE = replace(ADMIN, user="alice", mechanism="SCRAM-SHA-512", secret="alice-hunter2")
LOGINS: Settings = {
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.plaintext.plain.sasl.jaas.config": jaas(
        "PLAIN", username=ADMIN.user, password=ADMIN.secret, user_admin=ADMIN.secret
    ),
    "listener.name.plaintext.scram-sha-512.sasl.jaas.config": jaas("SCRAM"),
    "authorizer.class.name": AUTHORIZER,
    "super.users": "User:admin;User:ANONYMOUS",
}


def users(tools: ToolComparison, admin: str) -> None:
    configs = f"kafka-configs {admin} --entity-type users"
    alice, bob = f"{configs} --entity-name alice", f"{configs} --entity-name bob"
    tools.look(f"{configs} --describe", SUCCESS)
    tools.do(f"{alice} --alter --add-config SCRAM-SHA-512=[password={ALICE.secret}]", "Completed")
    tools.do(f"{bob} --alter --add-config SCRAM-SHA-256=[iterations=8192,password=b]", "Completed")
    tools.do(f"{bob} --alter --add-config SCRAM-SHA-512=[password=b]", "Completed")
    tools.look(f"{bob} --describe", "SCRAM-SHA-256=iterations=8192, SCRAM-SHA-512")
    tools.do(f"{bob} --alter --delete-config SCRAM-SHA-256", "Completed")
    tools.look(f"{bob} --describe", "are SCRAM-SHA-512=iterations=4096\n")
    tools.look(f"{configs} --describe", "'alice'")

    tools.do(f"{bob} --alter --delete-config SCRAM-SHA-256", "ResourceNotFound")
    for iterations in (100, 20_000):
        weak = f"SCRAM-SHA-256=[iterations={iterations},password=b]"
        tools.do(f"{bob} --alter --add-config {weak}", "(?i)iterations")
    tools.do(f"{bob} --alter --delete-config SCRAM-SHA-512", "Completed")
    tools.look(f"{bob} --describe", r"\A--- stderr")


def acls(tools: ToolComparison, admin: str, alice: str) -> None:
    add, remove = f"kafka-acls {admin} --add", f"kafka-acls {admin} --remove --force"
    show = f"kafka-acls {admin} --list"
    for_alice = "--allow-principal User:alice"
    tools.look(show, SUCCESS)
    for topic in ("orders", "logs.web", "payroll"):
        tools.do(f"kafka-topics {admin} --create --topic {topic}", "Created")
    tools.look(f"kafka-topics {alice} --list", r"\A\n--- stderr")

    tools.do(f"{add} {for_alice} --producer --topic orders --transactional-id till", "WRITE")
    tools.do(f"{add} {for_alice} --consumer --topic orders --group readers", "READ")
    tools.do(f"{add} {for_alice} --topic logs. --resource-pattern-type prefixed", "PREFIXED")
    hosts = "--deny-host 192.0.2.1 --deny-host 2001:db8::1"
    tools.do(f"{add} --deny-principal User:* {hosts} --topic * --operation Write", "DENY")
    tools.do(f"{add} --allow-principal User:bob --cluster --operation AlterConfigs", "CLUSTER")
    tools.look(show, "ALTER_CONFIGS")
    tools.do(f"{add} {for_alice} --consumer --topic orders --group readers", "already exists")
    tools.look(f"{show} --topic orders", "WRITE")
    tools.look(f"{show} --topic logs.web", SUCCESS)
    tools.look(f"{show} --topic logs.web --resource-pattern-type match", "DENY")
    tools.look(f"{show} --topic logs. --resource-pattern-type any", "PREFIXED")
    tools.look(f"{show} --principal User:bob", "kafka-cluster")

    tools.look(f"kafka-topics {alice} --list", "logs.web\norders\n---")
    tools.do(f"kafka-console-producer {alice} --sync --topic orders", SUCCESS, "one\ntwo\n")
    consumer = f"kafka-console-consumer {alice} --topic orders --from-beginning --max-messages 2"
    tools.do(f"{consumer} --group readers", "one\ntwo\n")
    tools.do(f"kafka-topics {alice} --create --topic logs.mail", "Created")
    tools.do(f"kafka-topics {alice} --create --topic mail", "TopicAuthorization")
    tools.do(f"kafka-topics {alice} --delete --topic orders", "TopicAuthorization")
    tools.do(f"kafka-configs {alice} --describe --topic orders", "TopicAuthorization")
    tools.do(f"kafka-configs {alice} --describe --user alice", "ClusterAuthorization")
    tools.do(f"kafka-acls {alice} --list", "ClusterAuthorization")
    tools.do(f"kafka-acls {alice} --add {for_alice} --topic payroll", "ClusterAuthorization")

    tools.do(f"{remove} {for_alice} --producer --topic orders --transactional-id till", SUCCESS)
    tools.look(f"{show} --topic orders", r"\A(?![\s\S]*WRITE)[\s\S]*READ")
    tools.do(f"{remove} --topic logs.web --resource-pattern-type match", SUCCESS)
    tools.look(show, r"\A(?![\s\S]*(PREFIXED|DENY))")
    tools.look(f"kafka-topics {alice} --list", r"\Aorders\n---")


def quotas(tools: ToolComparison, admin: str) -> None:
    configs = f"kafka-configs {admin}"
    entities = [
        "--user alice",
        "--user CN=Carol,O=Interop",
        "--user-defaults",
        "--client loader",
        "--client-defaults",
        "--user alice --client loader",
        "--user alice --client-defaults",
        "--user-defaults --client-defaults",
    ]
    for rate, entity in enumerate(entities, 1_000_000):
        rates = f"producer_byte_rate={rate},consumer_byte_rate={2 * rate}"
        tools.do(f"{configs} {entity} --alter --add-config {rates}", "Completed")
        tools.look(f"{configs} {entity} --describe", f"producer_byte_rate={rate}")
    for rate, entity in enumerate(["--ip 192.0.2.1", "--ip-defaults"], 1000):
        tools.do(f"{configs} {entity} --alter --add-config connection_creation_rate={rate}", "Comp")
        tools.look(f"{configs} {entity} --describe", f"connection_creation_rate={rate}")
    for types in ("users", "clients", "ips", "users --entity-type clients"):
        tools.look(f"{configs} --entity-type {types} --describe", "default")

    alice = f"{configs} --user alice"
    tools.do(f"{alice} --alter --delete-config producer_byte_rate", "Completed")
    tools.look(f"{alice} --describe", r"are consumer_byte_rate=2000000.0\n")
    for value in ("0", "-5", "1.5"):
        tools.do(f"{alice} --alter --add-config producer_byte_rate={value}", "InvalidRequest")
    tools.do(f"{configs} --ip-defaults --alter --delete-config connection_creation_rate", "Comp")
    tools.look(f"{configs} --entity-type ips --describe", r"\A(?![\s\S]*default)")


@pytest.mark.slow
def test_the_security_tools_print_what_they_print_against_kafka(
    new_broker: Broker, new_kafka: Broker, tmp_path: Path
) -> None:
    for broker in (new_broker, new_kafka):
        broker.start({**LOGINS, "offsets.topic.num.partitions": 1})
    admin, alice = (f"--command-config {one.java_properties(tmp_path)}" for one in (ADMIN, ALICE))

    with ToolShell() as shell:
        tools = ToolComparison(shell, new_broker, new_kafka)
        try:
            users(tools, admin)
            acls(tools, admin, alice)
            quotas(tools, admin)
        finally:
            # Also when a step fails, since an earlier difference may be the cause.
            if tools.differences:
                pytest.fail("\n\n".join(tools.differences), pytrace=False)
