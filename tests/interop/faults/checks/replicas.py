"""All replicas of a partition end up alike."""

from collections import defaultdict
from itertools import pairwise

from faults.checks.compaction import last_by_key
from faults.checks.evidence import Evidence
from faults.checks.verdict import Kind, Verdict
from faults.history import FinalRead, Partition, Record, ReplicaFiles, SettledPartition


def check_served_alike(evidence: Evidence, verdict: Verdict) -> None:
    alike: dict[tuple[Partition, bool], list[FinalRead]] = defaultdict(list)
    for read in evidence.history.of(FinalRead):
        if read.partition.topic not in evidence.deleted_topics:
            alike[read.partition, read.read_committed].append(read)
    for reads in alike.values():
        for earlier, later in pairwise(reads):
            verdict.examined[Kind.REPLICAS_DIFFER] += earlier.replica != later.replica
            if difference := _difference(evidence, earlier, later):
                message = (
                    f"only one of replicas {earlier.replica} and {later.replica} of "
                    f"{later.partition} has {min(difference)}, of {len(difference)} such records"
                )
                verdict.flag(Kind.REPLICAS_DIFFER, message)


def check_every_replica_was_read(evidence: Evidence, verdict: Verdict) -> None:
    settled = {it.partition: it for it in evidence.history.of(SettledPartition)}
    for partition, state in settled.items():
        if partition.topic in evidence.deleted_topics:
            continue
        read = {read.replica for read in evidence.final_reads[partition]}
        if read and (unread := set(state.replicas) - read):
            reason = f"replicas {sorted(unread)} of {partition} were not read"
            verdict.cannot_tell(Kind.REPLICAS_DIFFER, reason)


def check_stored_alike(evidence: Evidence, verdict: Verdict) -> None:
    digests: dict[Partition, dict[int, str]] = defaultdict(dict)
    for files in evidence.history.of(ReplicaFiles):
        digests[files.partition][files.replica] = files.digest
    for partition, by_replica in digests.items():
        verdict.examined[Kind.REPLICAS_DIFFER] += len(by_replica) - 1
        if len(set(by_replica.values())) > 1:
            verdict.flag(Kind.REPLICAS_DIFFER, f"the segments of {partition} are {by_replica}")


def _difference(evidence: Evidence, earlier: FinalRead, later: FinalRead) -> set[Record]:
    """Between two reads the start may move, and a write that was given up on may yet land."""
    if later.partition.topic not in evidence.promises.compacted:
        differing = set(earlier.records) ^ set(later.records)
    elif later.read_committed:
        first, second = last_by_key(evidence, earlier), last_by_key(evidence, later)
        rewritten = {key for key, record in second.items() if record.offset >= earlier.end}
        differing = {
            record
            for key, record in first.items() ^ second.items()
            if key not in rewritten and not evidence.sent[record.id].send.tombstone
        }
    else:
        # Each replica drops aborted records in its own time.
        return set()
    start = max(earlier.start, later.start)
    return {record for record in differing if start <= record.offset < earlier.end}
