"""Unmodified clients produce and consume."""

import pytest

from harness.brokers import Broker
from harness.clients import CLIENTS, JAVA, Client
from harness.round_trip import RoundTrip


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_client_reads_back_what_it_wrote_in_each_codec(
    module_broker: Broker, client: Client
) -> None:
    trip = RoundTrip(module_broker, client)
    trip.write()
    trip.check()


@pytest.mark.slow
def test_every_client_reads_what_the_java_client_wrote(new_broker: Broker) -> None:
    new_broker.start()
    trip = RoundTrip(new_broker, JAVA)
    trip.write()
    for reader in CLIENTS:
        trip.check_as_read_by(reader)
