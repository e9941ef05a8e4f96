"""A group's offset is the last that was committed, and goes with its transaction's records."""

from collections import defaultdict
from dataclasses import replace

from faults.checks.evidence import Evidence, Transaction
from faults.checks.floor import NEVER
from faults.checks.register import Register, Write
from faults.checks.transactions import is_hidden
from faults.checks.verdict import Kind, Verdict
from faults.history import Commit, FetchedOffset, Partition


def check_committed_offsets(evidence: Evidence, verdict: Verdict) -> None:
    commits: dict[tuple[str, Partition], list[Commit]] = defaultdict(list)
    fetches: dict[tuple[str, Partition], list[FetchedOffset]] = defaultdict(list)
    for commit in evidence.history.of(Commit):
        commits[commit.group, commit.partition].append(commit)
    for fetch in evidence.history.of(FetchedOffset):
        offset = None if fetch.offset is None or fetch.offset < 0 else fetch.offset
        fetches[fetch.group, fetch.partition].append(replace(fetch, offset=offset))
    for group, partition in sorted(commits.keys() | fetches.keys()):
        if partition.topic in evidence.deleted_topics:
            continue
        its_commits, its_fetches = commits[group, partition], fetches[group, partition]
        _check_fetches(evidence, verdict, its_commits, its_fetches)
        succeeded = [it.at for it in its_commits if evidence.outcome(it) == "ok"]
        if succeeded and all(fetch.began < succeeded[-1] for fetch in its_fetches):
            reason = f"the offset of {group} in {partition} was not fetched after its last commit"
            verdict.cannot_tell(Kind.WRONG_COMMITTED_OFFSET, reason)


def _check_fetches(
    evidence: Evidence, verdict: Verdict, commits: list[Commit], fetches: list[FetchedOffset]
) -> None:
    direct: list[Write] = []
    pending: list[tuple[Transaction, Write]] = []
    for commit in commits:
        if evidence.outcome(commit) == "failed":
            continue
        succeeded = evidence.succeeded_at(commit)
        write = Write(commit.offset, commit.at, evidence.landed_by(commit), commit.at, succeeded)
        if commit.transaction is None:
            direct.append(write)
            continue
        transaction = evidence.transactions[commit.transaction]
        if transaction.commit_asked is not None and transaction.fate != "aborted":
            binding = max(succeeded, transaction.committed_by)
            write = replace(write, readable_from=transaction.commit_asked, binding_from=binding)
            pending.append((transaction, write))

    # A transaction's offsets show once its marker arrives, which only a stable fetch waits for.
    unbound = [replace(write, binding_from=NEVER) for _, write in pending]
    plain = Register(direct + unbound, ((fetch.at, fetch.offset) for fetch in fetches))
    stable = Register(direct + [write for _, write in pending])
    whole = Register(direct + [write for it, write in pending if not _lacks_records(evidence, it)])

    for fetch in fetches:
        offset, span = fetch.offset, (fetch.began, fetch.at)
        verdict.examined[Kind.WRONG_COMMITTED_OFFSET] += bool(commits) and commits[0].at < fetch.at
        got = f"{fetch.client} fetched {offset} for {fetch.group} in {fetch.partition}"
        if not plain.was_written(offset, fetch.at):
            message = f"{got}, which nobody had committed"
            verdict.flag(Kind.WRONG_COMMITTED_OFFSET, message)
        elif not whole.was_written(offset, fetch.at):
            message = f"{got}, from a transaction whose records do not show"
            verdict.flag(Kind.TORN_TRANSACTION, message)
        elif plain.was_overwritten(offset, *span):
            verdict.flag(Kind.WRONG_COMMITTED_OFFSET, f"{got}, which had been replaced")
        elif fetch.stable and stable.was_overwritten(offset, *span):
            message = f"{got}, which a committed transaction had replaced"
            verdict.flag(Kind.TORN_TRANSACTION, message)


def _lacks_records(evidence: Evidence, transaction: Transaction) -> bool:
    return any(is_hidden(evidence, sent) for sent in transaction.sent)
