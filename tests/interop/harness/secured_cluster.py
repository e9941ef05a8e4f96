"""Three nodes with an authorizer and no open listener, whose own links are secured too."""

import ssl
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from confluent_kafka import admin

from harness.brokers import Broker, Kafka, Settings, free_port
from harness.certificates import STORE_PASSWORD, Authority
from harness.cluster import Cluster
from harness.credentials import ALLOWED_URLS, OAUTH_PACKAGE, Credentials, jaas
from harness.processes import LIMIT_S
from harness.tokens import AUDIENCE, ISSUER, KeyServer, Signer
from harness.wire import Connection

IN_EVERY_PASSWORD = "hunter2"
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
ADMIN = Credentials("SASL_PLAINTEXT", "admin", mechanism="PLAIN", secret="admin-hunter2")
WAYS = ("tls", "mutual-tls", "plain", "scram-sha-256", "scram-sha-512", "oauthbearer")
CLIENT_SUBJECT = "CN=Carol,OU=Clients,O=Interop"

_LINK_PASSWORD = "link-hunter2"
_PROTOCOLS = {
    "SSL": "SSL",
    "MUTUAL": "SSL",
    "SASL_PLAINTEXT": "SASL_PLAINTEXT",
    "SASL_SSL": "SASL_SSL",
    "INTERNAL": "SASL_SSL",
    "CONTROLLER": "SSL",
}


def node_subject(node: int) -> str:
    return f"CN=node-{node},OU=Brokers,O=Interop"


class SecuredCluster(Cluster):
    """Each of `ways` is a user who may use any group, and the topics that start with its name."""

    def __init__(self, kind: type[Broker], directory: Path, settings: Settings) -> None:
        self.authority = Authority(directory / "authority")
        self.signer = Signer(directory / "tokens.key")
        self.ways = dict(zip(WAYS, self._make_users(), strict=True))
        self.stores = self._make_stores(kind)
        self._ports: dict[tuple[int, str], int] = defaultdict(free_port)
        self._key_server = KeyServer(directory / "served", self.signer)
        super().__init__(kind, directory, {**self._security(), **settings})

    def __exit__(self, *_: object) -> None:
        with self._key_server:
            super().__exit__()

    def port(self, node: int, listener: str) -> int:
        known = {ADMIN.listener: self.nodes[node].port}
        known["CONTROLLER"] = self.nodes[node].controller_port
        return known.get(listener) or self._ports[node, listener]

    def bootstrap_of(self, listener: str) -> str:
        return ",".join(f"127.0.0.1:{self.port(node, listener)}" for node in self.nodes)

    def connect(self, broker: int | None = None) -> Connection:
        connection = super().connect(broker)
        connection.log_in(ADMIN.user, ADMIN.secret)
        return connection

    def connect_by_tls(self, node: int, listener: str) -> Connection:
        trusting = ssl.create_default_context(cafile=self.authority.certificate)
        return Connection(self.port(node, listener), trusting)

    def admin_client(self) -> admin.AdminClient:
        """librdkafka's."""
        settings = {"bootstrap.servers": self.bootstrap, **ADMIN.librdkafka_settings()}
        return admin.AdminClient(settings)

    def admit_users(self) -> None:
        """A broker has heard of them once it knows of a topic that is created later."""
        client = self.admin_client()
        users = self.ways.values()
        accounts = [_account(user) for user in users if "SCRAM" in (user.mechanism or "")]
        rights = [right for user in users for right in _rights(user.user)]
        changes = client.alter_user_scram_credentials(accounts) | client.create_acls(rights)
        for change in changes.values():
            change.result(LIMIT_S)

    def secrets_in(self, text: str) -> list[str]:
        """The lines that hold a password, a token's signature or a private key."""
        signature = self.ways["oauthbearer"].secret.rpartition(".")[2]
        line_of_key = str(self.stores[3]["ssl.keystore.key"]).split("\\n")[2]
        secrets = (IN_EVERY_PASSWORD, signature, line_of_key)
        return [line for line in text.splitlines() if any(one in line for one in secrets)]

    def logged_secrets(self) -> list[str]:
        outputs = (node.output.read_text(errors="replace") for node in self.nodes.values())
        return self.secrets_in("\n".join(outputs))

    def _make_users(self) -> list[Credentials]:
        trusted = self.authority.certificate
        return [
            Credentials("SSL", "ANONYMOUS", trusted),
            Credentials("MUTUAL", "carol", trusted, self.authority.issue("carol", CLIENT_SUBJECT)),
            Credentials("SASL_SSL", "paula", trusted, None, "PLAIN", "paula's hunter2"),
            Credentials("SASL_PLAINTEXT", "sam", None, None, "SCRAM-SHA-256", "sam=hunter2,"),
            Credentials("SASL_SSL", "sue", trusted, None, "SCRAM-SHA-512", "sue-hunter2"),
            Credentials(
                "SASL_SSL", "oscar", trusted, None, "OAUTHBEARER", self.signer.token("oscar")
            ),
        ]

    def _make_stores(self, kind: type[Broker]) -> Mapping[int, Settings]:
        """Node 1 has PKCS#12 from keytool, node 2 has PEM files, and node 3 has PEM in its keys."""
        authority = self.authority
        second = authority.issue("node-2", node_subject(2), key_type="rsa", server=True)
        third = authority.issue("node-3", node_subject(3), server=True)
        pem = {"ssl.keystore.type": "PEM", "ssl.truststore.type": "PEM"}
        return {
            1: {
                "ssl.keystore.type": "PKCS12",
                "ssl.keystore.location": str(authority.keytool_keystore("1.p12", node_subject(1))),
                "ssl.keystore.password": STORE_PASSWORD,
                "ssl.key.password": STORE_PASSWORD,
                "ssl.truststore.type": "PKCS12",
                "ssl.truststore.location": str(authority.keytool_truststore("trusted.p12")),
                "ssl.truststore.password": STORE_PASSWORD,
            },
            2: {
                **pem,
                "ssl.keystore.location": str(second.as_encrypted_pem(for_java=kind is Kafka)),
                "ssl.key.password": STORE_PASSWORD,
                "ssl.truststore.location": str(authority.certificate),
            },
            3: {
                **pem,
                "ssl.keystore.key": _as_value(third.key),
                "ssl.keystore.certificate.chain": _as_value(third.certificate),
                "ssl.truststore.certificates": _as_value(authority.certificate),
            },
        }

    def _security(self) -> Settings:
        paula = self.ways["plain"]
        plain = jaas("PLAIN", user_admin=ADMIN.secret, user_paula=paula.secret)
        link = jaas("SCRAM", username="link", password=_LINK_PASSWORD)
        super_users = ["admin", "link", *map(node_subject, self.stores)]
        by_listener = {
            "internal.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "internal.scram-sha-512.sasl.jaas.config": link,
            "controller.ssl.client.auth": "required",
            "mutual.ssl.client.auth": "required",
            "mutual.ssl.principal.mapping.rules": "RULE:^CN=(.*?),OU=Clients,.*$/$1/L,DEFAULT",
            "sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "sasl_plaintext.plain.sasl.jaas.config": plain,
            "sasl_plaintext.scram-sha-256.sasl.jaas.config": jaas("SCRAM"),
            "sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "sasl_ssl.plain.sasl.jaas.config": plain,
            "sasl_ssl.scram-sha-512.sasl.jaas.config": jaas("SCRAM"),
            "sasl_ssl.oauthbearer.sasl.jaas.config": jaas("OAUTHBEARER"),
            "sasl_ssl.oauthbearer.sasl.server.callback.handler.class": (
                f"{OAUTH_PACKAGE}.OAuthBearerValidatorCallbackHandler"
            ),
        }
        return {
            "listener.security.protocol.map": ",".join(map(":".join, _PROTOCOLS.items())),
            "inter.broker.listener.name": "INTERNAL",
            "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "sasl.oauthbearer.jwks.endpoint.url": self._key_server.url,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "authorizer.class.name": AUTHORIZER,
            "super.users": ";".join(f"User:{name}" for name in super_users),
            "offsets.topic.num.partitions": 3,
            **{f"listener.name.{key}": value for key, value in by_listener.items()},
        }

    def _identity(self, node: int) -> Settings:
        if isinstance(kafka := self.nodes[node], Kafka):
            # Ringmill takes this user from its own JAAS line.
            account = f"SCRAM-SHA-512=[name=link,password={_LINK_PASSWORD}]"
            kafka.format_options = ["--add-scram", account]
            kafka.jvm_options = [f"{ALLOWED_URLS}={self._key_server.url}"]
        listeners = {name: f"{name}://127.0.0.1:{self.port(node, name)}" for name in _PROTOCOLS}
        return {
            **super()._identity(node),
            **self.stores[node],
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
        }


def _as_value(pem: Path) -> str:
    return pem.read_text().strip().replace("\n", "\\n")


def _account(user: Credentials) -> admin.UserScramCredentialUpsertion:
    mechanism = admin.ScramMechanism[str(user.mechanism).replace("-", "_")]
    strength = admin.ScramCredentialInfo(mechanism, 4096)
    return admin.UserScramCredentialUpsertion(user.user, strength, user.secret.encode())


def _rights(user: str) -> list[admin.AclBinding]:
    topics = admin.ResourceType.TOPIC, f"{user}.", admin.ResourcePatternType.PREFIXED
    groups = admin.ResourceType.GROUP, "*", admin.ResourcePatternType.LITERAL
    read, write = admin.AclOperation.READ, admin.AclOperation.WRITE
    return [
        admin.AclBinding(*resource, f"User:{user}", "*", operation, admin.AclPermissionType.ALLOW)
        for resource, operation in [(topics, read), (topics, write), (groups, read)]
    ]
