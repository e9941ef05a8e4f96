"""A broker with TLS, a login, ACLs or a quota, and what its load needs to get in."""

import secrets
import socket
import ssl
from dataclasses import dataclass
from functools import cached_property

from harness.brokers import Broker, Settings, free_port, write_properties
from harness.certificates import Authority
from harness.processes import LIMIT_S
from measuring import programs
from measuring.load import Load
from measuring.programs import ScriptError

# The one that two Java peers agree on.
CIPHER_SUITE = "TLS_AES_256_GCM_SHA384"
TOPIC_PREFIX = "compare-"

_USER = "bench"
_CLIENT_ID = "ringmill-bench"
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"


@dataclass(frozen=True)
class Security:
    tls: bool = False
    login: bool = False
    acls: bool = False
    quota: tuple[str, ...] = ()
    """Flags of `ringmill quota set`, for the load's client id."""


OPEN = Security()


class Entrance:
    """The listener that the load uses. The broker's plaintext one stays, for the script itself."""

    def __init__(self, broker: Broker, security: Security) -> None:
        self._broker = broker
        self._security = security
        self._is_separate = security.tls or security.login
        self._password = secrets.token_hex(16)
        self._properties = broker.directory / "client.properties"
        self._protocol = ("SASL_" if security.login else "") + (
            "SSL" if security.tls else "PLAINTEXT"
        )
        self.port = free_port() if self._is_separate else broker.port

    def settings(self) -> Settings:
        """The broker's. It also makes the keys, and the client's file."""
        if not self._is_separate:
            return {}
        self._broker.directory.mkdir(parents=True, exist_ok=True)
        both = f"PLAINTEXT://{self._broker.bootstrap},LOAD://127.0.0.1:{self.port}"
        broker = {
            "listeners": f"{both},CONTROLLER://127.0.0.1:{self._broker.controller_port}",
            "advertised.listeners": both,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            f"LOAD:{self._protocol}",
        }
        client = {"security.protocol": self._protocol}
        if self._security.tls:
            identity = self._authority.issue(
                "broker", "CN=localhost,OU=Measuring,O=Ringmill", server=True
            )
            broker["ssl.keystore.type"] = "PKCS12"
            broker["ssl.keystore.location"] = str(identity.as_pkcs12(self._password))
            broker["ssl.keystore.password"] = self._password
            broker["ssl.cipher.suites"] = CIPHER_SUITE
            client["ssl.truststore.type"] = "PEM"
            client["ssl.truststore.location"] = str(self._authority.certificate)
        if self._security.login:
            broker["listener.name.load.sasl.enabled.mechanisms"] = client["sasl.mechanism"] = (
                "PLAIN"
            )
            account = f'{_PLAIN} user_{_USER}="{self._password}";'
            broker["listener.name.load.plain.sasl.jaas.config"] = account
            client["sasl.jaas.config"] = f'{_PLAIN} username="{_USER}" password="{self._password}";'
        if self._security.acls:
            authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            broker["authorizer.class.name"] = authorizer
            broker["super.users"] = "User:ANONYMOUS"
        write_properties(self._properties, client)
        return broker

    def furnish(self) -> None:
        """Once the broker is ready: adds the ACLs and the quota, and checks the cipher suite."""
        if self._security.acls:
            self._add_acls()
        if self._security.quota:
            self._administer("quota", "set", f"--client-id={_CLIENT_ID}", *self._security.quota)
        if tls := self.tls_context:
            plain = socket.create_connection(("127.0.0.1", self.port), LIMIT_S)
            with tls.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
                agreed = connection.cipher()
            if agreed is None or agreed[0] != CIPHER_SUITE:
                raise ScriptError(f"the broker chose {agreed}, and was to use {CIPHER_SUITE}")

    @property
    def options(self) -> Load:
        """Those that take `ringmill-bench` there."""
        properties = str(self._properties) if self._is_separate else False
        return {"bootstrap-server": f"127.0.0.1:{self.port}", "command-config": properties}

    @cached_property
    def tls_context(self) -> ssl.SSLContext | None:
        if not self._security.tls:
            return None
        return ssl.create_default_context(cafile=self._authority.certificate)

    @cached_property
    def _authority(self) -> Authority:
        programs.require("openssl", "it with your package manager")
        return Authority(self._broker.directory / "authority")

    def _add_acls(self) -> None:
        """1,000 of them, of which 201 cover the load's topic, and one lets the load in."""
        teams = [f"--principal=team-{number}" for number in range(100)]
        names = [f"--topic=team-{number}." for number in range(133)]
        covering = f"--topic={TOPIC_PREFIX}", "--prefixed"
        for flags in [
            ("--principal=owner", "--producer", *names),
            ("--principal=owner", "--producer", "--prefixed", *names),
            ("--principal=owner", "--operation=Describe", "--cluster"),
            (*teams, "--operation=Write", *covering),
            (*teams, "--operation=Write", "--topic=*", "--deny", "--host=192.0.2.1"),
            (f"--principal={_USER}", "--operation=All", *covering),
        ]:
            self._administer("acl", "add", *flags)

    def _administer(self, *words: str) -> None:
        programs.run([programs.ringmill(), *words, f"--bootstrap-server={self._broker.bootstrap}"])
