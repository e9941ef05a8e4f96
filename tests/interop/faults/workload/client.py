"""One client of a library, all of whose calls go into the history.

Every library retries by itself, so an error never shows that an earlier attempt had no effect.
Errors are therefore recorded as unknown, except for the commit of a producer known to be fenced.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, takewhile
from time import monotonic_ns

from faults import history
from faults.history import HistoryWriter, Outcome, Partition, Record
from faults.workload import topics
from faults.workload.records import Draft, digest, recognized
from faults.workload.remote import ClientError, Fields, LibraryProcess, Session

_OVERTAKEN_LIMIT_S = 15
_DELIVERY_CHECK_INTERVAL_S = 0.03


@dataclass
class Polled:
    records: dict[Partition, list[Record]] = field(default_factory=dict)
    """Without those of a partition that has changed hands since."""
    lost: list[Partition] = field(default_factory=list)
    """Their positions were out of range, or truncated away."""


class Client:
    """A producer, a consumer or a pair of them, for one thread."""

    def __init__(self, process: LibraryProcess, name: str, writer: HistoryWriter) -> None:
        self.library = process.library
        self.name = name
        self.positions: dict[Partition, int] = {}
        self.generations: list[int] = []
        """Those in which it was given an assignment, if the library tells."""
        self._writer = writer
        self._session = Session(process.address)
        self._numbers = count()
        self._in_flight: dict[str, Partition] = {}
        self._overtaken_at: dict[str, float] = {}
        self._idempotent = True
        self._transaction: str | None = None
        self._has_stray_request = False
        self._group = ""
        self._read_committed = True
        self._offsets_asked_at: int | None = None

    def close(self) -> None:
        self._session.close()

    def configure(self, bootstrap: str) -> None:
        self._session.configure(bootstrap, self.name)

    def become_producer(
        self, codec: str, *, idempotent: bool = True, transactional_id: str | None = None
    ) -> None:
        self._idempotent = idempotent
        began = monotonic_ns()
        try:
            answer = self._session.call(
                "producer", idempotent=idempotent, codec=codec, transactional_id=transactional_id
            )
        except ClientError:
            if transactional_id:
                self._record(
                    history.InitializationFailed, began=began, transactional_id=transactional_id
                )
            raise
        if transactional_id or "producer_id" in answer:
            self._record(
                history.Initialized,
                began=began,
                transactional_id=transactional_id,
                producer_id=answer.get("producer_id"),
            )

    def in_flight(self) -> Counter[Partition]:
        return Counter(self._in_flight.values())

    def send(self, drafts: Iterable[Draft]) -> None:
        """Does not wait. Records the outcomes that have come, and raises if any is an error."""
        records = [self._announce(draft) for draft in drafts]
        try:
            deliveries = self._session.call("send", records=records)["deliveries"]
        except ClientError as failure:
            # A library may tell of a fatal error only so.
            deliveries = [{"id": one, "error": str(failure)} for one in self._in_flight]
            if not deliveries:
                raise
        errors = []
        for delivery in deliveries:
            if "offset" in delivery and self.library.overtakes_itself and self._idempotent:
                self._note_overtaking(delivery["id"])
            del self._in_flight[delivery["id"]]
            self._overtaken_at.pop(delivery["id"], None)
            if error := delivery.get("error"):
                errors.append(error)
                self._record(history.Result, id=delivery["id"], outcome="unknown", error=error)
            else:
                offset = delivery["offset"]
                self._record(history.Result, id=delivery["id"], outcome="ok", offset=offset)
        if errors:
            raise ClientError(errors[0])
        self._give_up_on_the_overtaken()

    def flush(self) -> None:
        deadline = time.monotonic() + topics.CALL_TIMEOUT_MS / 1000
        while self._in_flight:
            if time.monotonic() > deadline:
                raise ClientError(f"{len(self._in_flight)} records are still unacknowledged")
            time.sleep(_DELIVERY_CHECK_INTERVAL_S)
            self.send([])

    def begin(self) -> None:
        self._transaction = self._new_id()
        self._session.call("begin")

    def send_offsets(self, offsets: Mapping[Partition, int]) -> None:
        with self._outcome_of(self._announce_commits(offsets, None)):
            self._call_coordinator("send_offsets", offsets=_offsets(offsets))

    def end(self, *, commit: bool, fenced: bool = False) -> None:
        """`fenced` says that a successor already has its id, so that no attempt may commit."""
        transaction, self._transaction = self._transaction, None
        assert transaction is not None
        self._record(history.EndTransaction, id=transaction, commit=commit)
        with self._outcome_of([transaction], "failed" if fenced else "unknown"):
            self._call_coordinator("end", commit=commit)
        if self._has_stray_request and self.library.old_transactions:
            raise ClientError("only a new epoch keeps a late request out of its next transaction")

    def assign(self, positions: Mapping[Partition, int], *, read_committed: bool) -> None:
        self._read_committed = read_committed
        self.positions = dict(positions)
        for partition, offset in positions.items():
            self._record(history.Seek, partition=partition, offset=offset)
        self._session.call("assign", offsets=_offsets(positions), read_committed=read_committed)

    def subscribe(self, group: str, protocol: str) -> None:
        self._group = group
        self._session.call("subscribe", group=group, protocol=protocol, topic=topics.GROUPS[group])

    def poll(self) -> Polled:
        began = monotonic_ns()
        polled = Polled()
        unrecorded: dict[Partition, list[Record]] = {}
        for news in self._session.call("poll")["news"]:
            if news["kind"] == "record":
                partition, record = _partition(news), recognized(news)
                unrecorded.setdefault(partition, []).append(record)
                polled.records.setdefault(partition, []).append(record)
                self.positions[partition] = record.offset + 1
                continue
            self._record_polls(began, unrecorded)
            unrecorded.clear()
            if news["kind"] in ("assigned", "revoked"):
                self._note_rebalance(news, polled)
            else:
                partition = _partition(news)
                polled.lost.append(partition)
                offset = self.positions.get(partition)
                self._record(
                    history.PositionLost, partition=partition, reason=news["kind"], offset=offset
                )
        self._record_polls(began, unrecorded)
        return polled

    def commit(self, offsets: Mapping[Partition, int], generation: int | None = None) -> None:
        with self._outcome_of(self._announce_commits(offsets, generation)):
            self._session.call("commit", offsets=_offsets(offsets), generation=generation)

    def fetch_offsets(self) -> None:
        # The Java client may answer with the reply to an earlier call that timed out.
        began = self._offsets_asked_at = self._offsets_asked_at or monotonic_ns()
        asked = _partitions(topics.partitions(topics.GROUPS[self._group]))
        for one in self._session.call("committed", partitions=asked)["offsets"]:
            self._record(
                history.FetchedOffset,
                began=began,
                group=self._group,
                partition=_partition(one),
                offset=one["offset"],
                stable=True,
            )
        self._offsets_asked_at = None

    def _call_coordinator(self, call: str, **arguments: object) -> None:
        """A slow call may have been sent twice, and its first copy may still be on the way."""
        began = monotonic_ns()
        self._session.call(call, **arguments)
        self._has_stray_request |= monotonic_ns() - began >= topics.REQUEST_TIMEOUT_MS * 1_000_000

    def _note_overtaking(self, acknowledged: str) -> None:
        for earlier in takewhile(acknowledged.__ne__, self._in_flight):
            if self._in_flight[earlier] == self._in_flight[acknowledged]:
                self._overtaken_at.setdefault(earlier, time.monotonic())

    def _give_up_on_the_overtaken(self) -> None:
        """A log knows a producer's last five batches, so the retry of an older one never ends."""
        if any(time.monotonic() - at >= _OVERTAKEN_LIMIT_S for at in self._overtaken_at.values()):
            for one in self._overtaken_at:
                self._record(history.Result, id=one, outcome="unknown", error=history.OVERTAKEN)
            raise ClientError(history.OVERTAKEN)

    def _announce(self, draft: Draft) -> Fields:
        record_id = self._new_id()
        fields = draft.fields(record_id)
        self._in_flight[record_id] = draft.partition
        self._record(
            history.Send,
            id=record_id,
            partition=draft.partition,
            digest=digest(fields),
            acks="idempotent" if self._idempotent else "1",
            key=draft.key,
            tombstone=draft.tombstone,
            transaction=self._transaction,
            source=draft.source,
        )
        return fields

    def _announce_commits(
        self, offsets: Mapping[Partition, int], generation: int | None
    ) -> list[str]:
        ids = [self._new_id() for _ in offsets]
        for commit_id, (partition, offset) in zip(ids, offsets.items(), strict=True):
            self._record(
                history.Commit,
                id=commit_id,
                group=self._group,
                partition=partition,
                offset=offset,
                generation=generation,
                transaction=self._transaction,
            )
        return ids

    @contextmanager
    def _outcome_of(self, ids: Sequence[str], on_error: Outcome = "unknown") -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            for one in ids:
                self._record(history.Result, id=one, outcome=on_error, error=str(error))
            raise
        for one in ids:
            self._record(history.Result, id=one, outcome="ok")

    def _record_polls(self, began: int, records: Mapping[Partition, list[Record]]) -> None:
        for partition, share in records.items():
            self._record(
                history.Poll,
                began=began,
                partition=partition,
                records=tuple(share),
                read_committed=self._read_committed,
                transaction=self._transaction,
            )

    def _note_rebalance(self, news: Fields, polled: Polled) -> None:
        moved = tuple(map(_partition, news["partitions"]))
        for partition in moved:
            polled.records.pop(partition, None)
            self.positions.pop(partition, None)
        if news["kind"] == "assigned":
            generation = news.get("generation", -1)
            if generation > 0:
                self.generations.append(generation)
            self._record(
                history.Assigned,
                group=self._group,
                partitions=moved,
                generation=generation if generation > 0 else None,
            )

    def _new_id(self) -> str:
        return f"{self.name}/{next(self._numbers)}"

    def _record(self, kind: type[history.Event], **fields: object) -> None:
        self._writer.write(kind(at=monotonic_ns(), client=self.name, **fields))


def _partition(fields: Fields) -> Partition:
    return Partition(fields["topic"], fields["partition"])


def _partitions(partitions: Iterable[Partition]) -> list[Fields]:
    return [{"topic": topic, "partition": number} for topic, number in partitions]


def _offsets(offsets: Mapping[Partition, int]) -> list[Fields]:
    return [
        {"topic": topic, "partition": number, "offset": offset}
        for (topic, number), offset in offsets.items()
    ]
