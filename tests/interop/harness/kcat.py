"""kcat, driven through its own command line."""

from collections.abc import Mapping
from io import BytesIO
from itertools import groupby

from harness.processes import run
from harness.records import Codec, Delivery, Header, Logs, Partition, Record

KEY_END = b"\x1f"
RECORD_END = b"\x1e"


class Kcat:
    """It cannot send the two delimiters, nor a null beside an empty key or value."""

    def produce(self, bootstrap: str, writes: Mapping[Codec, Logs]) -> None:
        for codec, logs in writes.items():
            for (topic, number), records in logs.items():
                target = ["-b", bootstrap, "-t", topic, "-p", str(number), "-z", str(codec)]
                delimiters = ["-K", KEY_END.decode(), "-D", RECORD_END.decode()]
                # Headers and the meaning of an empty field hold for a whole run of kcat.
                for options, alike in groupby(records, _options):
                    stdin = b"".join(map(_message, alike))
                    run(["kcat", "-P", *target, *delimiters, *options], stdin)

    def consume(self, bootstrap: str, counts: Mapping[Partition, int]) -> list[Delivery]:
        deliveries: list[Delivery] = []
        for topic, number in counts:
            source = ["-b", bootstrap, "-t", topic, "-p", str(number), "-o", "beginning"]
            # Finding the end of a partition takes one empty fetch.
            to_the_end = ["-e", "-X", "fetch.wait.max.ms=10"]
            layout = ["-f", r"%o %T %K %S %h\n%k%s", "-X", "check.crcs=true"]
            output = BytesIO(run(["kcat", "-C", *source, *to_the_end, *layout]))
            while line := output.readline():
                *numbers, headers = line.decode().removesuffix("\n").split(" ", 4)
                offset, timestamp, *lengths = map(int, numbers)
                key, value = (None if length < 0 else output.read(length) for length in lengths)
                record = Record(timestamp, key, value, _parse_headers(headers))
                deliveries.append((Partition(topic, number), offset, record))
        return deliveries


def _options(record: Record) -> list[str]:
    options = ["-Z"] if record.value is None else []
    for name, value in record.headers:
        options += ["-H", name if value is None else f"{name}={value.decode()}"]
    return options


def _message(record: Record) -> bytes:
    has_key_field = record.key is not None or record.value is None
    key = (record.key or b"") + KEY_END if has_key_field else b""
    return key + (record.value or b"") + RECORD_END


def _parse_headers(text: str) -> tuple[Header, ...]:
    pairs = (pair.split("=", 1) for pair in text.split(",") if pair)
    return tuple((name, None if value == "NULL" else value.encode()) for name, value in pairs)
