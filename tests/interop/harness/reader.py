"""Reading a whole topic, in which the number of records is not known beforehand."""

from contextlib import AbstractContextManager

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from harness import admin
from harness.processes import wait_until
from harness.records import Logs, Partition, Record


class Reader(AbstractContextManager["Reader"]):
    """librdkafka in this process. It reads committed records only, unless told otherwise."""

    def __init__(self, bootstrap: str, topic: str, isolation: str = "read_committed") -> None:
        self._bootstrap = bootstrap
        self._topic = topic
        self._reached = dict.fromkeys(admin.end_offsets(bootstrap, topic), -1)
        self._logs: Logs = {partition: [] for partition in self._reached}
        self._consumer = Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": "unused",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": isolation,
                "auto.offset.reset": "error",
                "check.crcs": True,
                "fetch.wait.max.ms": 100,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
            }
        )
        self._consumer.assign([TopicPartition(*one, OFFSET_BEGINNING) for one in self._logs])

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def so_far(self) -> Logs:
        while (message := self._consumer.poll(0)) is not None:
            partition, error = Partition(self._topic, message.partition()), message.error()
            if error is None:
                headers = tuple(message.headers() or ())
                record = Record(message.timestamp()[1], message.key(), message.value(), headers)
                self._logs[partition].append(record)
            else:
                assert error.code() == KafkaError._PARTITION_EOF, f"reading {partition}: {error}"
                self._reached[partition] = message.offset()
        return self._logs

    def up_to_open_transactions(self) -> Logs:
        """Of a new reader: what it is given before it is first told that there is no more."""
        return self._up_to(dict.fromkeys(self._logs, 0))

    def everything(self) -> Logs:
        """Up to the present high watermarks, so it waits for open transactions to end."""
        return self._up_to(admin.end_offsets(self._bootstrap, self._topic))

    def _up_to(self, ends: dict[Partition, int]) -> Logs:
        def reached() -> bool:
            self.so_far()
            return all(self._reached[partition] >= end for partition, end in ends.items())

        wait_until(f"{self._topic} has been read up to {list(ends.values())}", reached, 0.02)
        return self._logs


def read_all(bootstrap: str, topic: str, isolation: str = "read_committed") -> Logs:
    with Reader(bootstrap, topic, isolation) as reader:
        return reader.everything()


def values(logs: Logs) -> list[bytes | None]:
    return [record.value for records in logs.values() for record in records]
