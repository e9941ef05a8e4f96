"""A group that consumes, transforms and produces makes one output of each input."""

from collections import defaultdict

from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import NEVER
from faults.checks.verdict import Kind, Verdict
from faults.history import FetchedOffset, Partition


def check_exactly_once(evidence: Evidence, verdict: Verdict) -> None:
    """A group starts at the beginning, and has consumed all below the offsets it has committed."""
    consumed: dict[str, dict[Partition, int]] = defaultdict(dict)
    for fetch in evidence.history.of(FetchedOffset):
        consumed[fetch.group][fetch.partition] = fetch.offset or 0
    for group, attempts in _attempts_by_group(evidence).items():
        for source, tried in attempts.items():
            outputs = [sent for sent in tried if _is_output(sent)]
            if len(outputs) > 1:
                message = f"{group} made {' and '.join(map(str, outputs))} of {source}"
                verdict.flag(Kind.NOT_EXACTLY_ONCE, message)
        for partition, position in consumed[group].items():
            start = evidence.highest_start(partition)
            for sent in evidence.logs.get(partition, []):
                if not sent.is_owed or not start <= min(sent.offsets, default=NEVER) < position:
                    continue
                verdict.examined[Kind.NOT_EXACTLY_ONCE] += 1
                tried = attempts.get(sent.send.id, [])
                if not any(map(_is_output, tried)):
                    message = f"{group} has reached {position}, and made nothing of {sent}"
                    verdict.flag(Kind.NOT_EXACTLY_ONCE, message)


def _is_output(sent: Sent) -> bool:
    has_committed = sent.transaction is not None and sent.transaction.has_committed
    return sent.shown_at < NEVER or (has_committed and sent.outcome == "ok")


def _attempts_by_group(evidence: Evidence) -> dict[str, dict[str, list[Sent]]]:
    """By group and input. A client works for the group whose offsets its transactions commit."""
    groups = {
        commit.client: commit.group
        for transaction in evidence.transactions.values()
        for commit in transaction.commits
    }
    attempts: dict[str, dict[str, list[Sent]]] = defaultdict(lambda: defaultdict(list))
    for sent in evidence.sent.values():
        if sent.send.source is not None and sent.send.client in groups:
            attempts[groups[sent.send.client]][sent.send.source].append(sent)
    return attempts
