"""The fault campaign's checks of records: their places, their order, and their survival."""

from pathlib import Path

import pytest

from faults.checks import Kind
from faults.checks.story import GROUP, LEFT, RIGHT, Story
from faults.history import (
    OVERTAKEN,
    DeleteRecords,
    Described,
    Fault,
    History,
    HistoryWriter,
    Initialized,
    MalformedHistoryError,
    NodeExit,
    NodeUsage,
    Outcome,
    Partition,
    PositionLost,
    ReplicaFiles,
    Result,
    Seek,
    SettledGroup,
)

ONLY_LEFT = frozenset({LEFT.topic})
TABLE = Partition("table", 0)


def sound_story() -> Story:
    """Gives every check something to examine, if `TABLE` is compacted."""
    story = Story()
    story.add(Initialized, client="zombie", transactional_id="id", producer_id=7)
    story.add(Initialized, client="producer", transactional_id="id", producer_id=7)
    story.refuse("refused", "PRODUCER_FENCED", client="zombie", transaction="t0")
    inputs = story.send_each("ab", transaction="t1")
    story.end("t1")
    story.latest(3, leader_epoch=0)
    story.assign("consumer", 1)
    story.add(Seek, client="consumer", partition=LEFT, offset=0)
    story.poll(*inputs, transaction="t2")
    story.send("A", 0, partition=RIGHT, transaction="t2", source="a")
    story.send("B", 1, partition=RIGHT, transaction="t2", source="b")
    story.commit(2, transaction="t2")
    story.end("t2")
    story.send("old", 0, partition=TABLE, key="k", client="other")
    story.send("new", 1, partition=TABLE, key="k", client="other")
    story.change("config/left/retention.ms", "5")
    story.add(Fault, began=0, name="pause", hides_elections=True)
    story.add(NodeUsage, node=1, pid=1, memory_bytes=1, descriptors=1)
    story.add(NodeExit, node=1, status=-9, expected=True)
    story.fetch(2)
    story.add(Described, subject="config/left/retention.ms", value="5", final=True)
    story.add(SettledGroup, group=GROUP, state="Empty")
    story.finish(*inputs)
    story.finish((0, "A"), (1, "B"), partition=RIGHT)
    story.finish((1, "new"), partition=TABLE)
    return story


def test_a_sound_history_exercises_every_check_and_shows_nothing() -> None:
    verdict = sound_story().verdict(compacted={TABLE.topic})
    assert (verdict.anomalies, verdict.tolerated) == ([], {})
    assert [kind for kind in Kind if not verdict.examined[kind]] == []


def test_an_empty_history_exercises_no_check() -> None:
    assert Story().verdict().examined == dict.fromkeys(Kind, 0)


@pytest.mark.parametrize(
    ("left_out", "kinds"),
    [
        ("FinalRead", {Kind.UNSEEN}),
        ("FetchedOffset", {Kind.WRONG_COMMITTED_OFFSET}),
        ("Described", {Kind.LOST_METADATA}),
        ("SettledPartition", {Kind.NOT_HEALED}),
        ("SettledGroup", {Kind.NOT_HEALED}),
        ("Send", None),
    ],
)
def test_missing_events_do_not_pass(left_out: str, kinds: set[Kind] | None) -> None:
    story = sound_story()
    story.events = [event for event in story.events if type(event).__name__ != left_out]
    if kinds is None:
        with pytest.raises(MalformedHistoryError, match="follows no invocation"):
            story.verdict()
    else:
        assert story.found(compacted={TABLE.topic}) == kinds


def test_a_replica_that_was_never_read_does_not_pass() -> None:
    story = Story()
    story.read(1, story.send_each("a"))
    story.settle()
    assert story.found() == {Kind.REPLICAS_DIFFER}


def test_files_give_back_all_events_but_one_that_a_kill_cut_short(tmp_path: Path) -> None:
    events = sound_story().events
    for name, share in (("even", events[::2]), ("odd", events[1::2])):
        writer = HistoryWriter(tmp_path, name)
        for event in share:
            writer.write(event)
        writer.close()
    with (tmp_path / "odd.jsonl").open("a") as file:
        file.write('{"type":"Res')
    assert History.read(tmp_path).events == events


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (['{"format":2}'], ":1: expected format 1"),
        (['{"format":1}', '{"type":"Sent","at":1}'], ":2: not a known type"),
        (['{"format":1}', '{"type":"Seek","at":1}'], "missing .* 'partition'"),
        (['{"format":1}', '{"type":"Seek","at":1,"to":2}'], "Seek has no field to"),
        (['{"format":1}', '{"type":"Seek","at":1,"partition":["t","0"]}'], "expected int"),
        (['{"format":1}', '{"type":"Result","at":1,"id":"a","outcome":"yes"}'], "found 'yes'"),
    ],
)
def test_a_malformed_file_is_refused_with_its_cause(
    tmp_path: Path, lines: list[str], cause: str
) -> None:
    (tmp_path / "bad.jsonl").write_text("\n".join(lines) + "\n")
    with pytest.raises(MalformedHistoryError, match=cause):
        History.read(tmp_path)


def test_two_records_at_one_offset_are_caught() -> None:
    story = Story()
    story.send("a", 0, transaction="aborted")
    story.send("b", 0, client="other")
    story.finish((0, "b"))
    assert story.found() == {Kind.INCONSISTENT_OFFSET}


@pytest.mark.parametrize(
    ("acks", "kinds"), [("idempotent", {Kind.DUPLICATE}), ("all", set()), ("1", set())]
)
def test_only_an_idempotent_producer_may_not_duplicate(acks: str, kinds: set[Kind]) -> None:
    story = Story()
    story.send("a", 1, acks=acks)
    story.finish((0, "a"), (1, "a"))
    assert story.found() == kinds


def test_a_retry_may_duplicate_a_record_that_was_deleted_meanwhile() -> None:
    story = Story()
    story.send("a", None, None)
    story.poll((0, "a"))
    story.call(DeleteRecords, partition=LEFT, offset=1)
    story.add(Result, id="a", outcome="ok", offset=1)
    story.finish((1, "a"), start=1)
    assert (story.found(), story.tolerated()) == (set(), {Kind.DUPLICATE})


def test_a_lost_write_is_caught() -> None:
    story = Story()
    story.send_each("ab")
    story.finish((1, "b"))
    assert story.found() == {Kind.LOST_WRITE}


@pytest.mark.parametrize("offset", [1, None, -1])
def test_an_unseen_write_is_caught_also_with_no_offset(offset: int | None) -> None:
    story = Story()
    story.send("a", 0)
    story.send("b", offset)
    story.finish((0, "a"))
    assert story.found() == {Kind.UNSEEN}


@pytest.mark.parametrize("acks", ["0", "1"])
def test_a_weak_acknowledgement_promises_no_record_and_no_offset(acks: str) -> None:
    story = Story()
    story.send_each("ab", acks=acks)
    story.latest(0)
    story.send("c", 0, acks=acks)
    story.finish((0, "c"))
    assert story.found() == set()


@pytest.mark.parametrize(("acks", "outcome"), [("1", "ok"), ("idempotent", "unknown")])
def test_a_record_that_was_read_must_stay(acks: str, outcome: Outcome) -> None:
    story = Story()
    story.send("a", None, outcome, acks=acks)
    story.poll((0, "a"))
    story.finish()
    assert story.found() == {Kind.LOST_WRITE}


@pytest.mark.parametrize("outcome", ["unknown", None])
def test_an_unknown_send_may_land_late_or_never(outcome: Outcome | None) -> None:
    story = Story()
    story.send("late", None, outcome)
    story.send("never", None, outcome)
    story.send("a", 0)
    story.finish((0, "a"), (1, "late"))
    assert story.found() == set()


def test_the_start_moves_only_as_far_as_was_asked() -> None:
    story = Story()
    story.send_each("abc")
    story.call(DeleteRecords, "unknown", partition=LEFT, offset=1)
    story.finish((2, "c"), start=2)
    assert [str(anomaly) for anomaly in story.verdict().anomalies] == [
        "lost write: record b at 1 of left-0 was acknowledged, "
        "and the final reads of replicas [1, 2] lack it"
    ]


def test_a_failed_send_that_shows_is_caught() -> None:
    story = Story()
    story.send("a", None, "failed")
    story.finish((0, "a"))
    assert story.found() == {Kind.ABORTED_READ}


@pytest.mark.parametrize(
    "polls", [["ac"], ["a", "c"], ["ba"], ["ab", "b"]], ids=lambda polls: "-".join(polls)
)
def test_a_poll_that_skips_or_goes_back_is_caught(polls: list[str]) -> None:
    story = Story()
    log = story.send_each("abc")
    for names in polls:
        story.poll(*(log["abc".index(name)] for name in names))
    story.finish(*log)
    assert story.found() == {Kind.BROKEN_POLL}


def test_a_poll_must_start_where_it_was_told_to() -> None:
    story = Story()
    log = story.send_each("ab")
    story.add(Seek, client="consumer", partition=LEFT, offset=0)
    story.poll(log[1])
    story.finish(*log)
    assert story.found() == {Kind.BROKEN_POLL}


def test_offsets_may_have_gaps() -> None:
    story = Story()
    story.send("a", 3)
    story.send("b", 7)
    story.poll((3, "a"), (7, "b"))
    story.finish((3, "a"), (7, "b"))
    assert story.found() == set()


def test_a_consumer_may_jump_after_a_rebalance_or_a_seek() -> None:
    story = Story()
    log = story.send_each("abc")
    story.poll(log[0])
    story.assign("consumer", 2)
    story.poll(log[2])
    story.add(Seek, client="consumer", partition=LEFT)
    story.poll(log[1])
    story.add(SettledGroup, group=GROUP, state="STABLE")
    story.finish(*log)
    assert story.found() == set()


@pytest.mark.parametrize(("second", "kinds"), [("producer", {Kind.REORDERED_SENDS}), ("b", set())])
def test_sends_in_flight_keep_their_order_within_a_producer(second: str, kinds: set[Kind]) -> None:
    story = Story()
    story.send("a", None, None)
    story.send("b", 0, client=second)
    story.add(Result, id="a", outcome="ok", offset=1)
    story.finish((0, "b"), (1, "a"))
    assert story.found() == kinds


@pytest.mark.parametrize(
    ("log", "kinds"), [("abc", set()), ("ac", {Kind.REORDERED_SENDS}), ("c", set())]
)
def test_an_overtaken_send_is_stored_if_its_producer_was_known(log: str, kinds: set[Kind]) -> None:
    story = Story()
    story.refuse("a", OVERTAKEN)
    story.refuse("b", OVERTAKEN)
    story.send("c", log.index("c"))
    story.finish(*enumerate(log))
    assert story.found() == kinds


def test_a_send_that_lands_before_an_acknowledged_one_is_caught() -> None:
    story = Story()
    story.send("a", 1)
    story.send("b", 0, client="other")
    story.finish((0, "b"), (1, "a"))
    assert story.found() == {Kind.REAL_TIME_ORDER}


@pytest.mark.parametrize("fault", ["unsent", "altered", "misdirected", "foreseen"])
def test_a_record_that_is_not_what_was_sent_is_caught(fault: str) -> None:
    story = Story()
    if fault == "foreseen":
        story.poll((0, "a"))
    if fault != "unsent":
        partition = RIGHT if fault == "misdirected" else LEFT
        digest = "other" if fault == "altered" else "a"
        story.send("a", None, "unknown", partition=partition, digest=digest)
    story.finish((0, "a"))
    story.finish(partition=RIGHT)
    assert story.found() == {Kind.ALTERED_RECORD}


@pytest.mark.parametrize(
    ("reason", "offset", "kinds"),
    [
        ("out_of_range", 0, set()),
        ("out_of_range", 1, {Kind.SPURIOUS_RESET}),
        ("truncated", 0, {Kind.SPURIOUS_RESET}),
    ],
)
def test_only_a_deleted_position_is_lost(reason: str, offset: int, kinds: set[Kind]) -> None:
    story = Story()
    story.send_each("ab")
    story.call(DeleteRecords, partition=LEFT, offset=1)
    story.add(PositionLost, partition=LEFT, reason=reason, offset=offset)
    story.finish((1, "b"), start=1)
    assert story.found() == kinds


@pytest.mark.parametrize(
    ("tombstone", "left", "kinds"),
    [
        (False, [(0, "a"), (1, "b")], set()),
        (False, [(1, "b")], set()),
        (False, [(0, "a")], {Kind.BROKEN_COMPACTION}),
        (False, [], {Kind.BROKEN_COMPACTION}),
        (True, [(1, "b")], set()),
        (True, [], set()),
        (True, [(0, "a")], {Kind.BROKEN_COMPACTION}),
    ],
)
def test_compaction_keeps_the_last_value_and_revives_no_key(
    tombstone: bool, left: list[tuple[int, str]], kinds: set[Kind]
) -> None:
    story = Story()
    story.send("a", 0, key="k")
    story.send("b", 1, key="k", tombstone=tombstone)
    story.finish(*left)
    assert story.found(compacted=ONLY_LEFT) == kinds


@pytest.mark.parametrize(
    ("transaction", "kinds"), [(None, set()), ("aborted", {Kind.BROKEN_COMPACTION})]
)
def test_an_unknown_tombstone_may_delete_a_key_and_an_aborted_one_may_not(
    transaction: str | None, kinds: set[Kind]
) -> None:
    story = Story()
    story.send("a", 0, key="k")
    story.send("b", None, "unknown", key="k", tombstone=True, transaction=transaction)
    story.finish()
    assert story.found(compacted=ONLY_LEFT) == kinds


@pytest.mark.parametrize(("key", "kinds"), [("k", set()), ("other", {Kind.BROKEN_POLL})])
def test_a_poll_may_pass_only_what_compaction_may_remove(key: str, kinds: set[Kind]) -> None:
    story = Story()
    story.send("a", 0, key="first")
    story.send("b", 1, key=key)
    story.send("c", 2, key="k")
    story.poll((0, "a"), (2, "c"))
    story.finish(*enumerate("abc"))
    assert story.found(compacted=ONLY_LEFT) == kinds


def test_replicas_may_compact_in_their_own_time() -> None:
    story = Story()
    log = story.send_each("ab", key="k")
    story.send("c", 2, key="gone")
    story.send("d", 3, key="gone", tombstone=True)
    story.settle()
    story.read(1, [*log, (2, "c"), (3, "d")])
    story.read(2, log[1:])
    assert story.found(compacted=ONLY_LEFT) == set()


@pytest.mark.parametrize(
    ("compacted", "loss"), [(frozenset(), Kind.LOST_WRITE), (ONLY_LEFT, Kind.BROKEN_COMPACTION)]
)
def test_replicas_that_end_differently_are_caught(compacted: frozenset[str], loss: Kind) -> None:
    story = Story()
    log = story.send_each("ab", key="k")
    story.settle()
    story.read(1, log)
    story.read(2, log[:1])
    assert story.found(compacted=compacted) == {Kind.REPLICAS_DIFFER, loss}


def test_replicas_whose_files_differ_are_caught() -> None:
    story = Story()
    story.add(ReplicaFiles, partition=LEFT, replica=1, digest="x")
    story.add(ReplicaFiles, partition=LEFT, replica=2, digest="x")
    assert story.found() == set()
    story.add(ReplicaFiles, partition=LEFT, replica=3, digest="y")
    assert story.found() == {Kind.REPLICAS_DIFFER}


def test_a_topic_that_was_only_created_keeps_its_records() -> None:
    story = Story()
    story.change("topic/left", "made")
    story.send("a", 0)
    story.add(Described, subject="topic/left", value="made", final=True)
    story.finish()
    assert story.found() == {Kind.UNSEEN}


def test_an_earlier_tombstone_does_not_excuse_the_loss_of_a_later_value() -> None:
    story = Story()
    story.send("a", 0, key="k", tombstone=True)
    story.send("b", 1, key="k")
    story.finish()
    assert story.found(compacted=ONLY_LEFT) == {Kind.BROKEN_COMPACTION}


def test_an_aborted_value_supersedes_nothing() -> None:
    story = Story()
    story.send_each("a", key="k")
    story.send("b", 1, key="k", transaction="aborted")
    story.finish((0, "a"))
    assert story.found(compacted=ONLY_LEFT) == set()


def test_a_write_that_was_given_up_on_may_land_between_the_final_reads() -> None:
    story = Story()
    log = story.send_each("a", key="k")
    story.send("late", None, "unknown", key="k")
    story.settle()
    story.read(1, log, end=1)
    story.read(2, [*log, (1, "late")], end=2)
    assert story.found() == story.found(compacted=ONLY_LEFT) == set()
