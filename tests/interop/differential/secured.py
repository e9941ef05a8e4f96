"""Brokers with an authorizer and logins, whose users are named after the rights that they hold.

The broker's usual port stays plain, and whoever comes by it is a super user.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import TypeAlias

from differential import comparison
from differential.codec import Fields
from differential.connection import Request, request
from differential.talk import Talk, succeeds
from harness.brokers import Broker, Settings, free_port

Rights: TypeAlias = frozenset[str]
"""Each is like `Topic-Read`, and holds for every resource of that type."""

PASSWORD = "not-a-secret"
NOBODY: Rights = frozenset()
ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3

_TYPES = {"Topic": 2, "Group": 3, "Cluster": 4, "Transaction": 5}
_OPERATIONS = {
    "All": 2,
    "Read": 3,
    "Write": 4,
    "Create": 5,
    "Delete": 6,
    "Alter": 7,
    "Describe": 8,
    "ClusterAction": 9,
    "DescribeConfigs": 10,
    "AlterConfigs": 11,
    "IdempotentWrite": 12,
}
_OPERATIONS_ON = {
    "Topic": "All Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs",
    "Group": "All Read Delete Describe DescribeConfigs AlterConfigs",
    "Transaction": "All Write Describe",
    "Cluster": "All Create Delete Alter Describe ClusterAction DescribeConfigs AlterConfigs "
    "IdempotentWrite",
}
SINGLE_RIGHTS = [
    frozenset([f"{kind}-{operation}"])
    for kind, operations in _OPERATIONS_ON.items()
    for operation in operations.split()
]


@cache
def login_port(broker: Broker) -> int:
    return free_port()


def user(rights: Rights) -> str:
    return "_".join(sorted(rights)) or "nobody"


def acl(right: str, principal: str, name: str = "*", **fields: object) -> Fields:
    kind, operation = right.split("-")
    return {
        "resource_type": _TYPES[kind],
        "resource_name": "kafka-cluster" if kind == "Cluster" else name,
        "resource_pattern_type": LITERAL,
        "principal": f"User:{principal}",
        "host": "*",
        "operation": _OPERATIONS[operation],
        "permission_type": ALLOW,
    } | fields


def create_acls(talk: Talk, *acls: Fields) -> None:
    assert succeeds(talk.prepare(request("CreateAcls", creations=list(acls))))
    talk.catch_up()


def plain(name: str, password: str = PASSWORD) -> Request:
    return request("SaslAuthenticate", auth_bytes=f"\0{name}\0{password}".encode())


@contextmanager
def logged_in(talk: Talk, rights: Rights, port: int | None = None) -> Iterator[None]:
    with talk.on_new_connection(port or login_port(talk.broker)):
        assert succeeds(talk.prepare(request("SaslHandshake", mechanism="PLAIN").at(1)))
        assert succeeds(talk.prepare(plain(user(rights))))
        yield


def start(*brokers: Broker, users: Iterable[Rights]) -> None:
    everyone = sorted({NOBODY, *SINGLE_RIGHTS, *users}, key=user)
    comparison.start(*brokers, more=lambda broker: _settings(broker, everyone))
    for broker in brokers:
        served = comparison.advertised(broker, "broker")
        newest = {api: versions[-1] for api, versions in served.items()}
        with closing(Talk(broker, broker.port, newest, prefix="")) as talk:
            create_acls(talk, *(acl(right, user(held)) for held in everyone for right in held))


def _settings(broker: Broker, users: Iterable[Rights]) -> Settings:
    accounts = " ".join(f'user_{name}="{PASSWORD}"' for name in ["node", *map(user, users)])
    module = "org.apache.kafka.common.security.{}LoginModule required {};"
    plain_line = module.format("plain.Plain", f'username="node" password="{PASSWORD}" {accounts}')
    clients = f"PLAINTEXT://{broker.bootstrap},LOGIN://127.0.0.1:{login_port(broker)}"
    protocols = "PLAINTEXT:PLAINTEXT,LOGIN:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"
    return {
        "listeners": f"{clients},CONTROLLER://127.0.0.1:{broker.controller_port}",
        "advertised.listeners": clients,
        "listener.security.protocol.map": protocols,
        "inter.broker.listener.name": "PLAINTEXT",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.controller.plain.sasl.jaas.config": plain_line,
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.login.plain.sasl.jaas.config": plain_line,
        "listener.name.login.scram-sha-256.sasl.jaas.config": module.format("scram.Scram", ""),
        "connection.failed.authentication.delay.ms": 0,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:node",
    }
