"""Produce, outside transactions."""

import time

from differential.batches import CONTROL, GZIP, LOG_APPEND_TIME, TIME, ZSTD, batch, record
from differential.connection import request
from differential.requests import (
    LATEST,
    OFFSETS_TOPIC,
    existing,
    fetch,
    fetched,
    list_offsets,
    missing,
    produce,
    produce_many,
    produced,
)
from differential.story import story
from differential.talk import Talk, Topic, succeeds


@story("Produce")
def produce_appends(talk: Talk) -> None:
    topic = talk.topic(partitions=2)
    stamped = talk.topic("stamped", message_timestamp_type="LogAppendTime")
    for case, records in {
        "one record": batch(),
        "three records": batch(3),
        "gzip": batch(2, attributes=GZIP),
        "a null key and value": batch([record(0, None, None)]),
        "no timestamp": batch(base_timestamp=-1),
        "a wrong largest timestamp": batch(3, max_timestamp=TIME),
        "zstd": batch(2, attributes=ZSTD),
    }.items():
        talk.ask(case, produce(topic, records))
    talk.ask("acks=1", produce(topic, batch()).but(acks=1))
    talk.ask("a transactional id for nothing", produce(topic, batch()).but(transactional_id="t"))
    talk.ask("log append time", produce(stamped, batch(2)))
    several = produced(topic, (1, batch()), (0, batch()), (2, batch()))
    others = produced(missing(talk), (0, batch())), produced(stamped, (0, batch()))
    talk.ask("several partitions", produce_many(several, *others))
    talk.tell(produce(topic, batch(), 1).but(acks=0))
    talk.ask("the end after acks=0", list_offsets(topic, LATEST, 0, 1))
    talk.ask("stored", request("Fetch", topics=[fetched(topic, [0, 1]), fetched(stamped, [0])]))
    talk.ask("a partition twice", produce_many(produced(topic, (1, batch()), (1, batch(2)))))


@story("Produce")
def produce_refusals(talk: Talk) -> None:
    topic = talk.topic(cleanup_policy="compact", max_message_bytes=200)
    for case, wrong in {
        "acks=2": produce(topic, batch()).but(acks=2),
        "acks=2 for an unknown topic": produce(missing(talk), batch()).but(acks=2),
        "acks=0 for an unknown topic": produce(missing(talk), batch()).but(acks=0),
        "an unknown topic": produce(missing(talk), batch()),
        "an illegal name": produce(Topic("not legal", missing(talk).id), batch()),
        "an unknown partition": produce(topic, batch(), 1),
        "a negative partition": produce(topic, batch(), -1),
        "an internal topic": produce(existing(talk, OFFSETS_TOPIC), batch()),
        "no topics": produce_many(),
        "no partitions": produce_many(produced(topic)),
    }.items():
        talk.ask(case, wrong)
    tomorrow = int(time.time() + 7200) * 1000
    for case, records in {
        "no batch": b"",
        "half a header": batch()[:30],
        "a batch cut short": batch()[:-1],
        "two batches": batch() + batch(),
        "a wrong checksum": batch(crc=1),
        "magic 1": batch(magic=1),
        "magic 3": batch(magic=3),
        "a base offset": batch(base_offset=5),
        "no records": batch(0),
        "too high a count": batch(count=2, last_offset_delta=1),
        "too low a count": batch(2, count=1, last_offset_delta=0),
        "a count that the offsets contradict": batch(2, last_offset_delta=5),
        "an unknown codec": batch(attributes=5),
        "a control batch": batch(attributes=CONTROL),
        "a producer with no sequence": batch(producer_id=1 << 40, producer_epoch=0),
        "too large": batch([record(0, value=bytes(200))]),
        "null keys": batch([record(0), record(1, None), record(2, None)]),
        "a compressed null key": batch([record(0), record(1, None)], attributes=GZIP),
        "a time too far ahead": batch(2, base_timestamp=tomorrow),
    }.items():
        talk.ask(case, produce(topic, records))
    talk.ask("nothing was stored", list_offsets(topic, LATEST))
    flagged = batch(attributes=LOG_APPEND_TIME, base_timestamp=tomorrow)
    talk.ask("a time hidden by its own flag", produce(topic, flagged))


@story("Produce")
def produce_before_v3(talk: Talk) -> None:
    for version in range(3):
        talk.ask("advertised only", produce_many().at(version))


@story("Produce")
def idempotence(talk: Talk) -> None:
    topic = talk.topic()
    given = talk.prepare(request("InitProducerId", transactional_id=None), until=succeeds)
    for case, epoch, sequence, count in [
        ("an unknown producer starts anywhere", 1, 5, 2),
        ("a retry", 1, 5, 2),
        ("a retry of another length", 1, 5, 1),
        ("a gap", 1, 8, 1),
        *[(f"sequence {sequence}", 1, sequence, 1) for sequence in range(7, 12)],
        ("the fifth last again", 1, 7, 1),
        ("the sixth last again", 1, 5, 2),
        ("an older epoch", 0, 12, 1),
        ("a newer epoch that goes on counting", 2, 12, 1),
        ("a newer epoch", 2, 0, 1),
        ("a retry from the epoch before", 1, 11, 1),
    ]:
        identity = {"producer_id": given["producer_id"], "producer_epoch": epoch}
        talk.ask(case, produce(topic, batch(count, base_sequence=sequence, **identity)))
    talk.ask("stored", fetch(topic))
    for case, sequence, count in [("the last sequence", 2**31 - 1, 2), ("after the wrap", 1, 1)]:
        wrapping = batch(count, producer_id=1 << 40, producer_epoch=0, base_sequence=sequence)
        talk.ask(case, produce(topic, wrapping))
