"""A history joined up for the checks: each call with its result, each record with its readers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from faults.checks.floor import NEVER, Floor
from faults.checks.promises import Promises
from faults.history import (
    Change,
    Commit,
    DeleteRecords,
    EndTransaction,
    Fault,
    FinalRead,
    History,
    Invocation,
    MalformedHistoryError,
    Outcome,
    Partition,
    Poll,
    Result,
    Send,
)

Fate = Literal["committed", "aborted", "unknown"]


@dataclass(eq=False)
class Transaction:
    id: str
    sent: list["Sent"] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    commit_asked: int | None = None
    fate: Fate = "aborted"
    """By what its producer asked and was told."""
    committed_by: float = NEVER
    """When its producer or a reader first knew that it had committed."""

    @property
    def has_committed(self) -> bool:
        return self.fate != "aborted" and self.committed_by < NEVER


@dataclass(eq=False)
class Sent:
    """A send, and all that became of it."""

    send: Send
    outcome: Outcome
    transaction: Transaction | None
    acknowledged_at: float = NEVER
    """Only for an acknowledgement that promises to keep the record."""
    offsets: set[int] = field(default_factory=set)
    """Where such an acknowledgement or a reader put it."""
    read_at: float = NEVER
    shown_at: float = NEVER
    """When it was first read as committed, as any record outside a transaction is."""

    @property
    def is_owed(self) -> bool:
        """Whether a reader of committed records must find it."""
        fate = self.transaction.fate if self.transaction else "committed"
        if self.shown_at < NEVER:
            return fate != "aborted" and self.outcome != "failed"
        return self.acknowledged_at < NEVER and fate == "committed"

    def came_after(self, read: FinalRead) -> bool:
        """A send that was given up on may land even between the final reads."""
        is_past_end = min(self.offsets, default=0) >= read.end
        return is_past_end and min(self.acknowledged_at, self.read_at) > read.at

    def __str__(self) -> str:
        where = ", ".join(map(str, sorted(self.offsets))) or "an unknown offset"
        return f"record {self.send.id} at {where} of {self.send.partition}"


class Evidence:
    def __init__(self, history: History, promises: Promises) -> None:
        self.history = history
        self.promises = promises
        self._results = _join_results(history)
        self.deleted_topics = {
            change.subject.removeprefix("topic/")
            for change in history.of(Change)
            if change.subject.startswith("topic/") and change.value is None
            if self.outcome(change) != "failed"
        }
        self.transactions: dict[str, Transaction] = {}
        self.sent = {send.id: self._join_send(send) for send in history.of(Send)}
        self._join_reads()
        self._join_transactions()

        self.logs: dict[Partition, list[Sent]] = defaultdict(list)
        """The sends to each partition that keeps its records, in order of time."""
        for sent in self.sent.values():
            if self.keeps_records(sent.send.partition):
                self.logs[sent.send.partition].append(sent)
        self.final_reads: dict[Partition, list[FinalRead]] = defaultdict(list)
        """Those of committed records."""
        for read in history.of(FinalRead):
            if read.read_committed:
                self.final_reads[read.partition].append(read)
        deletions: dict[Partition, list[tuple[float, float]]] = defaultdict(list)
        for deletion in history.of(DeleteRecords):
            if self.outcome(deletion) != "failed":
                deletions[deletion.partition].append((deletion.at, deletion.offset))
        self._deleted = {partition: Floor(steps) for partition, steps in deletions.items()}

    def outcome(self, call: Invocation) -> Outcome:
        return self._results[call.id].outcome if call.id in self._results else "unknown"

    def succeeded_at(self, call: Invocation) -> float:
        return self._results[call.id].at if self.outcome(call) == "ok" else NEVER

    def landed_by(self, call: Invocation) -> float:
        """The time after which no copy of the request can arrive."""
        at = self.succeeded_at(call)
        return at if at - call.at < self.promises.request_timeout_ns else NEVER

    def reads(self) -> Iterator[Poll | FinalRead]:
        yield from self.history.of(Poll)
        yield from self.history.of(FinalRead)

    def keeps_records(self, partition: Partition) -> bool:
        """Whether an offset of it means one record for good."""
        return partition.topic not in self.deleted_topics

    def highest_start(self, partition: Partition, at: float = NEVER) -> float:
        """How far the log start offset may rightly have moved by then."""
        return max(self._deleted[partition].before(at), 0) if partition in self._deleted else 0

    def out_of_touch_since(self, at: int, node: int | None = None) -> int | None:
        """The start of the faults that may have kept that node, or any, from the news until then.

        Losing the controller hides nothing by itself, but puts off the catching up.
        """
        since, reached = None, at
        for fault in reversed(self.history.of(Fault)):
            is_near = node is None or node in fault.nodes or fault.hits_controller
            hides = fault.hides_elections and is_near
            lasts_until = fault.at + self.promises.election_news_ns
            if (hides or fault.hits_controller) and fault.began <= reached <= lasts_until:
                reached = fault.began
                since = reached if hides else since
        return since

    def _transaction(self, name: str) -> Transaction:
        return self.transactions.setdefault(name, Transaction(name))

    def _join_send(self, send: Send) -> Sent:
        transaction = None if send.transaction is None else self._transaction(send.transaction)
        sent = Sent(send, self.outcome(send), transaction)
        if transaction:
            transaction.sent.append(sent)
        if sent.outcome == "ok" and send.acks in ("idempotent", "all"):
            result = self._results[send.id]
            sent.acknowledged_at = result.at
            if result.offset is not None and result.offset >= 0:
                sent.offsets.add(result.offset)
        return sent

    def _join_reads(self) -> None:
        for read in self.reads():
            for record in read.records:
                sent = self.sent.get(record.id)
                if sent is None or sent.send.partition != read.partition:
                    continue
                sent.offsets.add(record.offset)
                sent.read_at = min(sent.read_at, read.at)
                if read.read_committed or sent.transaction is None:
                    sent.shown_at = min(sent.shown_at, read.at)

    def _join_transactions(self) -> None:
        for commit in self.history.of(Commit):
            if commit.transaction is not None:
                self._transaction(commit.transaction).commits.append(commit)
        fates: dict[Outcome, Fate] = {"ok": "committed", "failed": "aborted", "unknown": "unknown"}
        for end in self.history.of(EndTransaction):
            transaction = self._transaction(end.id)
            if end.commit:
                transaction.commit_asked = end.at
                transaction.fate = fates[self.outcome(end)]
                shown = (sent.shown_at for sent in transaction.sent)
                transaction.committed_by = min([self.succeeded_at(end), *shown])


def _join_results(history: History) -> dict[str, Result]:
    invoked: set[str] = set()
    results: dict[str, Result] = {}
    for event in history.events:
        if isinstance(event, Invocation):
            if event.id in invoked:
                raise MalformedHistoryError(f"two invocations have the id {event.id}")
            invoked.add(event.id)
        elif isinstance(event, Result):
            if event.id not in invoked:
                raise MalformedHistoryError(f"the result of {event.id} follows no invocation")
            if event.id in results:
                raise MalformedHistoryError(f"{event.id} has two results")
            results[event.id] = event
    return results
