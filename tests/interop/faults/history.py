"""What the clients and the observer saw in a run, and the files that hold it.

A history is a directory of `*.jsonl` files, one for each writer. A file's first line is
`{"format": 1}`. Every other line is an event: `type` is the name of a class below, and the other
keys are its fields. A field with a default may be left out. Times are CLOCK_MONOTONIC nanoseconds.

An operation that changes something is two events. Its `Invocation` reaches the file *before* the
client library is called, and its `Result` afterwards. With no result, its outcome is unknown.
An `Observation` is one event, written only on success, and before the client acts on it.
"""

import dataclasses
import functools
import json
import threading
import types
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

FORMAT = 1

Outcome = Literal["ok", "failed", "unknown"]

OVERTAKEN = "it was given up on, long after a later record had been acknowledged"
"""The error of such a send."""


class Partition(NamedTuple):
    """In JSON, `["topic", 0]`."""

    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.number}"


class Record(NamedTuple):
    """A record as it was read. In JSON, `[offset, "id", "digest"]`."""

    offset: int
    id: str
    """The id of its `Send`, which travels in the record. Anything else if it cannot be found."""
    digest: str
    """Computed afresh from the key, value, headers and timestamp that were read."""


@dataclass(frozen=True, kw_only=True)
class Event:
    at: int
    client: str = ""
    """One producer, consumer or admin instance, or a consumer and producer that work as a pair.
    A new instance has a new name. One client's events are all in one file."""


@dataclass(frozen=True, kw_only=True)
class Invocation(Event):
    id: str
    """Unique in the history."""


@dataclass(frozen=True, kw_only=True)
class Observation(Event):
    """The answer to a question asked no earlier than `began`, and answered no later than `at`."""

    began: int


@dataclass(frozen=True, kw_only=True)
class Result(Event):
    """How the invocation `id` ended. `failed` means that it can never take effect.

    Timeouts, disconnections, NOT_ENOUGH_REPLICAS_AFTER_APPEND, and any error that may have followed
    a retry inside the library are `unknown`.
    """

    id: str
    outcome: Outcome
    offset: int | None = None
    """Where a `Send` landed. None or negative if the library does not say."""
    error: str = ""
    """In the library's own words."""


@dataclass(frozen=True, kw_only=True)
class Send(Invocation):
    """One record. The application never sends it again, and one client sends from one thread."""

    partition: Partition
    digest: str
    """Any function of key, value, headers and timestamp that all clients compute alike."""
    acks: Literal["idempotent", "all", "1", "0"] = "idempotent"
    """All but `idempotent` may be duplicated and reordered. `1` and `0` may be lost."""
    key: str | None = None
    """Needed on compacted topics."""
    tombstone: bool = False
    transaction: str | None = None
    """The id that the `EndTransaction` of its transaction has, or would have had."""
    source: str | None = None
    """In consume-transform-produce, the id of the input of which this is the one output."""


@dataclass(frozen=True, kw_only=True)
class EndTransaction(Invocation):
    """The one decision on the transaction `id`. One that has none can only be aborted.

    Calling commit again, or abort after a commit that went wrong, is not another event. The result
    of a commit is `ok` if it is known to have committed, and `failed` if it is known never to.
    """

    commit: bool


@dataclass(frozen=True, kw_only=True)
class Commit(Invocation):
    """A group's offset for one partition, committed directly or sent to a transaction."""

    group: str
    partition: Partition
    offset: int
    """The next offset to read."""
    generation: int | None = None
    """The classic generation in the request. Only where it is certain, and never a member epoch."""
    transaction: str | None = None


@dataclass(frozen=True, kw_only=True)
class DeleteRecords(Invocation):
    partition: Partition
    offset: int


@dataclass(frozen=True, kw_only=True)
class Change(Invocation):
    """Sets a piece of metadata, which `Described` reads. None is absence, as at the start.

    Subjects are `topic/NAME`, `config/...` and `acl/...`. Setting `topic/NAME` to None deletes the
    topic. Of the records of a topic that is ever deleted, only their return is checked.
    """

    subject: str
    value: str | None


@dataclass(frozen=True, kw_only=True)
class Initialized(Observation):
    """A producer has got its id. It fences all earlier ones with its transactional id."""

    transactional_id: str | None = None
    producer_id: int | None = None


@dataclass(frozen=True, kw_only=True)
class InitializationFailed(Event):
    """A producer asked for its id at `began`, and got none. It may fence others all the same."""

    began: int
    transactional_id: str


@dataclass(frozen=True, kw_only=True)
class Restart(Event):
    """A role gave up its client, and started again with another."""

    role: str
    error: str


@dataclass(frozen=True, kw_only=True)
class Poll(Observation):
    """One partition's share of a poll. It continues the client's last, unless a `Seek` is between.

    `began` is when the poll was called, though the library may have fetched the records earlier.
    """

    partition: Partition
    records: tuple[Record, ...]
    read_committed: bool
    transaction: str | None = None
    """The client's own open transaction, also if it is begun just after the poll."""


@dataclass(frozen=True, kw_only=True)
class Seek(Event):
    """The position was set: by a seek, an assignment, a reset or an abort. None is anywhere."""

    partition: Partition
    offset: int | None = None


@dataclass(frozen=True, kw_only=True)
class PositionLost(Event):
    """A consumer was told that its position is out of range, or that the log was truncated."""

    partition: Partition
    reason: Literal["out_of_range", "truncated"]
    offset: int | None = None
    """The position, which the consumer had from a poll, a commit or ListOffsets."""


@dataclass(frozen=True, kw_only=True)
class Assigned(Event):
    """Partitions that a member of a group was given. Its position in them is then anywhere."""

    group: str
    partitions: tuple[Partition, ...]
    generation: int | None = None
    """The classic generation, or under KIP-848 the member epoch. None if the library hides it."""


@dataclass(frozen=True, kw_only=True)
class FetchedOffset(Observation):
    """OffsetFetch. None or negative if the group has no offset."""

    group: str
    partition: Partition
    offset: int | None
    stable: bool = False
    """It asked to wait for pending transactions (`require_stable`)."""


@dataclass(frozen=True, kw_only=True)
class LatestOffset(Observation):
    """ListOffsets: the high watermark, or with `read_committed` the last stable offset."""

    partition: Partition
    offset: int
    read_committed: bool = False
    node: int
    leader_epoch: int
    """That in which the node led as it answered."""


@dataclass(frozen=True, kw_only=True)
class Described(Observation):
    """The subject of a `Change`. Brokers learn of changes late, so only `final` must be current."""

    subject: str
    value: str | None
    final: bool = False
    """Read after healing, once the broker has had time to catch up."""


@dataclass(frozen=True, kw_only=True)
class FinalRead(Observation):
    """All of a partition from `start` to `end`, once writers have stopped and transactions ended.

    Each partition needs one with `read_committed` from each replica as its leader.
    """

    partition: Partition
    replica: int
    read_committed: bool
    start: int
    """The log start offset, asked for after the reading."""
    end: int
    """The high watermark."""
    records: tuple[Record, ...]


@dataclass(frozen=True, kw_only=True)
class Fault(Event):
    """A fault that lasted from `began` until `at`."""

    began: int
    name: str
    detail: str = ""
    nodes: tuple[int, ...] = ()
    """Those that it was aimed at."""
    hits_controller: bool = False
    """The active controller was one of them, or lost its majority with them."""
    hides_elections: bool = False
    """It may keep a live node from the controller's news, as a pause or a partition does."""


@dataclass(frozen=True, kw_only=True)
class SettledPartition(Event):
    """A partition once the healed cluster has had time to fill ISRs and end transactions."""

    partition: Partition
    leader: int | None
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    leader_epoch: int | None = None
    high_watermark: int | None = None
    last_stable_offset: int | None = None


@dataclass(frozen=True, kw_only=True)
class SettledGroup(Event):
    """A group once the healed cluster has had time to finish rebalancing."""

    group: str
    state: str
    """Kafka's name, in any case. `Stable` and `Empty` are sound."""


@dataclass(frozen=True, kw_only=True)
class ReplicaFiles(Event):
    """A digest of what a stopped node's segments hold, which all replicas must share."""

    partition: Partition
    replica: int
    digest: str


@dataclass(frozen=True, kw_only=True)
class NodeExit(Event):
    """A node's process ended. Every one is recorded, also the stop at the end of the run."""

    node: int
    status: int
    expected: bool
    """The run killed or stopped it, or did something to which stopping is the documented answer."""
    panic: str = ""
    """What its log says of a panic or a failed assertion."""


@dataclass(frozen=True, kw_only=True)
class NodeUsage(Event):
    node: int
    pid: int
    memory_bytes: int
    descriptors: int


AnyEvent = TypeVar("AnyEvent", bound=Event)

_TYPES: dict[str, type[Event]] = {
    kind.__name__: kind
    for base in (Event, Invocation, Observation)
    for kind in base.__subclasses__()
    if kind not in (Invocation, Observation)
}


class MalformedHistoryError(Exception):
    """The recording is at fault, so nothing can be said of the brokers."""


class History:
    """Events in order of time. Those of one moment keep the order in which they were written."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events = sorted(events, key=lambda event: event.at)
        self._by_type: dict[type[Event], list[Any]] = defaultdict(list)
        for event in self.events:
            self._by_type[type(event)].append(event)

    def of(self, kind: type[AnyEvent]) -> list[AnyEvent]:
        return self._by_type[kind]

    @classmethod
    def read(cls, directory: Path) -> "History":
        files = sorted(directory.glob("*.jsonl"))
        if not files:
            raise MalformedHistoryError(f"{directory} has no *.jsonl file")
        return cls(event for path in files for event in _read_file(path))


class HistoryWriter:
    """One new file of a history. Threads may share it, and a kill loses no event it has written."""

    def __init__(
        self, directory: Path, name: str, listener: Callable[[Event], None] | None = None
    ) -> None:
        self._listener = listener
        self._file = (directory / f"{name}.jsonl").open("x", buffering=1, encoding="utf-8")
        self._lock = threading.Lock()
        self._file.write(json.dumps({"format": FORMAT}) + "\n")

    def write(self, event: Event) -> None:
        line = json.dumps({"type": type(event).__name__, **vars(event)}, separators=(",", ":"))
        with self._lock:
            self._file.write(line + "\n")
            if self._listener:
                self._listener(event)

    def close(self) -> None:
        with self._lock:
            self._file.close()


def _read_file(path: Path) -> Iterable[Event]:
    # What follows the last newline is a line that a kill cut short.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            fields = json.loads(line)
            if number > 1:
                yield _decode_event(fields)
            elif fields != {"format": FORMAT}:
                raise ValueError(f"expected format {FORMAT}, found {fields}")
        except (TypeError, ValueError) as error:
            raise MalformedHistoryError(f"{path}:{number}: {error}") from error


def _decode_event(fields: Any) -> Event:
    if not isinstance(fields, dict) or fields.get("type") not in _TYPES:
        raise ValueError(f"not a known type of event: {fields}")
    kind = _TYPES[fields.pop("type")]
    decoders = _field_decoders(kind.__name__)
    if unknown := fields.keys() - decoders.keys():
        raise ValueError(f"{kind.__name__} has no field {min(unknown)}")
    return kind(**{name: decoders[name](value) for name, value in fields.items()})


@functools.cache
def _field_decoders(kind: str) -> dict[str, Callable[[Any], Any]]:
    return {field.name: _decoder(field.type) for field in dataclasses.fields(_TYPES[kind])}


def _decoder(annotation: Any) -> Callable[[Any], Any]:
    """Makes a field of JSON, and refuses one of another type, which would compare as different."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is types.UnionType:
        present = _decoder(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _decoder(arguments[0])
        return lambda values: tuple(map(item, values))
    if annotation in (Partition, Record):
        parts = [_decoder(part) for part in annotation.__annotations__.values()]
        return lambda values: annotation(*(p(v) for p, v in zip(parts, values, strict=True)))

    def scalar(value: Any) -> Any:
        if value in arguments if origin is Literal else type(value) is annotation:
            return value
        raise ValueError(f"expected {arguments or annotation.__name__}, found {value!r}")

    return scalar
