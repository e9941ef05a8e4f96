"""Reading a log: Fetch, ListOffsets and OffsetForLeaderEpoch, and DeleteRecords' effect on them."""

from differential.batches import TIME, ZSTD, batch
from differential.codec import NO_ID
from differential.connection import Request, request
from differential.requests import (
    EARLIEST,
    LARGEST_TIME,
    LATEST,
    OFFSETS_TOPIC,
    READ_COMMITTED,
    delete_records,
    existing,
    fetch,
    fetched,
    list_offsets,
    missing,
    produce,
)
from differential.story import story
from differential.talk import Talk, Topic


def _filled(talk: Talk) -> Topic:
    """Partition 0 has offsets 0 to 5, with the latest time at 3. 1 has offset 0, and 2 is empty."""
    topic = talk.topic(partitions=3)
    for later in (0, 200, 100):
        talk.prepare(produce(topic, batch(2, base_timestamp=TIME + later)))
    talk.prepare(produce(topic, batch(), 1))
    return topic


@story("Fetch")
def fetch_ranges(talk: Talk) -> None:
    topic = _filled(talk)
    all_three = request("Fetch", topics=[fetched(topic, [1, 2, 0])])
    small = fetched(topic, [2, 0, 1], partition_max_bytes=1)
    for case, wanted in {
        "from the start": fetch(topic),
        "from inside a batch": fetch(topic, 3),
        "at the end": fetch(topic, 6),
        "past the end": fetch(topic, 7),
        "a negative offset": fetch(topic, -1),
        "committed only": fetch(topic).but(isolation_level=READ_COMMITTED),
        "committed only, at the end": fetch(topic, 6).but(isolation_level=READ_COMMITTED),
        "committed only, past the end": fetch(topic, 7).but(isolation_level=READ_COMMITTED),
        "an unknown isolation level": fetch(topic).but(isolation_level=2),
        "three partitions": all_three,
        "one byte in all": all_three.but(max_bytes=1),
        "no bytes in all": all_three.but(max_bytes=0),
        "two batches' worth in all": all_three.but(max_bytes=200),
        "one byte each": request("Fetch", topics=[small]),
        "a batch and a half": fetch(topic, partition_max_bytes=140),
        "a wait in vain": fetch(topic, 6).but(min_bytes=1, max_wait_ms=5),
        "a wait for more": fetch(topic).but(min_bytes=10_000, max_wait_ms=5),
        "a rack": fetch(topic).but(rack_id="rack"),
        "an unknown topic": fetch(missing(talk)),
        "no topic id": fetch(Topic("", NO_ID)),
        "an unknown partition": fetch(topic, partition=3),
        "a negative partition": fetch(topic, partition=-1),
        "no topics": request("Fetch"),
        "a partition twice": request("Fetch", topics=[fetched(topic, [1, 1])]),
        "the leader's epoch": fetch(topic, current_leader_epoch=0),
        "a newer leader epoch": fetch(topic, current_leader_epoch=1),
        "an older leader epoch": fetch(topic, current_leader_epoch=-2),
        "the last fetched epoch": fetch(topic, 4, last_fetched_epoch=0),
        "a diverged log": fetch(topic, 9, last_fetched_epoch=0),
        "a later last fetched epoch": fetch(topic, 4, last_fetched_epoch=3),
    }.items():
        talk.ask(case, wanted)

    woken = fetch(topic, partition=2).but(min_bytes=1, max_wait_ms=60_000)
    answer = talk.ask_aside("a wait that a write ends", woken)
    talk.prepare(produce(topic, batch(attributes=ZSTD), 2))
    answer()
    talk.ask("zstd", fetch(topic, partition=2))
    talk.ask("a topic that is to hold zstd", fetch(talk.topic("zstd", compression_type="zstd")))
    talk.prepare(delete_records(topic, 3))
    talk.ask("below the start", fetch(topic, 2))
    talk.ask("at a start inside a batch", fetch(topic, 3))


@story("Fetch")
def fetch_sessions(talk: Talk) -> None:
    topic = talk.topic(partitions=3)
    opening = request("Fetch", session_epoch=0, topics=[fetched(topic, [0, 1])])
    session = talk.ask("opening", opening).get("session_id", 0)

    def step(epoch: int, **fields: object) -> Request:
        return request("Fetch", session_id=session, session_epoch=epoch, **fields)

    talk.ask("nothing new", step(1))
    talk.prepare(produce(topic, batch(), 1))
    talk.ask("new records", step(2))
    talk.ask("the same records again", step(3))
    talk.ask("moving on", step(4, topics=[fetched(topic, [1], fetch_offset=1)]))
    talk.ask("another partition", step(5, topics=[fetched(topic, [2])]))
    talk.ask("an unknown partition", step(6, topics=[fetched(topic, [3])]))
    talk.ask("its error again", step(7))
    talk.prepare(produce(topic, batch(), 0))
    gone = {"topic": topic.name, "topic_id": topic.id, "partitions": [0, 3]}
    talk.ask("forgetting", step(8, forgotten_topics_data=[gone]))
    talk.ask("an old epoch", step(8))
    talk.ask("a skipped epoch", step(10))
    talk.ask("names for ids, or ids for names", step(9).at(12 + (talk.versions["Fetch"] < 13)))
    talk.ask("an unknown session", request("Fetch", session_id=7, session_epoch=1))
    talk.ask("closing", step(-1, topics=[fetched(topic, [0])]))
    talk.ask("a closed session", step(9))
    talk.ask("opening with nothing", request("Fetch", session_epoch=0))


@story("ListOffsets")
def offsets_by_time(talk: Talk) -> None:
    topic = _filled(talk)
    times = {"earliest": EARLIEST, "latest": LATEST, "the largest time": LARGEST_TIME}
    times |= {f"special time {special}": special for special in (-4, -5, -6, -7)}
    times |= {f"{later} ms in": TIME + later for later in (-1, 1, 2, 150, 201, 202)}
    for case, timestamp in times.items():
        talk.ask(case, list_offsets(topic, timestamp, 0, 1, 2))
    for case, wanted in {
        "committed only": list_offsets(topic, LATEST).but(isolation_level=READ_COMMITTED),
        "an unknown isolation level": list_offsets(topic, LATEST).but(isolation_level=2),
        "an unknown topic": list_offsets(missing(talk), LATEST),
        "unknown partitions": list_offsets(topic, LATEST, -1, 0, 3),
        "a partition twice": list_offsets(topic, LATEST, 0, 1, 0),
        "no topics": request("ListOffsets", replica_id=-1),
        "the leader's epoch": list_offsets(topic, LATEST, current_leader_epoch=0),
        "a newer leader epoch": list_offsets(topic, LATEST, current_leader_epoch=1),
        "an older leader epoch": list_offsets(topic, LATEST, current_leader_epoch=-2),
        "for debugging": list_offsets(topic, LATEST).but(replica_id=-2),
    }.items():
        talk.ask(case, wanted)
    for start in (1, 6):
        talk.prepare(delete_records(topic, start))
        for case, timestamp in times.items():
            talk.ask(f"{case}, starting at {start}", list_offsets(topic, timestamp))


@story("OffsetForLeaderEpoch")
def leader_epochs(talk: Talk) -> None:
    topic = _filled(talk)

    def end_of(epoch: int, current: int = -1, name: str = topic.name) -> Request:
        fields = {"leader_epoch": epoch, "current_leader_epoch": current}
        partitions = [{"partition": partition} | fields for partition in (0, 2, 3)]
        return request("OffsetForLeaderEpoch", topics=[{"topic": name, "partitions": partitions}])

    for epoch in (-2, -1, 0, 1):
        talk.ask(f"epoch {epoch}", end_of(epoch))
        talk.ask(f"current epoch {epoch}", end_of(0, current=epoch))
    talk.ask("an unknown topic", end_of(0, name=missing(talk).name))
    talk.ask("no topics", request("OffsetForLeaderEpoch"))


@story("DeleteRecords")
def deleting_records(talk: Talk) -> None:
    topic = _filled(talk)
    for offset in (0, 3, 3, 1, 7, -2, -1, 6):
        talk.ask(f"up to {offset}", delete_records(topic, offset, 0, 2))
    talk.ask("unknown partitions", delete_records(topic, 0, -1, 1, 3))
    talk.ask("a partition twice", delete_records(topic, 0, 1, 1))
    talk.ask("an unknown topic", delete_records(missing(talk), 0))
    talk.ask("an internal topic", delete_records(existing(talk, OFFSETS_TOPIC), 0))
    talk.ask("a compacted topic", delete_records(talk.topic("kept", cleanup_policy="compact"), 0))
    talk.ask("no topics", request("DeleteRecords"))


@story("DescribeLogDirs")
def log_directories(talk: Talk) -> None:
    topic = _filled(talk)
    some = [{"topic": topic.name, "partitions": [0, 2, 3]}, {"topic": missing(talk).name}]
    talk.ask("some", request("DescribeLogDirs", topics=some))
    talk.ask("none", request("DescribeLogDirs", topics=[]))
    talk.ask_for_list("all", request("DescribeLogDirs", topics=None), "topics", "name")
