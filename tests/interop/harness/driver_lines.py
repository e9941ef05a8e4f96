"""The lines that pass between the harness and a client's driver. The README describes them."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from select import select
from typing import NoReturn, Protocol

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


@dataclass(frozen=True)
class Membership:
    """What the verb `member` is given."""

    group: str
    topic: str
    protocol: str
    session_timeout_ms: int


@dataclass(frozen=True)
class Flow:
    """What the verb `stream` is given."""

    topic: str
    partitions: int
    key: str
    settings: dict[str, str]


@dataclass(frozen=True)
class Route:
    """What the verb `copier` is given."""

    id: str
    source: str
    target: str
    partitions: int


class Copier(Protocol):
    """The commands of the verb `copier`."""

    def copy(self, count: int) -> None: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...


def _obey(copier: Copier) -> None:
    report("done")
    for line in sys.stdin:
        match line.split():
            case ["copy", count]:
                copier.copy(int(count))
            case ["commit"]:
                copier.commit()
            case ["abort"]:
                copier.abort()
            case _:
                sys.exit(f"unknown command {line}")
        report("done")


def given_settings() -> dict[str, str]:
    """The lines of the file that `DRIVER_SETTINGS` names, if it names one."""
    file = os.environ.get("DRIVER_SETTINGS")
    lines = Path(file).read_text().splitlines() if file else []
    return dict(line.split("=", 1) for line in lines)


def give_up(reason: object) -> NoReturn:
    """Ends the driver from a callback, where a client would swallow an exception."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)


def report(event: str, *numbers: int) -> None:
    """Prints an event. One write, since a client may call back on another thread."""
    sys.stdout.write(f"{time.monotonic_ns()} {event} {' '.join(map(str, numbers))}\n")
    sys.stdout.flush()


def must_leave() -> bool:
    """Whether the input of a member or a stream, which is empty, has ended."""
    return bool(select([sys.stdin], [], [], 0)[0])


def serve(
    produce: Callable[[str, Codec, Logs], None],
    consume: Callable[[str, list[Partition], int], Iterator[Delivery]],
    member: Callable[[str, Membership], None],
    copier: Callable[[str, Route], Copier],
    stream: Callable[[str, Flow], None] | None = None,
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
        case ["member", bootstrap, group, topic, protocol, session_timeout_ms]:
            member(bootstrap, Membership(group, topic, protocol, int(session_timeout_ms)))
        case ["copier", bootstrap, name, source, target, count]:
            _obey(copier(bootstrap, Route(name, source, target, int(count))))
        case ["stream", bootstrap, topic, count, key, *pairs] if stream:
            settings = dict(pair.split("=", 1) for pair in pairs)
            stream(bootstrap, Flow(topic, int(count), key, settings))
        case _:
            sys.exit("usage: DRIVER VERB BOOTSTRAP [ARGUMENT...]")
