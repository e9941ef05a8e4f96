"""Members of a group join, leave and are killed while records flow."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from threading import Event as Flag

import pytest

from harness import batches, samples
from harness.admin import create_topics
from harness.brokers import Broker
from harness.clients import (
    CLIENTS,
    CONFLUENT_KAFKA,
    FRANZ_GO,
    JAVA,
    KAFKA_PYTHON,
    SARAMA,
    Client,
    GroupProtocol,
)
from harness.groups import QUICK_HEARTBEATS, Event, Group, double_ownerships
from harness.records import Codec, Partition
from harness.tool_shell import ToolShell
from harness.wire import Connection

PARTITIONS = 6
SESSION_TIMEOUT_MS = 4000
EAGER, COOPERATIVE, CONSUMER = GroupProtocol


@pytest.fixture(scope="module")
def broker(new_module_broker: Broker) -> Broker:
    timeouts = [
        "group.min.session.timeout.ms",
        "group.consumer.min.session.timeout.ms",
        "group.consumer.session.timeout.ms",
    ]
    new_module_broker.start({**QUICK_HEARTBEATS, **dict.fromkeys(timeouts, SESSION_TIMEOUT_MS)})
    return new_module_broker


@pytest.fixture(scope="module")
def shell() -> Iterator[ToolShell]:
    with ToolShell() as shell:
        yield shell


@contextmanager
def flowing_records(broker: Broker, topic: str) -> Iterator[dict[int, int]]:
    """Keeps writing to every partition, and keeps their end offsets in what it yields."""
    ends, stop = dict.fromkeys(range(PARTITIONS), 0), Flag()
    batch = batches.encode(samples.ordinary(Random(0), 2), Codec.NONE)

    def write() -> None:
        with Connection(broker.port) as connection:
            while not stop.wait(0.03):
                for number in ends:
                    connection.produce(Partition(topic, number), batch)
                    ends[number] += 2

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield ends
        finally:
            stop.set()
            writer.result()


def churn(broker: Broker, name: str, members: Sequence[tuple[Client, GroupProtocol]]) -> None:
    """Of three members, the second leaves and the first, a classic group's leader, is killed."""
    create_topics(broker.bootstrap, [name], PARTITIONS)
    with Group(broker, name, name, SESSION_TIMEOUT_MS) as group:
        with flowing_records(broker, name) as ends:
            first = group.join(*members[0])
            group.wait_until_balanced(PARTITIONS)
            group.wait_until_committed(lambda offsets: all(offsets.get(n, 0) > 0 for n in ends))

            second, _ = (group.join(*member) for member in members[1:])
            group.wait_until_balanced(PARTITIONS)
            second.leave()
            group.wait_until_balanced(PARTITIONS)
            first.kill()
            group.wait_until_balanced(PARTITIONS)

        written = {(number, offset) for number, end in ends.items() for offset in range(end)}
        group.wait_until_committed(lambda offsets: offsets == ends)
        group.leave()

        deliveries = group.deliveries()
        assert set(deliveries) == written
        assert list(double_ownerships(group.events())) == []
        # A member that was not told the committed offsets would have skipped nothing either.
        assert [deliveries[number, 0] for number in ends] == [1] * PARTITIONS


def every_client_and_protocol() -> Iterator[object]:
    for client in CLIENTS:
        for protocol in client.group_protocols:
            # The quick set has each client once on the classic protocol.
            skipped = EAGER if client in (CONFLUENT_KAFKA, FRANZ_GO) else COOPERATIVE
            marks = [pytest.mark.slow] if protocol is skipped else []
            yield pytest.param(client, protocol, marks=marks, id=f"{client}-{protocol}")


@pytest.mark.parametrize(("client", "protocol"), list(every_client_and_protocol()))
def test_no_record_is_skipped_and_no_partition_has_two_owners(
    broker: Broker, shell: ToolShell, client: Client, protocol: GroupProtocol
) -> None:
    name = f"{client}-{protocol}"
    churn(broker, name, [(client, protocol)] * 3)

    # franz-go would fall back to the classic protocol in silence.
    group_type = "consumer" if protocol is CONSUMER else "classic"
    listed = shell.output(broker.bootstrap, f"kafka-consumer-groups --list --type {group_type}")
    assert name in listed.split()


MIXTURES = {
    "eager": [(SARAMA, EAGER), (KAFKA_PYTHON, EAGER), (JAVA, EAGER)],
    "cooperative": [(JAVA, COOPERATIVE), (CONFLUENT_KAFKA, COOPERATIVE), (FRANZ_GO, COOPERATIVE)],
    "upgraded": [(JAVA, COOPERATIVE), (FRANZ_GO, CONSUMER), (CONFLUENT_KAFKA, CONSUMER)],
    "downgraded": [(FRANZ_GO, CONSUMER), (CONFLUENT_KAFKA, EAGER), (JAVA, EAGER)],
}


@pytest.mark.slow
@pytest.mark.parametrize("mixture", MIXTURES)
def test_different_clients_and_protocols_share_a_group(broker: Broker, mixture: str) -> None:
    churn(broker, f"mixed-{mixture}", MIXTURES[mixture])


def test_the_ownership_check_notices_a_late_revocation() -> None:
    events = [Event(1, "a", "assigned", 0), Event(3, "b", "assigned", 0)]
    assert not list(double_ownerships([*events, Event(2, "a", "revoked", 0)]))
    assert list(double_ownerships([*events, Event(4, "a", "revoked", 0)]))
