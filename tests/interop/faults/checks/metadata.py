"""Acknowledged changes last, what was deleted stays so, and no producer id is given out twice."""

from collections import defaultdict

from faults.checks.evidence import Evidence
from faults.checks.floor import NEVER, Floor
from faults.checks.register import Register, Write
from faults.checks.verdict import Kind, Verdict
from faults.history import Change, DeleteRecords, Described, Initialized, Partition, Poll


def check_changes_last(evidence: Evidence, verdict: Verdict) -> None:
    writes: dict[str, list[Write]] = defaultdict(list)
    for change in evidence.history.of(Change):
        if evidence.outcome(change) != "failed":
            landed, succeeded = evidence.landed_by(change), evidence.succeeded_at(change)
            writes[change.subject].append(
                Write(change.value, change.at, landed, change.at, succeeded)
            )
    registers = {subject: Register(its_writes) for subject, its_writes in writes.items()}
    unread = {
        subject
        for subject, its_writes in writes.items()
        if any(write.binding_from < NEVER for write in its_writes)
    }
    for read in evidence.history.of(Described):
        register = registers.get(read.subject) or Register([])
        if read.final:
            verdict.examined[Kind.LOST_METADATA] += read.subject in unread
            unread.discard(read.subject)
        found = f"{read.subject} is {read.value}"
        if not register.was_written(read.value, read.at):
            verdict.flag(Kind.LOST_METADATA, f"{found}, which nobody had set")
        elif read.final and register.was_overwritten(read.value, read.began, read.at):
            verdict.flag(Kind.LOST_METADATA, f"{found}, which an acknowledged change had replaced")
    for subject in sorted(unread):
        verdict.cannot_tell(Kind.LOST_METADATA, f"{subject} was not described at the end")


def check_deleted_topics(evidence: Evidence, verdict: Verdict) -> None:
    """A creation that succeeds proves a deletion as well as the deletion's own answer does."""
    steps: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for change in evidence.history.of(Change):
        steps[change.subject].append((evidence.succeeded_at(change), change.at))
    deletions = {topic: Floor(steps[f"topic/{topic}"]) for topic in evidence.deleted_topics}
    for read in evidence.reads():
        deleted = deletions.get(read.partition.topic)
        if deleted is None or (asked := deleted.before(read.began)) == -NEVER:
            continue
        verdict.examined[Kind.LOST_METADATA] += 1
        known = [evidence.sent[record.id] for record in read.records if record.id in evidence.sent]
        old = [sent for sent in known if min(sent.acknowledged_at, sent.read_at) < asked]
        if not old:
            continue
        # A broker that has not heard of the deletion serves the old log, but never with the new.
        since = evidence.out_of_touch_since(read.at) or read.began
        heard_of = deleted.before(since - evidence.promises.election_news_ns)
        is_stale = (
            isinstance(read, Poll)
            and all(sent.send.at < asked for sent in known)
            and all(sent.send.at > heard_of for sent in old)
        )
        message = f"{read.client} read {old[0]} after its topic was deleted"
        excuse = "a broker may not have known of a deletion" if is_stale else None
        verdict.flag(Kind.LOST_METADATA, message, excuse)


def check_deleted_records(evidence: Evidence, verdict: Verdict) -> None:
    deleted: dict[Partition, int] = defaultdict(int)
    for deletion in evidence.history.of(DeleteRecords):
        if evidence.outcome(deletion) == "ok" and evidence.keeps_records(deletion.partition):
            deleted[deletion.partition] = max(deleted[deletion.partition], deletion.offset)
    for partition, offset in deleted.items():
        for read in evidence.final_reads[partition]:
            verdict.examined[Kind.LOST_METADATA] += 1
            if read.start < offset:
                message = (
                    f"replica {read.replica} of {partition} starts at {read.start}, "
                    f"though the records before {offset} were deleted"
                )
                verdict.flag(Kind.LOST_METADATA, message)


def check_producer_ids(evidence: Evidence, verdict: Verdict) -> None:
    holders: dict[int, str] = {}
    for start in evidence.history.of(Initialized):
        if start.producer_id is None or start.producer_id < 0:
            continue
        verdict.examined[Kind.LOST_METADATA] += 1
        holder = start.transactional_id or start.client
        first = holders.setdefault(start.producer_id, holder)
        if first != holder:
            message = f"producer id {start.producer_id} went to {first} and to {holder}"
            verdict.flag(Kind.LOST_METADATA, message)
