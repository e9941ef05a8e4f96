"""The lines that pass between the harness and a client's driver. The README describes them."""

import sys
from collections.abc import Callable, Iterator

from harness.records import Codec, Delivery, Logs, Partition, Record


def format_line(partition: Partition, codec_or_offset: Codec | int, record: Record) -> str:
    data = [record.key, record.value]
    for name, value in record.headers:
        data += [name.encode(), value]
    encoded = " ".join("-" if item is None else f"x{item.hex()}" for item in data)
    return f"{partition.topic} {partition.number} {codec_or_offset} {record.timestamp} {encoded}\n"


def parse_line(line: str) -> tuple[Partition, str, Record]:
    topic, number, codec_or_offset, timestamp, *encoded = line.split()
    key, value, *rest = (None if item == "-" else bytes.fromhex(item[1:]) for item in encoded)
    names = ((name or b"").decode() for name in rest[::2])
    headers = tuple(zip(names, rest[1::2], strict=True))
    record = Record(int(timestamp), key, value, headers)
    return Partition(topic, int(number)), codec_or_offset, record


def serve(
    produce: Callable[[str, Codec, Logs], None],
    consume: Callable[[str, list[Partition], int], Iterator[Delivery]],
) -> None:
    """The main function of a driver that is written in Python."""
    match sys.argv[1:]:
        case ["produce", bootstrap]:
            by_codec: dict[str, Logs] = {}
            for partition, codec, record in map(parse_line, sys.stdin):
                by_codec.setdefault(codec, {}).setdefault(partition, []).append(record)
            for codec, logs in by_codec.items():
                produce(bootstrap, Codec(codec), logs)
        case ["consume", bootstrap]:
            wanted = [line.split() for line in sys.stdin]
            partitions = [Partition(topic, int(number)) for topic, number, _ in wanted]
            for delivery in consume(bootstrap, partitions, sum(int(count) for *_, count in wanted)):
                sys.stdout.write(format_line(*delivery))
        case _:
            sys.exit("usage: DRIVER produce|consume BOOTSTRAP")
