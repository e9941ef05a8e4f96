"""Compaction keeps the last value of each key, and revives no deleted key."""

from collections import defaultdict

from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import NEVER
from faults.checks.verdict import Kind, Verdict
from faults.history import FinalRead, MalformedHistoryError, Record


def check_compaction(evidence: Evidence, verdict: Verdict) -> None:
    for partition, log in evidence.logs.items():
        if partition.topic not in evidence.promises.compacted:
            continue
        keys = _by_key(log)
        for read in evidence.final_reads[partition]:
            start = min(read.start, evidence.highest_start(partition))
            found = last_by_key(evidence, read)
            for key, versions in keys.items():
                last = _last_owed([sent for sent in versions if not sent.came_after(read)])
                if last is None or max(last.offsets) < start:
                    continue
                verdict.examined[Kind.BROKEN_COMPACTION] += 1
                if key in found:
                    if found[key].offset >= max(last.offsets):
                        continue
                    problem = f"has the older {found[key].id} at {found[key].offset}"
                elif _may_be_deleted(versions, last):
                    continue
                else:
                    problem = "has none"
                ending = "was deleted by" if last.send.tombstone else "was last set by"
                message = f"key {key} {ending} {last}, and replica {read.replica} {problem}"
                verdict.flag(Kind.BROKEN_COMPACTION, message)


def last_by_key(evidence: Evidence, read: FinalRead) -> dict[str | None, Record]:
    known = (record for record in read.records if record.id in evidence.sent)
    return {evidence.sent[record.id].send.key: record for record in known}


def lasting_records(log: list[Sent]) -> list[Sent]:
    """The records that compaction can never have removed."""
    ends = ((versions, _last_owed(versions)) for versions in _by_key(log).values())
    return [last for versions, last in ends if last and not _may_be_deleted(versions, last)]


def _by_key(log: list[Sent]) -> dict[str, list[Sent]]:
    keys = defaultdict(list)
    for sent in log:
        if sent.send.key is None:
            raise MalformedHistoryError(f"{sent.send.id} went to a compacted topic with no key")
        keys[sent.send.key].append(sent)
    return keys


def _last_owed(versions: list[Sent]) -> Sent | None:
    owed = (sent for sent in versions if sent.is_owed and sent.offsets)
    return max(owed, key=lambda sent: max(sent.offsets), default=None)


def _may_be_deleted(versions: list[Sent], last: Sent) -> bool:
    """A tombstone that nobody saw may have landed, done its work and expired."""
    return any(
        sent.send.tombstone
        and sent.outcome != "failed"
        and (sent.transaction is None or sent.transaction.fate != "aborted")
        and max(sent.offsets, default=NEVER) >= max(last.offsets)
        for sent in versions
    )
