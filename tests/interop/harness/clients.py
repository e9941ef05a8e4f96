"""The real clients, behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from harness.driver_lines import format_line, parse_line
from harness.installation import CACHE, SOURCES, java
from harness.kcat import Kcat
from harness.processes import run
from harness.records import Codec, Delivery, Logs, Partition, Record


class GroupProtocol(StrEnum):
    """The classic protocol's two ways to rebalance, and the protocol of KIP-848."""

    EAGER = "eager"
    COOPERATIVE = "cooperative"
    CONSUMER = "consumer"


class Driver(Protocol):
    def produce(self, bootstrap: str, writes: Mapping[Codec, Logs]) -> None:
        """Returns once every record is acknowledged."""

    def consume(self, bootstrap: str, counts: Mapping[Partition, int]) -> list[Delivery]:
        """Reads from the beginning, until at least that many records have come."""


@dataclass(frozen=True)
class Program:
    """A driver from `drivers/`. One process serves a whole call."""

    command: Sequence[str]

    def produce(self, bootstrap: str, writes: Mapping[Codec, Logs]) -> None:
        lines = (
            format_line(partition, codec, record)
            for codec, logs in writes.items()
            for partition, records in logs.items()
            for record in records
        )
        run([*self.command, "produce", bootstrap], "".join(lines).encode())

    def consume(self, bootstrap: str, counts: Mapping[Partition, int]) -> list[Delivery]:
        lines = (f"{topic} {number} {count}\n" for (topic, number), count in counts.items())
        output = run([*self.command, "consume", bootstrap], "".join(lines).encode())
        parsed = map(parse_line, output.decode().splitlines())
        return [(partition, int(offset), record) for partition, offset, record in parsed]


@dataclass(frozen=True)
class Client:
    name: str
    driver: Driver
    codecs: tuple[Codec, ...] = tuple(Codec)
    sets_timestamps: bool = True
    refuses: Callable[[Record], bool] = lambda _: False
    group_protocols: tuple[GroupProtocol, ...] = tuple(GroupProtocol)

    def __str__(self) -> str:
        return self.name


def _python(script: str) -> Program:
    return Program([f"{CACHE}/venv/bin/python", f"{SOURCES}/drivers/python/{script}"])


def _has_null_header_value(record: Record) -> bool:
    return any(value is None for _, value in record.headers)


def _kafka_python_refuses(record: Record) -> bool:
    return _has_null_header_value(record) or (record.key is None and record.value is None)


_CLASSIC = (GroupProtocol.EAGER, GroupProtocol.COOPERATIVE)

KCAT = Client("kcat", Kcat(), sets_timestamps=False, group_protocols=())
JAVA = Client("java", Program(java("Driver")))
CONFLUENT_KAFKA = Client("confluent-kafka", _python("confluent.py"))
KAFKA_PYTHON = Client(
    "kafka-python",
    _python("kafka_python.py"),
    refuses=_kafka_python_refuses,
    group_protocols=_CLASSIC,
)
FRANZ_GO = Client("franz-go", Program([f"{CACHE}/go/franz-go"]))
SARAMA = Client("sarama", Program([f"{CACHE}/go/sarama"]), group_protocols=_CLASSIC)
KAFKAJS = Client(
    "kafkajs",
    Program(["node", f"{CACHE}/node/kafkajs.js"]),
    codecs=(Codec.NONE, Codec.GZIP),
    refuses=_has_null_header_value,
    group_protocols=(GroupProtocol.EAGER,),
)

CLIENTS = (KCAT, JAVA, CONFLUENT_KAFKA, KAFKA_PYTHON, FRANZ_GO, SARAMA, KAFKAJS)
