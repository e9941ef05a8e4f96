"""Transactions from start to end, and what partitions, groups and tools see of them."""

from differential.batches import CONTROL, TIME, TRANSACTIONAL, batch
from differential.codec import Fields
from differential.connection import Request, request
from differential.producer import LONG_MS, OLD_END, OLD_PRODUCE, Producer, initialize, is_decided
from differential.requests import (
    EARLIEST,
    LARGEST_TIME,
    LATEST,
    OFFSETS_TOPIC,
    READ_COMMITTED,
    commit,
    delete_offsets,
    delete_records,
    describe_producers,
    existing,
    fetch,
    fetch_offsets,
    list_offsets,
    missing,
    offsets,
    produce,
)
from differential.story import story
from differential.talk import Talk, Topic, succeeds, values


@story("InitProducerId")
def initializing(talk: Talk) -> None:
    name = talk.name("id")
    plain = talk.ask("no transactional id", initialize(None, -1))
    for case, wanted in {
        "a plain producer again": initialize(None).but(
            producer_id=plain["producer_id"], producer_epoch=0
        ),
        "an empty id": initialize(""),
        **{f"a timeout of {ms}": initialize(name, ms) for ms in (-1, 0, LONG_MS + 1)},
        "an id with no epoch": initialize(name).but(producer_id=1 << 40),
        "an epoch with no id": initialize(name).but(producer_epoch=0),
        "a plain id with no epoch": initialize(None).but(producer_id=1 << 40),
        "the longest id": initialize(name.ljust(32_767, "x")),
    }.items():
        talk.ask(case, wanted)
    producer = Producer.start(talk, "retrying")
    for case in ("a bump", "the same bump again"):
        talk.ask(case, producer.bump())
    talk.ask("a successor", initialize(producer.name))
    talk.ask("the same bump after a successor", producer.bump())


@story("AddPartitionsToTxn", "AddOffsetsToTxn")
def adding_partitions(talk: Talk) -> None:
    topic, producer = talk.topic(partitions=3), Producer.start(talk, "id")
    for case, wanted in {
        "no topics": producer.add(topic).but(
            v3_and_below_topics=[], transactions=[producer.enrolment(topic) | {"topics": []}]
        ),
        "unknown partitions": producer.add(topic, -1, 0, 3),
        "an unknown topic": producer.add(missing(talk)),
        "a partition twice": producer.add(topic, 0, 0),
        "again": producer.add(topic),
        "an internal topic": producer.add(existing(talk, OFFSETS_TOPIC)),
        "a group with no name": producer.add_offsets(""),
        "a group": producer.add_offsets("a"),
    }.items():
        talk.ask(case, wanted)
        producer.settle(f"after {case}")
    if talk.versions["AddPartitionsToTxn"] >= 4:
        other = Producer.start(talk, "other")
        both = [producer.enrolment(topic, 1), other.enrolment(topic, 2) | {"verify_only": True}]
        talk.ask("two transactions", request("AddPartitionsToTxn", transactions=both))
        talk.ask("verifying an unknown partition", producer.add(topic, 0, 3, verify_only=True))


@story("Produce")
def transactional_writes(talk: Talk) -> None:
    topic, producer = talk.topic(partitions=3), Producer.start(talk, "id")
    talk.prepare(producer.add(topic, 0, 1))
    for case, wanted in {
        "no transactional id": producer.write(topic).but(transactional_id=None),
        "another's transactional id": producer.write(topic).but(transactional_id="unknown"),
        "no producer id": producer.write(topic, producer_id=-1),
        "a first write": producer.write(topic),
        "a retry": producer.write(topic),
        "a gap": producer.write(topic, 2),
        "acks=1": producer.write(topic, 1).but(acks=1),
        "a plain batch in a transaction": producer.write(topic, 2, attributes=0),
        "a marker": producer.write(topic, 2, attributes=CONTROL | TRANSACTIONAL),
        "a first write that is not at 0": producer.write(topic, 5, partition=1),
        "a partition that was not added": producer.write(topic, partition=2),
        "an unknown partition": producer.write(topic, partition=3),
        "a newer epoch": producer.write(topic, producer_epoch=1),
    }.items():
        talk.ask(case, wanted)
    producer.settle("written")
    version = OLD_END if talk.versions["Produce"] <= OLD_PRODUCE else None
    producer.finish(commit=True, version=version)
    talk.ask("a late retry", producer.write(topic, 1))
    talk.ask("a late write", producer.write(topic, 2))
    talk.ask("stored", fetch(topic).but(isolation_level=READ_COMMITTED))
    talk.ask("stored", describe_producers(topic, 0, 1, 2))


@story("Fetch", "ListOffsets")
def reading_transactions(talk: Talk) -> None:
    topic = talk.topic()

    def read(state: str, *starts: int) -> None:
        for level in (0, READ_COMMITTED):
            case = f"{state}, at level {level}"
            for offset in starts:
                talk.ask(f"{case}, from {offset}", fetch(topic, offset).but(isolation_level=level))
            one_batch = fetch(topic, starts[0], partition_max_bytes=1)
            talk.ask(f"{case}, one batch", one_batch.but(isolation_level=level))
            # The largest time would be a marker's, and two may share a millisecond.
            for time in (LATEST, LARGEST_TIME if state == "both open" else EARLIEST, TIME + 1):
                lookup = list_offsets(topic, time).but(isolation_level=level)
                talk.ask(f"{case}, time {time}", lookup)

    first, second = Producer.start(talk, "first"), Producer.start(talk, "second")
    talk.prepare(produce(topic, batch()))
    talk.prepare(first.write(topic, base_timestamp=TIME + 1), until=succeeds)
    talk.prepare(second.write(topic), until=succeeds)
    read("both open", 0, 1, 2, 3)
    first = first.finish(commit=False)
    read("the first aborted", 0, 2, 3)
    second = second.finish(commit=True)
    for producer in (second, first):
        talk.prepare(producer.write(topic), until=succeeds)
    waiting = fetch(topic, 5).but(isolation_level=READ_COMMITTED, min_bytes=1, max_wait_ms=60_000)
    first.finish(commit=False)
    answer = talk.ask_aside("a wait that a marker ends", waiting)
    second.finish(commit=False)
    answer()
    read("all ended", 0, 3, 4, 6, 8, 9)
    talk.prepare(delete_records(topic, 2))
    read("starting inside a transaction", 2)


@story("TxnOffsetCommit", "OffsetFetch")
def offsets_in_transactions(talk: Talk) -> None:
    topic, group, producer = talk.topic(partitions=2), talk.name("g"), Producer.start(talk, "id")

    def read(state: str) -> None:
        talk.ask(state, fetch_offsets(group, topic, 0, 1))
        talk.ask(f"{state}, stable", fetch_offsets(group, topic, 0, 1).but(require_stable=True))
        if talk.versions["OffsetFetch"] >= 2:
            talk.ask(f"{state}, all stable", fetch_offsets(group, None).but(require_stable=True))

    def send(case: str, *topics: Fields, **member: object) -> None:
        talk.prepare(producer.add_offsets(group), until=succeeds)
        talk.ask(case, producer.commit_offsets(group, *topics).but(**member), until=is_decided)

    send("a generation of an unknown group", offsets(topic, 1), generation_id_or_member_epoch=1)
    send("a first commit", offsets(topic, 2, committed_metadata="note", committed_leader_epoch=4))
    read("pending")
    producer = producer.finish(commit=True)
    read("committed")
    send("unknown partitions", offsets(topic, 3, -1, 1, 2), offsets(missing(talk), 3))
    send("too much metadata", offsets(topic, 3, committed_metadata="x" * 4097))
    send("null metadata", offsets(topic, 3, committed_metadata=None))
    send("no topics")
    send("a stranger", offsets(topic, 3), member_id="stranger", generation_id_or_member_epoch=1)
    read("pending beside a committed one")
    producer = producer.finish(commit=False)
    read("aborted")
    send("to be overtaken", offsets(topic, 4, 0, 1))
    talk.prepare(commit(group, offsets(topic, 5)))
    talk.ask("a pending offset", delete_offsets(group, topic, 1))
    read("overtaken")
    producer = producer.finish(commit=True)
    read("overtaken, then committed")
    send("to be deleted", offsets(topic, 6))
    talk.ask("a group with pending offsets", request("DeleteGroups", groups_names=[group]))
    producer = producer.finish(commit=True)
    read("deleted, then committed")


@story("TxnOffsetCommit")
def members_in_transactions(talk: Talk) -> None:
    topic, producer = talk.topic(), Producer.start(talk, "id")
    classic, modern = talk.name("classic"), talk.name("modern")
    join = request("JoinGroup", group_id=classic, group_instance_id="i", protocol_type="other")
    join = join.but(session_timeout_ms=LONG_MS, rebalance_timeout_ms=LONG_MS)
    member = talk.prepare(join.but(protocols=[{"name": "any"}]))["member_id"]
    beat = request("ConsumerGroupHeartbeat", group_id=modern, member_id="m", instance_id="i")
    beat = beat.but(subscribed_topic_names=[topic.name], topic_partitions=[])
    epoch = talk.prepare(beat.but(rebalance_timeout_ms=LONG_MS))["member_epoch"]
    for kind, group, own, now in [
        ("classic", classic, member, 1),
        ("consumer", modern, "m", epoch),
    ]:
        talk.prepare(producer.add_offsets(group), until=succeeds)
        for case, (who, generation, instance) in {
            "a member": (own, now, "i"),
            "nobody": ("", -1, None),
            "no generation": (own, -1, None),
            "an older generation": (own, now - 1, None),
            "a newer generation": (own, now + 1, None),
            "a stranger": ("stranger", now, None),
            "a stranger with the instance": ("stranger", now, "i"),
            "an unknown instance": (own, now, "other"),
        }.items():
            wanted = producer.commit_offsets(group, offsets(topic, 1)).but(
                member_id=who, generation_id_or_member_epoch=generation, group_instance_id=instance
            )
            talk.ask(f"{kind}: {case}", wanted)
    talk.prepare(producer.add_offsets(""), until=succeeds)
    talk.ask("a group with no name", producer.commit_offsets("", offsets(topic, 1)))
    producer.finish(commit=False)


@story("EndTxn")
def fencing_and_timeouts(talk: Talk) -> None:
    topic = talk.topic(partitions=2)

    def is_aborted(answer: Fields) -> bool:
        return "CompleteAbort" in values(answer, "transaction_state")

    def carry_on(case: str, producer: Producer, partition: int) -> None:
        for wanted in (
            producer.write(topic, 1, partition).at(OLD_PRODUCE),
            producer.write(topic, 1, partition),
            producer.add(topic),
            producer.end(commit=True),
            producer.end(commit=False),
            producer.bump(),
        ):
            talk.ask(case, wanted, until=is_decided)
        producer.settle(case)
        talk.ask(case, fetch(topic, partition=partition).but(isolation_level=READ_COMMITTED))

    fenced = Producer.start(talk, "fenced")
    talk.prepare(fenced.write(topic), until=succeeds)
    talk.ask("a successor", initialize(fenced.name))
    talk.ask("a successor, at last", initialize(fenced.name), until=is_decided)
    carry_on("fenced", fenced, 0)

    silent = Producer.start(talk, "silent", timeout_ms=1)
    talk.prepare(silent.add(topic, 1))
    talk.ask("timed out", silent.describe(), until=is_aborted)
    carry_on("timed out", silent, 1)


@story("WriteTxnMarkers", "DescribeProducers")
def markers_by_hand(talk: Talk) -> None:
    Producer.start(talk, "id")
    topic, producer = talk.topic(partitions=3), Producer.start(talk, "id")

    def marker(to: Topic = topic, *partitions: int, **fields: object) -> Fields:
        topics = [{"name": to.name, "partition_indexes": list(partitions or [0])}]
        return producer.identity | {"topics": topics} | fields

    def write(*markers: Fields) -> Request:
        return request("WriteTxnMarkers", markers=list(markers))

    talk.ask("no producers", describe_producers(topic))
    talk.prepare(producer.write(topic), until=succeeds)
    talk.prepare(produce(topic, batch(2, producer_id=1 << 40, producer_epoch=3, base_sequence=0)))
    talk.ask("an open transaction", describe_producers(topic))
    for case, wanted in {
        "an older epoch": write(marker(producer_epoch=0)),
        "an abort": write(marker(coordinator_epoch=5)),
        "the same again": write(marker(coordinator_epoch=5)),
        "an older coordinator": write(marker(coordinator_epoch=4)),
        "a commit at a newer epoch": write(
            marker(producer_epoch=2, coordinator_epoch=5, transaction_result=True)
        ),
        "an unknown producer": write(marker(topic, 1, producer_id=1 << 41)),
        "unknown partitions": write(marker(topic, -1, 1, 3)),
        "an unknown topic": write(marker(missing(talk))),
        "two producers": write(marker(topic, 2), marker(topic, 1, producer_id=1 << 41)),
        "no topics": write(marker(topics=[])),
    }.items():
        talk.ask(case, wanted)
        talk.ask(f"after {case}", describe_producers(topic, 0, 1, 2))
    talk.ask("stored", fetch(topic).but(isolation_level=READ_COMMITTED))
    talk.ask("unknown partitions", describe_producers(topic, -1, 1, 1, 3))
    talk.ask("an unknown topic", describe_producers(missing(talk)))
    talk.ask("an illegal topic", describe_producers(Topic("a b", topic.id)))
    talk.ask("no topics", request("DescribeProducers"))


@story("ListTransactions", "DescribeTransactions")
def listing_transactions(talk: Talk) -> None:
    topic = talk.topic()
    idle, busy, done = (Producer.start(talk, name) for name in ("idle", "busy", "done"))
    for producer in (busy, done):
        talk.prepare(producer.add(topic), until=succeeds)
    done.finish(commit=True)
    talk.catch_up()
    filters: dict[str, Fields] = {
        "all": {},
        "two states": {"state_filters": ["Ongoing", "Empty"]},
        "unknown states": {"state_filters": ["ongoing", "Other", "Other"]},
        "known and unknown states": {"state_filters": ["CompleteCommit", "Dead", "Other"]},
        "producers": {"producer_id_filters": [idle.id, done.id, 1 << 40]},
        "a state and a producer": {"state_filters": ["Empty"], "producer_id_filters": [busy.id]},
        "any duration": {"duration_filter": 0},
        "a long duration": {"duration_filter": LONG_MS},
        "a pattern": {"transactional_id_pattern": ".*(idle|busy)"},
        "a part of an id": {"transactional_id_pattern": "idle"},
        "an empty pattern": {"transactional_id_pattern": ""},
        "a malformed pattern": {"transactional_id_pattern": "("},
    }
    for case, wanted in filters.items():
        listing = request("ListTransactions", **wanted)
        talk.ask_for_list(case, listing, "transaction_states", "transactional_id")
    for case, names in {
        "three ids": [idle.name, busy.name, done.name],
        "an id twice": [idle.name, idle.name],
        "unknown and empty ids": [talk.name("unknown"), ""],
        "no ids": [],
    }.items():
        talk.ask(case, request("DescribeTransactions", transactional_ids=names))
