"""Producers that keep writing numbered records, and what must become of those records."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.clients import CONFLUENT_KAFKA, Client, Program
from harness.processes import wait_until
from harness.records import Delivery, Partition
from harness.running_driver import RunningDriver


class Acknowledgement(NamedTuple):
    time_ns: int
    partition: int
    offset: int
    """-1 if the client was not told."""
    number: int


class Stream(RunningDriver):
    """A record's key is the stream's name, and its value is its number."""

    def __init__(
        self,
        client: Client,
        directory: Path,
        bootstrap: str,
        topic: str,
        partitions: int,
        settings: Sequence[str] = (),
    ) -> None:
        assert isinstance(client.driver, Program)
        name = f"{topic}.{client}"
        flow = [topic, str(partitions), name, *settings]
        super().__init__(directory, name, [*client.driver.command, "stream", bootstrap, *flow])
        self.topic = topic
        self.partitions = partitions
        self._acknowledgements: list[Acknowledgement] = []

    def acknowledgements(self) -> list[Acknowledgement]:
        for time_ns, _, numbers in self._new_reports():
            self._acknowledgements.append(Acknowledgement(time_ns, *numbers))
        return self._acknowledgements

    def wait_until_flowing(self) -> None:
        """Until every partition has acknowledged a record after this call."""
        since_ns = time.monotonic_ns()

        def flowing() -> bool:
            recent = {one.partition for one in self.acknowledgements() if one.time_ns > since_ns}
            return len(recent) == self.partitions

        wait_until(f"every partition acknowledges {self.name}", flowing)


def end_offsets(streams: Sequence[Stream]) -> dict[Partition, int]:
    """As far as the acknowledgements tell."""
    ends: dict[Partition, int] = {}
    for stream in streams:
        for one in stream.acknowledgements():
            partition = Partition(stream.topic, one.partition)
            ends[partition] = max(ends.get(partition, 0), one.offset + 1)
    return ends


def read_back(bootstrap: str, streams: Sequence[Stream]) -> list[Delivery]:
    return CONFLUENT_KAFKA.driver.consume(bootstrap, end_offsets(streams))


def losses(stream: Stream, deliveries: Sequence[Delivery]) -> Iterator[str]:
    """Each acknowledged record that is not at the offset which its producer was told."""
    stored = {(partition, offset): (one.key, one.value) for partition, offset, one in deliveries}
    anywhere = {(partition, one.key, one.value) for partition, _, one in deliveries}
    for _, number_of_partition, offset, number in stream.acknowledgements():
        partition = Partition(stream.topic, number_of_partition)
        if offset == -1 and (partition, stream.name.encode(), b"%d" % number) in anywhere:
            continue
        found = stored.get((partition, offset))
        if found != (stream.name.encode(), b"%d" % number):
            yield f"{partition} has {found} at {offset}, not record {number} of {stream.name}"


def disorder(stream: Stream, deliveries: Sequence[Delivery]) -> Iterator[str]:
    """Each record that repeats, skips or overtakes one. Only idempotence rules these out."""
    following = {number: number for number in range(stream.partitions)}
    for partition, offset, record in deliveries:
        if record.key == stream.name.encode():
            number, due = int(record.value or b""), following[partition.number]
            if number != due:
                yield f"{partition} has record {number} of {stream.name} at {offset}, not {due}"
            following[partition.number] = number + stream.partitions
