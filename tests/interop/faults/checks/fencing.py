"""A transactional id has one producer at a time, and a group's partition one member."""

from collections import defaultdict

from faults.checks.evidence import Evidence
from faults.checks.floor import NEVER, Floor
from faults.checks.verdict import Kind, Verdict
from faults.history import Assigned, Commit, EndTransaction, Initialized, Partition, Send


def check_fenced_producers(evidence: Evidence, verdict: Verdict) -> None:
    """Of two initializations that overlap, either may have won, so neither counts as fencing."""
    steps: dict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for start in evidence.history.of(Initialized):
        steps[start.transactional_id].append((start.at, start.began))
    newest_began = {name: Floor(starts) for name, starts in steps.items()}
    started: dict[str, Initialized] = {}
    for event in evidence.history.events:
        match event:
            case Initialized(transactional_id=str()):
                started[event.client] = event
                continue
            case Send(transaction=str()):
                shown = evidence.sent[event.id].shown_at < NEVER
                succeeded = shown or evidence.outcome(event) == "ok"
            case Commit(transaction=str()):
                succeeded = evidence.outcome(event) == "ok"
            case EndTransaction(commit=True):
                # A library commits an empty transaction without asking the broker.
                transaction = evidence.transactions[event.id]
                is_empty = not transaction.sent and not transaction.commits
                succeeded = transaction.has_committed and not is_empty
            case _:
                continue
        own = started.get(event.client)
        if own and newest_began[own.transactional_id].before(event.at) > own.at:
            verdict.examined[Kind.FENCED_SUCCESS] += 1
            if succeeded:
                message = (
                    f"{type(event).__name__} {event.id} of {event.client} succeeded, "
                    f"though {own.transactional_id} had a newer producer"
                )
                verdict.flag(Kind.FENCED_SUCCESS, message)


def check_past_generations(evidence: Evidence, verdict: Verdict) -> None:
    newest: dict[str, int] = defaultdict(int)
    for event in evidence.history.events:
        if isinstance(event, Assigned) and event.generation is not None:
            newest[event.group] = max(newest[event.group], event.generation)
        elif isinstance(event, Commit) and event.generation is not None:
            # A commit from outside the group has the generation -1.
            if not 0 <= event.generation < newest[event.group]:
                continue
            verdict.examined[Kind.FENCED_SUCCESS] += 1
            if evidence.outcome(event) == "ok":
                message = (
                    f"commit {event.id} of generation {event.generation} succeeded, "
                    f"though {event.group} had reached {newest[event.group]}"
                )
                verdict.flag(Kind.FENCED_SUCCESS, message)


def check_one_owner(evidence: Evidence, verdict: Verdict) -> None:
    owners: dict[tuple[str, int, Partition], str] = {}
    for event in evidence.history.of(Assigned):
        if event.generation is None or event.generation < 0:
            continue
        for partition in event.partitions:
            verdict.examined[Kind.TWO_OWNERS] += 1
            owner = owners.setdefault((event.group, event.generation, partition), event.client)
            if owner != event.client:
                message = (
                    f"generation {event.generation} of {event.group} gave {partition} "
                    f"to {owner} and to {event.client}"
                )
                verdict.flag(Kind.TWO_OWNERS, message)
