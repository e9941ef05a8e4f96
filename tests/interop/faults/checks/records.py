"""Each record is what was sent, in one place, and stays there."""

from collections import defaultdict

from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import NEVER
from faults.checks.verdict import Kind, Verdict
from faults.history import FinalRead


def check_contents(evidence: Evidence, verdict: Verdict) -> None:
    reported = set()
    for read in evidence.reads():
        verdict.examined[Kind.ALTERED_RECORD] += len(read.records)
        for record in read.records:
            sent = evidence.sent.get(record.id)
            if sent is None or sent.send.at > read.at:
                problem = "nobody had sent"
            elif sent.send.partition != read.partition:
                problem = f"was sent to {sent.send.partition}"
            elif sent.send.digest != record.digest:
                problem = f"was sent with digest {sent.send.digest}"
            else:
                continue
            if (read.partition, record) not in reported:
                reported.add((read.partition, record))
                message = f"{read.client} read {record} from {read.partition}, which {problem}"
                verdict.flag(Kind.ALTERED_RECORD, message)


def check_one_record_per_offset(evidence: Evidence, verdict: Verdict) -> None:
    for partition, log in evidence.logs.items():
        holders: dict[int, list[str]] = defaultdict(list)
        for sent in log:
            for offset in sent.offsets:
                holders[offset].append(sent.send.id)
        verdict.examined[Kind.INCONSISTENT_OFFSET] += len(holders)
        for offset, ids in holders.items():
            if len(ids) > 1:
                message = f"offset {offset} of {partition} has held {' and '.join(ids)}"
                verdict.flag(Kind.INCONSISTENT_OFFSET, message)


def check_one_offset_per_record(evidence: Evidence, verdict: Verdict) -> None:
    for partition, log in evidence.logs.items():
        for sent in log:
            if sent.send.acks != "idempotent" or sent.read_at == NEVER:
                continue
            verdict.examined[Kind.DUPLICATE] += 1
            if len(sent.offsets) > 1:
                is_cut = min(sent.offsets) < evidence.highest_start(partition, sent.acknowledged_at)
                excuse = "a log forgets the producers before its start" if is_cut else None
                verdict.flag(Kind.DUPLICATE, str(sent), excuse)


def check_nothing_is_lost(evidence: Evidence, verdict: Verdict) -> None:
    """Whatever was acknowledged or read is in every final read. Compaction has its own check."""
    for partition, log in evidence.logs.items():
        reads = evidence.final_reads[partition]
        if not reads:
            verdict.cannot_tell(Kind.UNSEEN, f"{partition} has no final read")
        if partition.topic in evidence.promises.compacted:
            continue
        owed = [sent for sent in log if sent.is_owed]
        lacking: dict[Sent, list[FinalRead]] = defaultdict(list)
        for read in reads:
            start = min(read.start, evidence.highest_start(partition))
            held = {record.id for record in read.records}
            for sent in owed:
                if min(sent.offsets, default=0) >= start and not sent.came_after(read):
                    verdict.examined[Kind.LOST_WRITE] += 1
                    verdict.examined[Kind.UNSEEN] += 1
                    if sent.send.id not in held:
                        lacking[sent].append(read)
        last_read = max((max(sent.offsets) for sent in log if sent.read_at < NEVER), default=-1)
        for sent, lacked_by in lacking.items():
            is_passed = sent.read_at < NEVER or min(sent.offsets, default=NEVER) <= last_read
            how = "read" if sent.read_at < NEVER else "acknowledged"
            replicas = [read.replica for read in lacked_by]
            message = f"{sent} was {how}, and the final reads of replicas {replicas} lack it"
            verdict.flag(Kind.LOST_WRITE if is_passed else Kind.UNSEEN, message)
