"""Idempotent acks=all load on a cluster, from the Java client and from librdkafka."""

from contextlib import AbstractContextManager
from pathlib import Path

from harness import streams
from harness.clients import CONFLUENT_KAFKA, JAVA
from harness.cluster import Cluster
from harness.processes import wait_until
from harness.records import Partition
from harness.segments import stored_batches
from harness.streams import Stream


class Load(AbstractContextManager["Load"]):
    """It must be the topic's only writer."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        target = cluster.directory, cluster.bootstrap, topic, len(cluster.leaderships(topic))
        self._streams = [
            Stream(JAVA, *target),
            Stream(CONFLUENT_KAFKA, *target, settings=["enable.idempotence=true"]),
        ]

    def __exit__(self, *_: object) -> None:
        for stream in self._streams:
            stream.__exit__()

    def wait_until_flowing(self) -> None:
        for stream in self._streams:
            stream.wait_until_flowing()

    def finish(self) -> dict[Partition, int]:
        """Checks that each record is there once, in order, on every running replica.

        Returns the end offsets.
        """
        for stream in self._streams:
            stream.finish()
        deliveries = streams.read_back(self._cluster.bootstrap, self._streams)
        for stream in self._streams:
            assert list(streams.losses(stream, deliveries)) == []
            assert list(streams.disorder(stream, deliveries)) == []
        assert len(deliveries) == sum(len(stream.acknowledgements()) for stream in self._streams)

        self._cluster.wait_until_in_sync(self._topic)
        ends = streams.end_offsets(self._streams)
        for partition, end in ends.items():
            self._wait_until_identical(partition, end)
        return ends

    def _wait_until_identical(self, partition: Partition, end: int) -> None:
        isr = self._cluster.leaderships(self._topic)[partition].isr
        directories = [self._cluster.nodes[node].partition_directory(partition) for node in isr]
        wait_until(
            f"the replicas of {partition} hold the same bytes",
            lambda: len(set(map(_log_bytes, directories))) == 1,
        )
        assert sum(batch.count for batch in stored_batches(directories[0])) == end


def _log_bytes(directory: Path) -> bytes:
    """Replicas may roll at different offsets."""
    return b"".join(segment.read_bytes() for segment in sorted(directory.glob("*.log")))
