"""The fault campaign's check of the errors that end a producer."""

import pytest

from faults.checks import Kind
from faults.checks.story import LEFT, RIGHT, Story
from faults.history import DeleteRecords, Fault, InitializationFailed, Initialized, Result

NEEDLESS = {Kind.NEEDLESS_REFUSAL}
CAUGHT: tuple[set[Kind], set[Kind]] = (NEEDLESS, set())
EXCUSED: tuple[set[Kind], set[Kind]] = (set(), NEEDLESS)
SOUND: tuple[set[Kind], set[Kind]] = (set(), set())

OUT_OF_SEQUENCE = [
    "org.apache.kafka.common.errors.OutOfOrderSequenceException: producer 3 sent sequence 9",
    'send: KafkaError{FATAL,code=OUT_OF_ORDER_SEQUENCE_NUMBER,val=45,str="desynchronization"}',
    "OUT_OF_ORDER_SEQUENCE_NUMBER: The broker received an out of order sequence number.",
]
FENCED = [
    "org.apache.kafka.common.errors.InvalidProducerEpochException: producer 3 sent epoch 1",
    "end: org.apache.kafka.common.errors.ProducerFencedException: There is a newer producer",
    'end: KafkaError{FATAL,code=_FENCED,val=-144,str="Failed to end transaction"}',
    "INVALID_PRODUCER_EPOCH: Producer attempted an operation with an old epoch.",
    "end: PRODUCER_FENCED: There is a newer producer with the same transactionalId",
    "end: INVALID_TXN_STATE: The producer attempted a transactional operation in an invalid state.",
]
HARMLESS = [
    'KafkaError{code=OUT_OF_ORDER_SEQUENCE_NUMBER,val=45,str="skipped sequence numbers"}',
    'KafkaError{code=FENCED_LEADER_EPOCH,val=74,str="Broker: Leader epoch is older"}',
    "commit: FENCED_MEMBER_EPOCH: The member epoch is fenced by the group coordinator.",
    "end: org.apache.kafka.common.errors.TimeoutException: Timeout expired",
    "send: the library's process has ended",
]


def judged(story: Story) -> tuple[set[Kind], set[Kind]]:
    promises = {"transaction_timeout_ns": 8_000_000_000}
    return story.found(**promises), story.tolerated(**promises)


def start(story: Story, client: str = "producer", seconds: int = 0) -> None:
    began = story.now
    story.wait(seconds)
    story.add(Initialized, client=client, transactional_id="id", began=began + 1)


@pytest.mark.parametrize("error", OUT_OF_SEQUENCE + FENCED + HARMLESS)
def test_a_log_that_disowns_an_idempotent_producer_is_caught(error: str) -> None:
    story = Story()
    log = story.send_each("a")
    story.refuse("b", error)
    story.finish(*log)
    assert judged(story) == (SOUND if error in HARMLESS else CAUGHT)


@pytest.mark.parametrize("why", ["first send", "deleted"])
def test_a_log_that_does_not_know_a_producer_may_break_its_sequence(why: str) -> None:
    story = Story()
    story.send("a", 0, partition=RIGHT if why == "first send" else LEFT)
    story.call(DeleteRecords, "ok" if why == "deleted" else "failed", partition=LEFT, offset=1)
    story.refuse("b", OUT_OF_SEQUENCE[0])
    story.finish(start=int(why == "deleted"))
    story.finish(*[(0, "a")] if why == "first send" else [], partition=RIGHT)
    assert judged(story) == EXCUSED


@pytest.mark.parametrize("error", FENCED)
@pytest.mark.parametrize("cause", [None, "successor", "failed successor", "timeout"])
def test_only_a_successor_or_a_timeout_fences_a_producer(cause: str | None, error: str) -> None:
    story = Story()
    start(story, "forerunner")
    start(story)
    story.wait(20)
    story.end("long ago")
    if cause == "successor":
        start(story, "successor")
    elif cause == "failed successor":
        story.add(InitializationFailed, began=story.now, transactional_id="id")
    story.wait(8 if cause == "timeout" else 7)
    story.end("t", None)
    story.add(Result, id="t", client="producer", outcome="unknown", error=error)
    assert judged(story) == (SOUND if cause else CAUGHT)


@pytest.mark.parametrize("stray", ["failed", "slow"])
@pytest.mark.parametrize(
    ("waited", "is_cut", "expected"),
    [(1, False, EXCUSED), (15, False, CAUGHT), (15, True, EXCUSED)],
)
def test_a_late_initialization_excuses_a_fence_for_a_while(
    stray: str, waited: int, is_cut: bool, expected: tuple[set[Kind], set[Kind]]
) -> None:
    story = Story()
    if stray == "failed":
        story.wait(6)
        story.add(InitializationFailed, began=0, transactional_id="id")
    start(story, seconds=6 if stray == "slow" else 0)
    story.add(Fault, began=0, name="fault", hides_elections=is_cut)
    story.wait(waited)
    story.end("before")
    story.refuse("a", FENCED[0], transaction="t")
    story.finish()
    assert judged(story) == expected
