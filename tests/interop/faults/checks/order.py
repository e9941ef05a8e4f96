"""Records lie in the order in which they were sent, and are polled in that order."""

from bisect import bisect_left

from faults.checks.compaction import lasting_records
from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import NEVER, Floor
from faults.checks.verdict import Kind, Verdict
from faults.history import OVERTAKEN, Assigned, Partition, Poll, PositionLost, Result, Seek


def check_producer_order(evidence: Evidence, verdict: Verdict) -> None:
    """A send that its producer gave up on can land at any time, so only acknowledged ones count."""
    for log in evidence.logs.values():
        previous: dict[str, Sent] = {}
        for sent in log:
            if sent.send.acks != "idempotent" or sent.outcome != "ok" or len(sent.offsets) != 1:
                continue
            if before := previous.get(sent.send.client):
                verdict.examined[Kind.REORDERED_SENDS] += 1
                if min(sent.offsets) < min(before.offsets):
                    message = f"{sent.send.client} sent {before} before {sent}"
                    verdict.flag(Kind.REORDERED_SENDS, message)
            previous[sent.send.client] = sent


def check_no_send_is_skipped(evidence: Evidence, verdict: Verdict) -> None:
    """A log that knows a producer takes its batches with no gap, so an overtaken one is in it."""
    overtaken = {result.id for result in evidence.history.of(Result) if result.error == OVERTAKEN}
    for partition, log in evidence.logs.items():
        if partition.topic in evidence.promises.compacted or evidence.highest_start(partition):
            continue
        known: set[str] = set()
        for sent in log:
            client, is_read = sent.send.client, sent.read_at < NEVER
            if sent.send.id in overtaken and client in known and not (is_read or sent.transaction):
                verdict.flag(Kind.REORDERED_SENDS, f"a later record was taken in place of {sent}")
            if is_read:
                known.add(client)


def check_real_time_order(evidence: Evidence, verdict: Verdict) -> None:
    for log in evidence.logs.values():
        placed = [sent for sent in log if sent.offsets]
        acknowledged = Floor((sent.acknowledged_at, min(sent.offsets)) for sent in placed)
        for sent in placed:
            floor = acknowledged.before(sent.send.at)
            verdict.examined[Kind.REAL_TIME_ORDER] += floor >= 0
            if min(sent.offsets) < floor:
                message = f"{sent} was sent after offset {floor} had been acknowledged"
                verdict.flag(Kind.REAL_TIME_ORDER, message)


def check_polls(evidence: Evidence, verdict: Verdict) -> None:
    due = {
        (partition, read_committed): _offsets_due(evidence, partition, read_committed)
        for partition in evidence.logs
        for read_committed in (False, True)
    }
    positions: dict[tuple[str, Partition], int | None] = {}
    for event in evidence.history.events:
        match event:
            case Seek():
                positions[event.client, event.partition] = event.offset
            case PositionLost():
                positions[event.client, event.partition] = None
            case Assigned():
                positions.update({(event.client, given): None for given in event.partitions})
            case Poll() if event.records and evidence.keeps_records(event.partition):
                position = positions.get((event.client, event.partition))
                offsets = due.get((event.partition, event.read_committed), [])
                _check_poll(evidence, verdict, event, position, offsets)
                positions[event.client, event.partition] = event.records[-1].offset + 1


def _offsets_due(evidence: Evidence, partition: Partition, read_committed: bool) -> list[int]:
    """The offsets that some reader has shown to hold a record, which no other may then pass."""
    log = evidence.logs[partition]
    if partition.topic in evidence.promises.compacted:
        log = lasting_records(log)
    if read_committed:
        log = [sent for sent in log if sent.is_owed]
    return sorted(min(sent.offsets) for sent in log if sent.read_at < NEVER)


def _check_poll(
    evidence: Evidence, verdict: Verdict, poll: Poll, position: int | None, due: list[int]
) -> None:
    start = evidence.highest_start(poll.partition, poll.at)
    for record in poll.records:
        if position is not None:
            verdict.examined[Kind.BROKEN_POLL] += 1
            if record.offset != position:
                move = f"{poll.client} went from {position} to {record.offset} of {poll.partition}"
                index = bisect_left(due, max(position, start))
                if record.offset < position:
                    verdict.flag(Kind.BROKEN_POLL, f"{move}, backwards")
                elif index < len(due) and due[index] < record.offset:
                    verdict.flag(Kind.BROKEN_POLL, f"{move}, past the record at {due[index]}")
        position = record.offset + 1
