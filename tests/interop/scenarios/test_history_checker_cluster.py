"""The fault campaign's checks of latest offsets, metadata and the nodes' health."""

from typing import Any

import pytest

from faults.checks import Kind
from faults.checks.story import GROUP, LEFT, Story
from faults.history import (
    DeleteRecords,
    Described,
    Event,
    Fault,
    Initialized,
    NodeExit,
    NodeUsage,
    Outcome,
    PositionLost,
    SettledGroup,
)

FALLS = {Kind.LATEST_OFFSET_FALLS}


@pytest.mark.parametrize("read_committed", [False, True])
def test_a_latest_offset_that_falls_is_caught(read_committed: bool) -> None:
    story = Story()
    story.latest(5, read_committed=True)
    story.latest(4, read_committed=read_committed)
    assert story.found() == FALLS


@pytest.mark.parametrize(("read_committed", "kinds"), [(False, FALLS), (True, set())])
def test_only_the_stable_offset_may_be_below_an_acknowledgement(
    read_committed: bool, kinds: set[Kind]
) -> None:
    story = Story()
    log = story.send_each("ab")
    story.latest(1, read_committed=read_committed)
    story.finish(*log)
    assert story.found() == kinds


def test_answers_that_overlap_may_come_in_either_order() -> None:
    story = Story()
    story.latest(5)
    story.latest(4, began=0)
    assert story.found() == set()


CUT_OFF = {"nodes": (1,), "hides_elections": True}


@pytest.mark.parametrize(
    ("answer", "fault", "is_excused"),
    [
        pytest.param({}, CUT_OFF, True, id="cut off"),
        pytest.param({}, CUT_OFF | {"nodes": (3,)}, False, id="another is cut off"),
        pytest.param({}, CUT_OFF | {"nodes": (3,), "hits_controller": True}, True, id="no news"),
        pytest.param({}, {"nodes": (3,), "hits_controller": True}, False, id="long in touch"),
        pytest.param({"offset": 4}, CUT_OFF, False, id="below what it knew"),
        pytest.param({"leader_epoch": 3}, CUT_OFF, False, id="the present leader"),
        pytest.param({"node": 2}, CUT_OFF | {"nodes": (2,)}, False, id="it knew a later epoch"),
    ],
)
def test_only_a_replaced_leader_with_no_news_may_give_an_old_offset(
    answer: dict[str, Any], fault: dict[str, Any], is_excused: bool
) -> None:
    story = Story()
    story.latest(5, leader_epoch=1)
    story.wait(20)
    cut_at = story.now
    story.latest(8, node=2, leader_epoch=2)
    story.wait(20)
    story.latest(**{"offset": 5, "leader_epoch": 1, **answer})
    story.add(Fault, began=cut_at, name="fault", **fault)
    assert (story.found(), story.tolerated()) == ((set(), FALLS) if is_excused else (FALLS, set()))


@pytest.mark.parametrize(("hits_controller", "kinds"), [(True, set()), (False, FALLS)])
def test_a_replaced_leader_hears_nothing_while_the_controller_is_away(
    hits_controller: bool, kinds: set[Kind]
) -> None:
    story = Story()
    story.latest(8, node=2, leader_epoch=2)
    story.add(Fault, began=0, name="isolate", **CUT_OFF)
    killed_at = story.now
    story.wait(20)
    story.add(Fault, began=killed_at, name="kill", nodes=(3,), hits_controller=hits_controller)
    story.latest(5, leader_epoch=1)
    assert story.found() == kinds


@pytest.mark.parametrize(
    ("client", "cut_off", "waited", "is_excused"),
    [("lax", 1, 0, True), ("strict", 1, 0, False), ("lax", 2, 0, False), ("lax", 1, 20, False)],
)
def test_only_a_forgetful_client_may_lose_its_place_at_a_replaced_leader(
    client: str, cut_off: int, waited: int, is_excused: bool
) -> None:
    story = Story()
    story.latest(5, leader_epoch=1)
    story.latest(8, node=2, leader_epoch=2)
    story.wait(waited)
    story.add(PositionLost, client=client, partition=LEFT, reason="truncated", offset=8)
    story.add(Fault, began=0, name="isolate", nodes=(cut_off,), hides_elections=True)
    assert story.found(forgetful_clients=("lax",)) == (
        set() if is_excused else {Kind.SPURIOUS_RESET}
    )


@pytest.mark.parametrize(("last_epoch", "kinds"), [(1, FALLS), (2, set())])
def test_a_leader_takes_a_moment_to_hear_of_its_heir(last_epoch: int, kinds: set[Kind]) -> None:
    story = Story()
    log = story.send_each("a")
    story.latest(0, leader_epoch=1)
    story.finish(*log)
    story.settle(leader_epoch=last_epoch)
    assert story.found() == kinds


@pytest.mark.parametrize("proof", ["its forerunner's answer", "a later send"])
def test_a_new_leader_may_not_lag_though_it_is_replaced_later(proof: str) -> None:
    story = Story()
    story.send("a", 0)
    if proof == "its forerunner's answer":
        story.latest(1, leader_epoch=1)
    story.latest(0, leader_epoch=2)
    story.send("b", 1)
    story.latest(2, leader_epoch=2 if proof == "a later send" else 3)
    story.add(Fault, began=0, name="pause", **CUT_OFF)
    story.settle(leader_epoch=4)
    story.finish((0, "a"), (1, "b"))
    assert story.found() == FALLS


@pytest.mark.parametrize("subject", ["topic/t", "config/t/retention.ms", "acl/reader"])
@pytest.mark.parametrize(
    ("second", "value", "is_sound"),
    [
        ("ok", "new", True),
        ("ok", "old", False),
        ("unknown", "old", True),
        ("unknown", "new", True),
        ("unknown", None, False),
        ("failed", "new", False),
    ],
)
def test_an_acknowledged_change_lasts(
    subject: str, second: Outcome, value: str | None, is_sound: bool
) -> None:
    story = Story()
    story.change(subject, "old")
    story.change(subject, "new", second)
    story.add(Described, subject=subject, value=None)
    story.add(Described, subject=subject, value=value, final=True)
    assert story.found() == (set() if is_sound else {Kind.LOST_METADATA})


@pytest.mark.parametrize("deletion", ["ok", "unknown"])
@pytest.mark.parametrize(
    ("waited", "polled", "is_sound"),
    [(0, ["new"], True), (0, ["old"], True), (0, ["old", "new"], False), (20, ["old"], False)],
)
def test_a_deleted_topics_records_do_not_return(
    deletion: Outcome, waited: int, polled: list[str], is_sound: bool
) -> None:
    story = Story()
    story.change("topic/left", "first")
    story.send("old", 0)
    story.change("topic/left", None, deletion)
    story.change("topic/left", "second")
    story.send("new", 0)
    story.wait(waited)
    story.poll(*enumerate(polled))
    story.add(Described, subject="topic/left", value="second", final=True)
    assert story.found() == (set() if is_sound else {Kind.LOST_METADATA})


def test_deleted_records_that_return_are_caught() -> None:
    story = Story()
    log = story.send_each("ab")
    story.call(DeleteRecords, partition=LEFT, offset=1)
    story.finish(*log)
    assert story.found() == {Kind.LOST_METADATA}


@pytest.mark.parametrize(
    ("first", "second", "is_sound"), [(None, None, False), ("x", "y", False), ("x", "x", True)]
)
def test_only_one_transactional_ids_producers_share_a_producer_id(
    first: str | None, second: str | None, is_sound: bool
) -> None:
    story = Story()
    story.add(Initialized, client="one", producer_id=7, transactional_id=first)
    story.add(Initialized, client="two", producer_id=7, transactional_id=second)
    assert story.found() == (set() if is_sound else {Kind.LOST_METADATA})


@pytest.mark.parametrize("state", [{"leader": None}, {"isr": (1,)}, {"last_stable_offset": 3}])
def test_a_partition_that_does_not_heal_is_caught(state: dict[str, Any]) -> None:
    story = Story()
    story.settle(**state)
    assert story.found() == {Kind.NOT_HEALED}


def test_a_group_that_does_not_settle_is_caught() -> None:
    story = Story()
    story.add(SettledGroup, group=GROUP, state="PreparingRebalance")
    assert story.found() == {Kind.NOT_HEALED}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (NodeExit, {"status": 1, "expected": False}),
        (NodeExit, {"status": -9, "expected": True, "panic": "assertion failed"}),
        (NodeUsage, {"pid": 1, "memory_bytes": 101, "descriptors": 10}),
        (NodeUsage, {"pid": 1, "memory_bytes": 100, "descriptors": 11}),
    ],
)
def test_a_node_that_fails_or_grows_is_caught(kind: type[Event], fields: dict[str, Any]) -> None:
    story = Story()
    story.add(kind, node=1, **fields)
    assert story.found(memory_bytes=100, descriptors=10) == {Kind.UNHEALTHY_NODE}


def test_a_fault_that_is_long_over_excuses_no_old_offset() -> None:
    story = Story()
    story.add(Fault, began=0, name="pause", **CUT_OFF)
    story.latest(5, node=2, leader_epoch=1)
    story.wait(20)
    story.latest(4)
    assert story.found() == FALLS


def test_an_unknown_deletion_need_not_happen() -> None:
    story = Story()
    log = story.send_each("ab")
    story.call(DeleteRecords, "unknown", partition=LEFT, offset=1)
    story.finish(*log)
    assert story.found() == set()
