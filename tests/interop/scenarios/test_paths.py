"""Clients see no difference between shard counts, append paths and send paths."""

from itertools import product

import pytest

from harness.brokers import Broker
from harness.clients import CLIENTS, FRANZ_GO
from harness.round_trip import RoundTrip

MATRIX = product([1, 4], ["auto", "ring", "inline"], ["auto", "sendfile", "splice", "copy"])
QUICK = [(1, "ring", "sendfile"), (4, "inline", "splice"), (4, "ring", "copy")]


@pytest.mark.parametrize(
    ("shards", "append_path", "send_path"),
    [pytest.param(*cell, marks=() if cell in QUICK else pytest.mark.slow) for cell in MATRIX],
)
def test_every_client_works_with_these_shards_and_paths(
    new_broker: Broker, shards: int, append_path: str, send_path: str
) -> None:
    new_broker.start(
        {
            "ringmill.shards": shards,
            "ringmill.append.path": append_path,
            "ringmill.send.path": send_path,
        }
    )
    for client in CLIENTS:
        trip = RoundTrip(new_broker, client)
        trip.write()
        trip.check()
    new_broker.stop()


@pytest.mark.parametrize(("before", "after"), [(4, 1), pytest.param(1, 4, marks=pytest.mark.slow)])
def test_every_client_carries_on_after_a_restart_with_another_shard_count(
    new_broker: Broker, before: int, after: int
) -> None:
    new_broker.start({"ringmill.shards": before})
    trips = [RoundTrip(new_broker, client) for client in CLIENTS]
    for trip in trips:
        trip.write()
    new_broker.stop()

    new_broker.start({"ringmill.shards": after})
    for trip in trips:
        trip.check_as_read_by(FRANZ_GO)
        trip.write()
        trip.check()
    new_broker.stop()
