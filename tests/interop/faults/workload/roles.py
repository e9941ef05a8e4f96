"""What the producers and consumers do."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from faults.history import Partition, Record
from faults.workload import topics
from faults.workload.actor import Actor
from faults.workload.client import Client
from faults.workload.records import Draft
from faults.workload.remote import ClientError

_MOST_IN_FLIGHT = 40
"""For each partition, so that one without a leader holds up no other."""


def write(actor: Actor, topic: str, interval_s: float) -> None:
    """Sends without waiting, so that several batches are in flight when a leader is lost.

    The library retries for as long as the run lasts. One that gave up on a record would start a
    new epoch, in which it may rightly store the following records a second time.
    """
    with actor.client() as client:
        client.become_producer(actor.codec(), idempotent=topic != topics.LEADER_ONLY)
        while actor.rests(interval_s):
            in_flight = client.in_flight()
            drafts = (_draft(actor, topic) for _ in range(actor.random.randint(1, 9)))
            client.send([one for one in drafts if in_flight[one.partition] < _MOST_IN_FLIGHT])
        client.flush()


def _draft(actor: Actor, topic: str) -> Draft:
    partitions = topics.partitions(topic)
    padding = actor.random.randrange(20_000 if actor.chance(0.01) else 200)
    if topic != topics.COMPACTED:
        key = None if actor.chance(0.5) else f"key-{actor.random.randrange(100)}"
        return Draft(actor.random.choice(partitions), key, padding=padding)
    # Keys fall out of use, so that the last word on most of them is old enough to be compacted.
    number = int(time.monotonic() * 2) + actor.random.randrange(8)
    partition = partitions[number % len(partitions)]
    return Draft(partition, f"key-{number}", tombstone=actor.chance(0.3), padding=padding)


def follow(actor: Actor, followed: Sequence[str], read_committed: bool) -> None:
    """Polls assigned partitions."""
    partitions = [partition for topic in followed for partition in topics.partitions(topic)]
    with actor.client() as client:
        _resume(actor, client, partitions, read_committed)
        while actor.rests(0.25):
            _poll_on(actor, client)


def _resume(
    actor: Actor, client: Client, partitions: Sequence[Partition], read_committed: bool
) -> None:
    positions = {partition: actor.positions.get(partition, 0) for partition in partitions}
    client.assign(positions, read_committed=read_committed)


def _poll_on(actor: Actor, client: Client) -> None:
    lost = client.poll().lost
    actor.positions = client.positions | dict.fromkeys(lost, 0)
    if lost:
        raise ClientError(f"it has lost its position in {lost[0]}")


def take_part(actor: Actor, group: str, protocol: str) -> None:
    """Reads, commits and fetches offsets as a member, and after a while leaves."""
    leaves_at = time.monotonic() + actor.random.uniform(8, 30)
    with actor.client() as client:
        client.subscribe(group, protocol)
        while actor.rests(0.4) and time.monotonic() < leaves_at:
            client.poll()
            # These fail in any rebalance, and a new member for each would cause the next.
            with suppress(ClientError):
                if client.positions and actor.chance(0.7):
                    client.commit(client.positions, _generation(actor, client, protocol))
                if client.positions and actor.chance(0.3):
                    client.fetch_offsets()


def _generation(actor: Actor, client: Client, protocol: str) -> int | None:
    """Now and then a stale one, which must be refused."""
    if protocol != "classic" or not client.library.chooses_generation or not client.generations:
        return None
    return client.generations[-2:][0] if actor.chance(0.2) else client.generations[-1]


def transact(actor: Actor) -> None:
    """Commits and aborts transactions that read the topic that they write. At last it is fenced."""
    with actor.client() as client:
        client.become_producer(actor.codec(), transactional_id=actor.name)
        _resume(actor, client, topics.partitions(topics.TRANSACTIONS), read_committed=True)
        while actor.rests(0.4):
            client.begin()
            _write_some(actor, client)
            _poll_on(actor, client)
            if actor.chance(0.1):
                _fence(actor, client)
                return
            if actor.chance(0.3):
                _write_some(actor, client)
            client.end(commit=actor.chance(0.75))


def _write_some(actor: Actor, client: Client) -> None:
    client.send([_draft(actor, topics.TRANSACTIONS) for _ in range(actor.random.randint(1, 5))])
    client.flush()


def _fence(actor: Actor, zombie: Client) -> None:
    with actor.client() as successor:
        successor.become_producer(actor.codec(), transactional_id=actor.name)
        successor.begin()
        _write_some(actor, successor)
        with suppress(ClientError):
            # After a refused send, a library no longer asks the coordinator to commit.
            if actor.chance(0.5):
                _write_some(actor, zombie)
            zombie.end(commit=True, fenced=True)
        successor.end(commit=True)


def copy(actor: Actor) -> None:
    """Consume, transform, produce. After an error, a new member starts from the group's offsets."""
    with actor.client() as client:
        client.become_producer(actor.codec(), transactional_id=actor.name)
        client.subscribe(topics.COPIER_GROUP, "classic")
        while actor.rests(0.4):
            if inputs := client.poll().records:
                if actor.chance(0.2):
                    _copy_once(actor, client, inputs, commit=False)
                _copy_once(actor, client, inputs, commit=True)


def _copy_once(
    actor: Actor, client: Client, inputs: Mapping[Partition, list[Record]], commit: bool
) -> None:
    targets = topics.partitions(topics.COPIES)
    sources = [record.id for records in inputs.values() for record in records]
    client.begin()
    client.send([Draft(actor.random.choice(targets), source=source) for source in sources])
    client.send_offsets({partition: share[-1].offset + 1 for partition, share in inputs.items()})
    client.flush()
    client.end(commit=commit)
