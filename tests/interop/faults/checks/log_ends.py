"""The latest offset does not fall, and no consumer loses its place without cause."""

from collections import defaultdict

from faults.checks.evidence import Evidence, Sent
from faults.checks.floor import Floor
from faults.checks.verdict import Kind, Verdict
from faults.history import LatestOffset, Partition, Poll, PositionLost, SettledPartition


def check_latest_offsets(evidence: Evidence, verdict: Verdict) -> None:
    answers: dict[Partition, list[LatestOffset]] = defaultdict(list)
    for answer in evidence.history.of(LatestOffset):
        if evidence.keeps_records(answer.partition):
            answers[answer.partition].append(answer)
    for partition, its_answers in answers.items():
        leaders = _Leaders(evidence, partition, its_answers)
        floors = {
            read_committed: _floor(evidence.logs.get(partition, []), its_answers, read_committed)
            for read_committed in (False, True)
        }
        for answer in its_answers:
            floor = floors[answer.read_committed]
            reached = floor.before(answer.began)
            verdict.examined[Kind.LATEST_OFFSET_FALLS] += reached > 0
            if answer.offset >= reached:
                continue
            name = "last stable offset" if answer.read_committed else "high watermark"
            message = (
                f"node {answer.node} said in epoch {answer.leader_epoch} that the {name} "
                f"of {partition} is {answer.offset}, after it had reached {reached}"
            )
            is_stale = leaders.may_be_replaced(answer, floor)
            excuse = "a leader may not have known that it was replaced" if is_stale else None
            verdict.flag(Kind.LATEST_OFFSET_FALLS, message, excuse)


def _floor(log: list[Sent], answers: list[LatestOffset], read_committed: bool) -> Floor:
    """What the high watermark, or the last stable offset, was known to have reached."""
    steps: list[tuple[float, float]] = [
        (answer.at, answer.offset)
        for answer in answers
        if answer.read_committed or not read_committed
    ]
    for sent in log:
        if sent.offsets and not read_committed:
            steps.append((min(sent.acknowledged_at, sent.read_at), min(sent.offsets) + 1))
        elif sent.offsets and sent.transaction:
            steps.append((sent.shown_at, min(sent.offsets) + 1))
    return Floor(steps)


class _Leaders:
    """What the answers about one partition tell of its leader epochs."""

    def __init__(
        self, evidence: Evidence, partition: Partition, answers: list[LatestOffset]
    ) -> None:
        self._evidence = evidence
        self._answers = answers
        settled = evidence.history.of(SettledPartition)
        epochs = [it.leader_epoch or 0 for it in settled if it.partition == partition]
        self._last_epoch = max(epochs + [answer.leader_epoch for answer in answers])
        log = evidence.logs.get(partition, [])
        self._last_send_below = Floor((min(it.offsets), it.send.at) for it in log if it.offsets)

    def may_be_replaced(self, answer: LatestOffset, floor: Floor) -> bool:
        """Such a leader stands still where it was when it last had news."""
        if self._knew_better(answer):
            return False
        since = self._evidence.out_of_touch_since(answer.at, answer.node)
        last_news = answer.began if since is None else min(since, answer.began)
        return answer.offset >= floor.before(last_news - self._evidence.promises.election_news_ns)

    def _knew_better(self, answer: LatestOffset) -> bool:
        """It led to the end, committed a later send, knew a later epoch, or is behind its past."""
        epoch = answer.leader_epoch
        highest = max(other.offset for other in self._answers if other.leader_epoch == epoch)
        earlier = [other for other in self._answers if other.at < answer.began]
        return (
            epoch >= self._last_epoch
            or self._last_send_below.before(highest) > answer.at
            or any(other.node == answer.node and other.leader_epoch > epoch for other in earlier)
            or any(
                other.leader_epoch <= epoch and other.offset > answer.offset
                for other in earlier
                if other.read_committed or not answer.read_committed
            )
        )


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
            is_misled = _may_have_gone_back(evidence, notice)
            excuse = "a client may have gone back to a replaced leader" if is_misled else None
            verdict.flag(Kind.SPURIOUS_RESET, message, excuse)


def _may_have_gone_back(evidence: Evidence, notice: PositionLost) -> bool:
    """Whether a node that was out of touch led about then, in an epoch that was not the last."""
    answers = [it for it in evidence.history.of(LatestOffset) if it.partition == notice.partition]
    last_epoch = max((answer.leader_epoch for answer in answers), default=0)
    return notice.client.startswith(evidence.promises.forgetful_clients) and any(
        answer.leader_epoch < last_epoch
        and evidence.out_of_touch_since(answer.at, answer.node) is not None
        for answer in answers
        if abs(answer.at - notice.at) <= evidence.promises.election_news_ns
    )
