"""One client's topics, a topic for each of its codecs, and what they must hold."""

import time
from dataclasses import replace
from itertools import filterfalse
from random import Random

from harness import samples
from harness.admin import create_topics
from harness.brokers import Broker
from harness.clients import FRANZ_GO, Client
from harness.records import Codec, Logs, Partition, Record
from harness.segments import stored_batches

PARTITIONS = 3

# Most clients send a batch as it is when compression would not shrink it, as with a tiny one.
_ALWAYS_COMPRESSED_FROM_BYTES = 1024


class RoundTrip:
    def __init__(self, broker: Broker, client: Client) -> None:
        self._broker = broker
        self._client = client
        self._random = Random(client.name)
        topics = {f"{client}.{codec}": codec for codec in client.codecs}
        self._codecs = {
            Partition(topic, number): codec
            for topic, codec in topics.items()
            for number in range(PARTITIONS)
        }
        self._written: Logs = {partition: [] for partition in self._codecs}
        create_topics(broker.bootstrap, topics, PARTITIONS)

    def write(self) -> None:
        """Appends to every partition. It may be called again."""
        logs = {partition: self._sample(partition) for partition in self._codecs}
        writes: dict[Codec, Logs] = {}
        for partition, records in logs.items():
            writes.setdefault(self._codecs[partition], {})[partition] = records
            self._written[partition] += records

        started_ms = time.time_ns() // 1_000_000
        self._client.driver.produce(self._broker.bootstrap, writes)
        if not self._client.sets_timestamps:
            self._learn_timestamps(logs, range(started_ms, time.time_ns() // 1_000_000 + 1))

    def check(self) -> None:
        """The files hold the client's codecs, and it and franz-go read exactly what it wrote."""
        self._check_files()
        self.check_as_read_by(FRANZ_GO)
        if self._client is not FRANZ_GO:
            self.check_as_read_by(self._client)

    def check_as_read_by(self, reader: Client) -> None:
        """Leaves out the topics whose codec the reader lacks."""
        for partition, records in self._read(reader).items():
            for offset, written in enumerate(self._written[partition]):
                assert records[offset] == written, f"{reader} misread {partition} at {offset}"

    def _sample(self, partition: Partition) -> list[Record]:
        records = [*samples.ordinary(self._random, 40), samples.large(self._random)]
        if partition.number == 0:
            records += filterfalse(self._client.refuses, samples.awkward(self._random))
        return records

    def _read(self, reader: Client) -> Logs:
        counts = {
            partition: len(records)
            for partition, records in self._written.items()
            if self._codecs[partition] in reader.codecs
        }
        logs: Logs = {partition: [] for partition in counts}
        for partition, offset, record in reader.driver.consume(self._broker.bootstrap, counts):
            assert offset == len(logs[partition]), f"{reader} got {partition} out of order"
            logs[partition].append(record)
        assert {partition: len(records) for partition, records in logs.items()} == counts
        return logs

    def _learn_timestamps(self, latest: Logs, while_writing_ms: range) -> None:
        """A client that cannot be given timestamps takes them from its clock."""
        for partition, records in self._read(FRANZ_GO).items():
            written = self._written[partition]
            for offset in range(len(written) - len(latest[partition]), len(written)):
                assert records[offset].timestamp in while_writing_ms
                written[offset] = replace(written[offset], timestamp=records[offset].timestamp)

    def _check_files(self) -> None:
        for partition, codec in self._codecs.items():
            batches = stored_batches(self._broker.partition_directory(partition))
            assert sum(batch.count for batch in batches) == len(self._written[partition])
            for batch in batches:
                tiny = batch.size < _ALWAYS_COMPRESSED_FROM_BYTES
                allowed = {codec, Codec.NONE} if tiny else {codec}
                assert batch.codec in allowed, f"{partition} holds {batch}"
