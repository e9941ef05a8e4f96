"""The fault campaign's checks of transactions and groups."""

import pytest

from faults.checks import Kind
from faults.checks.story import GROUP, LEFT, RIGHT, Story
from faults.history import Initialized, Outcome, Result, SettledGroup


@pytest.mark.parametrize("ending", ["abort", "refused commit", "none"])
def test_a_read_of_a_transaction_that_did_not_commit_is_caught(ending: str) -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    if ending != "none":
        story.end("t", "ok" if ending == "abort" else "failed", commit=ending != "abort")
    story.poll((0, "a"), read_committed=False, client="uncommitted")
    story.finish()
    assert story.found() == set()
    story.poll((0, "a"))
    assert story.found() == {Kind.ABORTED_READ}


@pytest.mark.parametrize("reader", ["t", None])
def test_a_read_before_the_commit_is_caught(reader: str | None) -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    story.poll((0, "a"), transaction=reader)
    story.end("t")
    story.finish((0, "a"))
    assert story.found() == {Kind.PRECOMMITTED_READ}


def test_a_commit_may_show_before_it_is_acknowledged() -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    story.end("t", None)
    story.poll((0, "a"))
    story.add(Result, id="t", outcome="ok")
    story.finish((0, "a"))
    assert story.found() == set()


def test_transactions_that_read_each_other_are_caught() -> None:
    story = Story()
    story.send("a", 0, transaction="t1")
    story.send("b", 1, transaction="t2", client="other")
    story.poll((0, "a"), transaction="t2", client="other")
    story.poll((1, "b"), transaction="t1", client="producer")
    story.end("t1")
    story.end("t2", client="other")
    story.finish((0, "a"), (1, "b"))
    # No cycle can close unless one of its transactions is read too early.
    assert story.found() == {Kind.DEPENDENCY_CYCLE, Kind.PRECOMMITTED_READ}


def test_transactions_may_interleave() -> None:
    story = Story()
    story.send("a", 0, transaction="t1")
    story.send("b", 1, transaction="t2", client="second")
    story.send("aborted", 2, transaction="t3", client="third")
    story.send("c", 3, transaction="t1")
    story.end("t2", client="second")
    story.end("t1")
    log = [(0, "a"), (1, "b"), (3, "c")]
    story.poll(*log)
    story.finish(*log)
    assert story.found() == set()


@pytest.mark.parametrize(
    ("outcome", "shown", "kinds"),
    [
        ("unknown", "ab", set()),
        ("unknown", "", set()),
        ("unknown", "a", {Kind.TORN_TRANSACTION}),
        ("ok", "a", {Kind.TORN_TRANSACTION, Kind.UNSEEN}),
        ("ok", "", {Kind.UNSEEN}),
    ],
)
def test_a_transaction_shows_whole_or_not(outcome: Outcome, shown: str, kinds: set[Kind]) -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    story.send("b", 0, transaction="t", partition=RIGHT)
    story.end("t", outcome)
    story.finish(*[(0, "a")] if "a" in shown else [])
    story.finish(*[(0, "b")] if "b" in shown else [], partition=RIGHT)
    assert story.found() == kinds


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("has_record", [False, True])
def test_a_transactions_offset_goes_with_its_records(has_offset: bool, has_record: bool) -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    story.commit(5, transaction="t")
    story.end("t", "unknown")
    story.finish(*[(0, "a")] if has_record else [])
    story.fetch(5 if has_offset else None)
    assert story.found() == (set() if has_offset == has_record else {Kind.TORN_TRANSACTION})


def test_a_slow_end_excuses_no_later_tear() -> None:
    story = Story()
    story.end("first", None, commit=False)
    story.wait(5)
    story.add(Result, id="first", outcome="ok")
    story.send_each("ab", transaction="second")
    story.end("second")
    story.finish((1, "b"))
    assert story.found() == {Kind.TORN_TRANSACTION, Kind.LOST_WRITE}


@pytest.mark.parametrize("step", ["send", "offset", "commit", "nothing"])
def test_a_fenced_producer_that_succeeds_is_caught(step: str) -> None:
    story = Story()
    story.add(Initialized, client="producer", transactional_id="id")
    story.send("a", 0, transaction="t")
    story.add(Initialized, client="successor", transactional_id="id")
    story.send("b", 2, "ok" if step == "send" else "failed", transaction="t")
    story.commit(1, "ok" if step == "offset" else "failed", transaction="t")
    story.end("t", "ok" if step == "commit" else "failed")
    story.finish(*[(0, "a")] if step == "commit" else [])
    story.fetch(None)
    assert story.found() == (set() if step == "nothing" else {Kind.FENCED_SUCCESS})


def test_of_two_producers_that_start_at_once_either_may_win() -> None:
    story = Story()
    story.add(Initialized, client="producer", transactional_id="id")
    story.add(Initialized, client="rival", transactional_id="id", began=0)
    story.send("a", 0, transaction="t")
    story.end("t")
    story.finish((0, "a"))
    assert story.found() == set()


@pytest.mark.parametrize(
    ("generation", "outcome", "kinds"),
    [(1, "ok", {Kind.FENCED_SUCCESS}), (1, "failed", set()), (2, "ok", set()), (-1, "ok", set())],
)
def test_a_past_generation_commits_nothing(
    generation: int, outcome: Outcome, kinds: set[Kind]
) -> None:
    story = Story()
    story.assign("first", 1)
    story.assign("second", 2)
    story.commit(5, outcome, generation=generation)
    story.fetch(5 if outcome == "ok" else -1)
    story.add(SettledGroup, group=GROUP, state="Stable")
    assert story.found() == kinds


def test_two_owners_in_one_generation_are_caught() -> None:
    story = Story()
    story.assign("first", 1)
    story.assign("second", 1)
    story.add(SettledGroup, group=GROUP, state="Stable")
    assert story.found() == {Kind.TWO_OWNERS}


@pytest.mark.parametrize(
    ("second", "fetched", "is_sound"),
    [
        ("ok", [3], True),
        ("ok", [5], False),
        ("ok", [None], False),
        ("ok", [4], False),
        ("failed", [5], True),
        ("failed", [3], False),
        ("unknown", [5, 5], True),
        ("unknown", [5, 3], True),
        ("unknown", [3, 5], False),
    ],
)
def test_a_fetch_shows_the_last_commit_even_of_a_lower_offset(
    second: Outcome, fetched: list[int | None], is_sound: bool
) -> None:
    story = Story()
    story.commit(5)
    story.commit(3, second)
    for offset in fetched:
        story.fetch(offset)
    assert story.found() == (set() if is_sound else {Kind.WRONG_COMMITTED_OFFSET})


def test_a_copy_of_a_resent_commit_may_land_late() -> None:
    story = Story()
    story.commit(3, None, id="resent")
    story.wait(5)
    story.add(Result, id="resent", outcome="ok")
    story.commit(5)
    story.fetch(3)
    assert story.found() == set()


def test_the_offset_of_an_aborted_transaction_is_caught() -> None:
    story = Story()
    story.commit(5, transaction="t")
    story.end("t", commit=False)
    story.fetch(5)
    assert story.found() == {Kind.WRONG_COMMITTED_OFFSET}


@pytest.mark.parametrize(("stable", "kinds"), [(False, set()), (True, {Kind.TORN_TRANSACTION})])
def test_only_a_stable_fetch_waits_for_a_marker(stable: bool, kinds: set[Kind]) -> None:
    story = Story()
    story.commit(5, transaction="t")
    story.end("t")
    story.fetch(None, stable)
    story.fetch(5)
    assert story.found() == kinds


@pytest.mark.parametrize(
    ("sources", "kinds"),
    [("ab", set()), ("b", {Kind.NOT_EXACTLY_ONCE}), ("aab", {Kind.NOT_EXACTLY_ONCE})],
)
def test_each_consumed_input_has_one_output(sources: str, kinds: set[Kind]) -> None:
    story = Story()
    inputs = story.send_each("abc", client="feeder")
    story.send("aborted", 0, partition=RIGHT, transaction="first try", source="a")
    outputs = [(offset, f"output-{offset}") for offset in range(2, 2 + len(sources))]
    for (offset, name), source in zip(outputs, sources, strict=True):
        story.send(name, offset, partition=RIGHT, transaction="t", source=source)
    story.commit(2, transaction="t")
    story.end("t")
    story.fetch(2)
    story.finish(*inputs)
    story.finish(*outputs, partition=RIGHT)
    assert story.found() == kinds


def test_an_aborted_input_needs_no_output() -> None:
    story = Story()
    story.send("aborted", 0, client="feeder", transaction="given up")
    story.send("a", 2, client="feeder")
    story.send("A", 0, partition=RIGHT, transaction="t", source="a")
    story.commit(3, transaction="t")
    story.end("t")
    story.fetch(3)
    story.finish((2, "a"))
    story.finish((0, "A"), partition=RIGHT)
    assert story.found() == set()


@pytest.mark.parametrize("landed", [False, True])
def test_an_input_is_done_again_only_if_an_unknown_commit_did_not_land(landed: bool) -> None:
    story = Story()
    inputs = story.send_each("a", client="feeder")
    outputs = [(0, "first"), (2, "second")]
    for offset, name in outputs:
        story.send(name, offset, partition=RIGHT, transaction=f"{name} try", source="a")
        story.commit(1, transaction=f"{name} try")
        story.end(f"{name} try", "ok" if name == "second" else "unknown")
    story.fetch(1)
    story.finish(*inputs)
    story.finish(*outputs if landed else outputs[1:], partition=RIGHT)
    assert story.found() == ({Kind.NOT_EXACTLY_ONCE} if landed else set())


def test_a_record_that_compaction_removes_tears_no_transaction() -> None:
    story = Story()
    story.send_each("ab", transaction="t", key="k")
    story.end("t")
    story.finish((1, "b"))
    assert story.found(compacted={LEFT.topic}) == set()


def test_readers_of_uncommitted_records_make_no_cycle() -> None:
    story = Story()
    story.send("a", 0, transaction="t1")
    story.send("b", 1, transaction="t2", client="other")
    story.poll((0, "a"), transaction="t2", client="other", read_committed=False)
    story.poll((1, "b"), transaction="t1", client="producer", read_committed=False)
    story.finish()
    assert story.found() == set()


def test_a_fenced_producer_may_commit_an_empty_transaction() -> None:
    story = Story()
    story.add(Initialized, client="producer", transactional_id="id")
    story.add(Initialized, client="successor", transactional_id="id")
    story.end("empty")
    assert story.found() == set()


def test_the_offset_of_a_refused_commit_is_caught() -> None:
    story = Story()
    story.commit(5, transaction="t")
    story.end("t", "failed")
    story.fetch(5)
    assert story.found() == {Kind.WRONG_COMMITTED_OFFSET}


def test_an_unmeasured_stable_offset_does_not_pass() -> None:
    story = Story()
    story.send("a", 0, transaction="t")
    story.finish()
    story.settle(high_watermark=None, last_stable_offset=None)
    assert story.found() == {Kind.NOT_HEALED}
