"""How a client gets in, in the words of each client."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.brokers import Settings, write_properties
from harness.certificates import STORE_PASSWORD, Identity
from harness.clients import JAVA, Client, Program
from harness.installation import java

_MODULES = {
    "PLAIN": "plain.PlainLoginModule",
    "SCRAM": "scram.ScramLoginModule",
    "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule",
}
OAUTH_PACKAGE = "org.apache.kafka.common.security.oauthbearer"
ALLOWED_URLS = "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls"


def jaas(mechanism: str, **options: str) -> str:
    module = f"org.apache.kafka.common.security.{_MODULES[mechanism.partition('-')[0]]}"
    return " ".join([module, "required", *(f'{k}="{v}"' for k, v in options.items())]) + ";"


@dataclass(frozen=True)
class Credentials:
    listener: str
    user: str
    """The name of the principal that the broker should see."""
    authority: Path | None = None
    """With it, the client speaks TLS."""
    identity: Identity | None = None
    mechanism: str | None = None
    secret: str = ""
    """A password or a token."""

    def given_to(self, client: Client, directory: Path, *jvm_options: str) -> Client:
        """Its files go into `directory`."""
        assert isinstance(client.driver, Program)
        if client is JAVA:
            file = self.java_properties(directory)
            allowed = f"{ALLOWED_URLS}={self._token_file(directory).as_uri()}"
            command = java("Driver", allowed, *jvm_options)
        else:
            file = directory / f"{self.user}.conf"
            write_properties(file, self.librdkafka_settings())
            command = [*client.driver.command]
        return replace(client, driver=Program(["env", f"DRIVER_SETTINGS={file}", *command]))

    def java_properties(self, directory: Path) -> Path:
        """A file for `--command-config`."""
        settings: Settings = {
            "security.protocol": self._protocol(),
            **self._java_tls(),
            **self._java_login(directory),
        }
        file = directory / f"{self.user}.properties"
        write_properties(file, settings)
        return file

    def librdkafka_settings(self) -> dict[str, str]:
        settings = {"security.protocol": self._protocol()}
        if self.authority:
            settings["ssl.ca.location"] = str(self.authority)
        if self.identity:
            settings["ssl.certificate.location"] = str(self.identity.certificate)
            settings["ssl.key.location"] = str(self.identity.key)
        if self.mechanism:
            settings["sasl.mechanism"] = self.mechanism
            settings["sasl.username"] = self.user
            settings["sasl.password"] = self.secret
        return settings

    def _protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.authority else "PLAINTEXT")

    def _java_tls(self) -> Settings:
        settings = {}
        if self.authority:
            settings["ssl.truststore.type"] = "PEM"
            settings["ssl.truststore.location"] = str(self.authority)
        if self.identity:
            settings["ssl.keystore.type"] = "PKCS12"
            settings["ssl.keystore.location"] = str(self.identity.as_pkcs12())
            settings["ssl.keystore.password"] = STORE_PASSWORD
        return settings

    def _java_login(self, directory: Path) -> Settings:
        if self.mechanism is None:
            return {}
        if self.mechanism != "OAUTHBEARER":
            line = jaas(self.mechanism, username=self.user, password=self.secret)
            return {"sasl.mechanism": self.mechanism, "sasl.jaas.config": line}
        self._token_file(directory).write_text(self.secret)
        return {
            "sasl.mechanism": self.mechanism,
            "sasl.jaas.config": jaas(self.mechanism),
            "sasl.login.callback.handler.class": f"{OAUTH_PACKAGE}.OAuthBearerLoginCallbackHandler",
            "sasl.oauthbearer.token.endpoint.url": self._token_file(directory).as_uri(),
        }

    def _token_file(self, directory: Path) -> Path:
        return directory / f"{self.user}.token"
