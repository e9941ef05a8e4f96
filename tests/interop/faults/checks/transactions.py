"""A transaction shows whole or not at all, and not before its commit."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import NEVER
from faults.checks.verdict import Kind, Verdict
from faults.history import Poll


def check_aborted_reads(evidence: Evidence, verdict: Verdict) -> None:
    for sent in evidence.sent.values():
        if sent.outcome == "failed":
            why = "its send failed"
        elif sent.transaction and sent.transaction.fate == "aborted":
            why = f"transaction {sent.transaction.id} did not commit"
        else:
            continue
        verdict.examined[Kind.ABORTED_READ] += 1
        if sent.shown_at < NEVER:
            verdict.flag(Kind.ABORTED_READ, f"{sent} was read, though {why}")


def check_precommitted_reads(evidence: Evidence, verdict: Verdict) -> None:
    """A transaction polls before it asks to commit, so this covers a sight of its own writes."""
    for transaction in evidence.transactions.values():
        asked = transaction.commit_asked
        for sent in transaction.sent:
            if sent.shown_at == NEVER or asked is None:
                continue
            verdict.examined[Kind.PRECOMMITTED_READ] += 1
            if sent.shown_at < asked:
                message = f"{sent} was read before transaction {transaction.id} asked to commit"
                verdict.flag(Kind.PRECOMMITTED_READ, message)


def check_dependency_cycles(evidence: Evidence, verdict: Verdict) -> None:
    """Only write-read edges count: transactions' writes interleave, so others make legal cycles."""
    read_from: dict[str, set[str]] = defaultdict(set)
    for poll in evidence.history.of(Poll):
        if poll.transaction is None or not poll.read_committed:
            continue
        for record in poll.records:
            sent = evidence.sent.get(record.id)
            if sent and sent.transaction:
                read_from[poll.transaction].add(sent.transaction.id)
    verdict.examined[Kind.DEPENDENCY_CYCLE] += len(read_from)
    graph = {reader: writers - {reader} for reader, writers in read_from.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        verdict.flag(Kind.DEPENDENCY_CYCLE, f"each was read by the next: {cycle}")


def check_atomic_records(evidence: Evidence, verdict: Verdict) -> None:
    """A transaction's offsets are held against its records with the groups' checks."""
    for transaction in evidence.transactions.values():
        if transaction.commit_asked is not None:
            parts = len(transaction.sent) + len(transaction.commits)
            verdict.examined[Kind.TORN_TRANSACTION] += parts > 1
        shown = next((sent for sent in transaction.sent if sent.shown_at < NEVER), None)
        hidden = next((sent for sent in transaction.sent if is_hidden(evidence, sent)), None)
        if shown and hidden:
            message = f"transaction {transaction.id} shows {shown}, and not {hidden}"
            verdict.flag(Kind.TORN_TRANSACTION, message)


def is_hidden(evidence: Evidence, sent: Sent) -> bool:
    """Whether the final reads would have shown this record, had its transaction committed."""
    partition = sent.send.partition
    return (
        sent.outcome == "ok"
        and sent.shown_at == NEVER
        and evidence.keeps_records(partition)
        and partition.topic not in evidence.promises.compacted
        and bool(evidence.final_reads[partition])
        and min(sent.offsets, default=0) >= evidence.highest_start(partition)
    )
