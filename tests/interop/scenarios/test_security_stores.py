"""A JKS store is refused with the command that converts it."""

import re
import ssl
from pathlib import Path

import pytest

from harness.brokers import Broker
from harness.certificates import STORE_PASSWORD, Authority
from harness.processes import run
from harness.secured_cluster import CLIENT_SUBJECT, node_subject
from harness.wire import Connection


@pytest.mark.slow
@pytest.mark.ringmill_only
def test_the_command_that_a_jks_store_is_refused_with_gives_a_store_that_works(
    new_broker: Broker, tmp_path: Path
) -> None:
    authority = Authority(tmp_path / "the broker's keys")
    stores = {
        "keystore": authority.keytool_keystore("server.keystore.jks", node_subject(1)),
        "truststore": authority.keytool_truststore("server.truststore.jks"),
    }
    settings = {
        "listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
        "ssl.client.auth": "required",
        **{f"ssl.{kind}.location": str(store) for kind, store in stores.items()},
        **{f"ssl.{kind}.password": STORE_PASSWORD for kind in (*stores, "key")},
    }

    for _ in stores:
        message = new_broker.refusal_to_start(settings)
        assert STORE_PASSWORD not in message
        kind = re.findall(r"ssl\.(\w+store)\.location", message)[-1]
        command = re.findall("`(keytool .*?)`", message)[-1]
        # It asks for the new password twice, and then for the old one.
        run(["sh", "-c", command], f"{STORE_PASSWORD}\n".encode() * 3)
        settings[f"ssl.{kind}.location"] = str(stores[kind].with_suffix(".p12"))

    new_broker.start(settings)
    carol = authority.issue("carol", CLIENT_SUBJECT)
    tls = ssl.create_default_context(cafile=authority.certificate)
    tls.load_cert_chain(carol.certificate, carol.key)
    with Connection(new_broker.port, tls) as connection:
        assert connection.metadata().brokers == {1}
