"""No producer is fenced, or told that its sequence is broken, without cause."""

import re

from faults.checks.evidence import Evidence
from faults.checks.verdict import Kind, Verdict
from faults.history import (
    EndTransaction,
    Fault,
    InitializationFailed,
    Initialized,
    Partition,
    Result,
)

_OUT_OF_SEQUENCE = re.compile(
    r"OutOfOrderSequenceException|UnknownProducerIdException"
    r"|(OUT_OF_ORDER_SEQUENCE_NUMBER|UNKNOWN_PRODUCER_ID):"
    # Unless it is fatal, librdkafka only means that the batch before has failed.
    r"|FATAL,code=(OUT_OF_ORDER_SEQUENCE_NUMBER|UNKNOWN_PRODUCER_ID)"
)
_DISOWNED = re.compile(
    r"(ProducerFenced|InvalidProducerEpoch|InvalidTxnState|InvalidPidMapping)Exception"
    r"|PRODUCER_FENCED|INVALID_(PRODUCER_EPOCH|TXN_STATE|PRODUCER_ID_MAPPING)"
    r"|code=_(FENCED|FATAL)"
)
_STRAY_REQUEST_NS = 10_000_000_000
"""How long a request that was given up on may take to arrive, once nothing holds it up."""


def check_refusals(evidence: Evidence, verdict: Verdict) -> None:
    """Only a client's first counts, as that may bring on the others."""
    refusals: dict[str, Result] = {}
    for result in evidence.history.of(Result):
        if _OUT_OF_SEQUENCE.search(result.error) or _DISOWNED.search(result.error):
            refusals.setdefault(result.client, result)
    starts = {start.client: start for start in evidence.history.of(Initialized)}
    for client, refusal in refusals.items():
        verdict.examined[Kind.NEEDLESS_REFUSAL] += 1
        excuse = None
        if (start := starts.get(client)) and start.transactional_id:
            since = _earliest_opening(evidence, start, refusal)
            has_timed_out = refusal.at - since >= evidence.promises.transaction_timeout_ns
            attempts = _initializations(evidence, start.transactional_id, refusal.at)
            if has_timed_out or any(it is not start and it.at > start.began for it in attempts):
                continue
            if any(_may_land_after(evidence, attempt, since) for attempt in attempts):
                excuse = "a late copy of an InitProducerId fences the producer"
        if _OUT_OF_SEQUENCE.search(refusal.error) and _may_be_unknown(evidence, client):
            excuse = "a log takes any sequence from a producer that it does not know"
        message = f"{client} was refused {refusal.id}: {refusal.error}"
        verdict.flag(Kind.NEEDLESS_REFUSAL, message, excuse)


def _earliest_opening(evidence: Evidence, start: Initialized, refusal: Result) -> int:
    """A late request of one transaction may open the next, so that counts from the other's end."""
    ends = (
        end.at
        for end in evidence.history.of(EndTransaction)
        if end.client == start.client and evidence.succeeded_at(end) < refusal.at
    )
    return max(ends, default=start.began)


def _initializations(
    evidence: Evidence, transactional_id: str, before: int
) -> list[Initialized | InitializationFailed]:
    attempts: list[Initialized | InitializationFailed] = [*evidence.history.of(Initialized)]
    attempts += evidence.history.of(InitializationFailed)
    return [it for it in attempts if it.transactional_id == transactional_id and it.began < before]


def _may_land_after(
    evidence: Evidence, attempt: Initialized | InitializationFailed, time: int
) -> bool:
    is_prompt = attempt.at - attempt.began < evidence.promises.request_timeout_ns
    if isinstance(attempt, Initialized) and is_prompt:
        return False
    # TCP doubles its wait, so it may be silent after a cut for as long again.
    resent = (
        2 * fault.at - attempt.began
        for fault in evidence.history.of(Fault)
        if fault.hides_elections and fault.began <= attempt.at and attempt.began <= fault.at
    )
    return max([attempt.at, *resent]) + _STRAY_REQUEST_NS > time


def _may_be_unknown(evidence: Evidence, client: str) -> bool:
    """Whether a send failed in a log that had none of the client's, so that a later one got in."""
    highest: dict[Partition, int] = {}
    for sent in (sent for sent in evidence.sent.values() if sent.send.client == client):
        partition = sent.send.partition
        last = highest.get(partition, -1) if evidence.keeps_records(partition) else -1
        if sent.outcome == "ok":
            highest[partition] = max([last, *sent.offsets])
        elif last < evidence.highest_start(partition):
            return True
    return False
