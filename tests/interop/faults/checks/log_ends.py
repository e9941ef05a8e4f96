"""The latest offset does not fall, and no consumer loses its place without cause."""

from collections import defaultdict
from dataclasses import replace

from faults.checks.evidence import Evidence
from faults.checks.floor import Floor
from faults.checks.verdict import Kind, Verdict
from faults.history import LatestOffset, Partition, Poll, PositionLost, SettledPartition


def check_latest_offsets(evidence: Evidence, verdict: Verdict) -> None:
    answers: dict[Partition, list[LatestOffset]] = defaultdict(list)
    for answer in evidence.history.of(LatestOffset):
        if evidence.keeps_records(answer.partition):
            is_unknown = answer.leader_epoch is None or answer.leader_epoch < 0
            known = replace(answer, leader_epoch=None) if is_unknown else answer
            answers[answer.partition].append(known)
    last_epochs = {it.partition: it.leader_epoch for it in evidence.history.of(SettledPartition)}
    for partition, all_answers in answers.items():
        for read_committed in (False, True):
            floors = _Floors(evidence, partition, all_answers, read_committed)
            for answer in all_answers:
                if answer.read_committed != read_committed:
                    continue
                floor = floors.overall.before(answer.began)
                verdict.examined[Kind.LATEST_OFFSET_FALLS] += floor > 0
                if answer.offset < floor:
                    name = "last stable offset" if read_committed else "high watermark"
                    message = (
                        f"{answer.client} was told in epoch {answer.leader_epoch} that the {name} "
                        f"of {partition} is {answer.offset}, after it had reached {floor}"
                    )
                    is_stale = _may_be_replaced(
                        evidence, answer, floors, last_epochs.get(partition)
                    )
                    excuse = "a replaced leader may not have known" if is_stale else None
                    verdict.flag(Kind.LATEST_OFFSET_FALLS, message, excuse)


class _Floors:
    """What one kind of latest offset was known to have reached, at all and in each leader epoch."""

    def __init__(
        self,
        evidence: Evidence,
        partition: Partition,
        answers: list[LatestOffset],
        read_committed: bool,
    ) -> None:
        steps: list[tuple[float, float]] = []
        by_epoch: dict[int | None, list[tuple[float, float]]] = defaultdict(list)
        for answer in answers:
            if answer.read_committed or not read_committed:
                steps.append((answer.at, answer.offset))
                by_epoch[answer.leader_epoch].append(steps[-1])
        for sent in evidence.logs.get(partition, []):
            if not sent.offsets:
                continue
            if not read_committed:
                steps.append((min(sent.acknowledged_at, sent.read_at), min(sent.offsets) + 1))
            elif sent.transaction:
                steps.append((sent.shown_at, min(sent.offsets) + 1))
        self.overall = Floor(steps)
        self.by_epoch = {epoch: Floor(its_steps) for epoch, its_steps in by_epoch.items()}


def _may_be_replaced(
    evidence: Evidence, answer: LatestOffset, floors: _Floors, last_epoch: int | None
) -> bool:
    """Such a leader stands still where it was when it last had news, and does not go back."""
    epoch = answer.leader_epoch
    since = evidence.out_of_touch_since(answer.at)
    if epoch is None and since is None:
        return False
    goes_back = answer.offset < floors.by_epoch[epoch].before(answer.began)
    if epoch is not None and (epoch == last_epoch or goes_back):
        return False
    last_news = answer.began if since is None else min(since, answer.began)
    return answer.offset >= floors.overall.before(last_news - evidence.promises.election_news_ns)


def check_lost_positions(evidence: Evidence, verdict: Verdict) -> None:
    notices = evidence.history.of(PositionLost)
    verdict.examined[Kind.SPURIOUS_RESET] += len(evidence.history.of(Poll)) + len(notices)
    for notice in notices:
        start = evidence.highest_start(notice.partition, notice.at)
        is_deleted = notice.reason == "out_of_range" and (notice.offset or 0) < start
        if evidence.keeps_records(notice.partition) and not is_deleted:
            message = (
                f"{notice.client} was told {notice.reason} at {notice.offset} of "
                f"{notice.partition}, which can start no later than {start}"
            )
            verdict.flag(Kind.SPURIOUS_RESET, message)
