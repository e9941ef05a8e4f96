"""Committed offsets of groups that have no members."""

from differential.connection import request
from differential.requests import commit, delete_offsets, fetch_offsets, missing, offsets
from differential.story import story
from differential.talk import Talk, Topic


@story("OffsetCommit")
def committing_offsets(talk: Talk) -> None:
    topic, group = talk.topic(partitions=2), talk.name("group")
    usual = commit(group, offsets(topic, 9))
    for case, wanted in {
        "a generation of an unknown group": usual.but(generation_id_or_member_epoch=1),
        "a first commit": commit(group, offsets(topic, 5, 0, 1, committed_metadata="note")),
        "a leader epoch": commit(group, offsets(topic, 6, committed_leader_epoch=3)),
        "null metadata": commit(group, offsets(topic, 4, committed_metadata=None)),
        "the longest metadata": commit(group, offsets(topic, 7, committed_metadata="x" * 4096)),
        "too much metadata": commit(group, offsets(topic, 8, committed_metadata="x" * 4097)),
        "metadata of wide letters": commit(group, offsets(topic, 8, committed_metadata="é" * 4096)),
        "a negative offset": commit(group, offsets(topic, -5)),
        "a retention time": usual.but(retention_time_ms=3_600_000),
        "a partition twice": commit(group, offsets(topic, 1), offsets(topic, 2)),
        "unknown partitions": commit(group, offsets(topic, 3, -1, 1, 2)),
        "an unknown topic": commit(group, offsets(missing(talk), 1), offsets(topic, 4)),
        "an illegal topic": commit(group, offsets(Topic("a b", topic.id), 1)),
        "no topics": commit(group),
        "a generation": usual.but(generation_id_or_member_epoch=1),
        "generation 0": usual.but(generation_id_or_member_epoch=0),
        "a member with no generation": usual.but(member_id="stranger"),
        "an instance with no generation": usual.but(group_instance_id="stranger"),
    }.items():
        talk.ask(case, wanted)
        talk.ask(f"after {case}", fetch_offsets(group, None))
    talk.ask("a group with no name", usual.but(group_id=""))
    talk.ask("a group with no name", fetch_offsets("", topic))
    talk.ask("a group with no name", delete_offsets("", topic))


@story("OffsetFetch")
def fetching_offsets(talk: Talk) -> None:
    topic, group, other = talk.topic(partitions=3), talk.name("group"), talk.name("other")
    stored = offsets(topic, 5, 0, 1, committed_leader_epoch=2, committed_metadata="note")
    talk.prepare(commit(group, stored))
    for case, wanted in {
        "partitions with and without offsets": fetch_offsets(group, topic, -1, 0, 2, 3),
        "a partition twice": fetch_offsets(group, topic, 0, 0),
        "stable offsets": fetch_offsets(group, topic).but(require_stable=True),
        "an unknown topic": fetch_offsets(group, missing(talk)),
        "an illegal topic": fetch_offsets(group, Topic("a b", topic.id)),
        "an unknown group": fetch_offsets(other, topic),
        "a member of a classic group": fetch_offsets(group, topic, member_id="m", member_epoch=1),
        "a member of an unknown group": fetch_offsets(other, topic, member_id="m", member_epoch=1),
        "no topics": request("OffsetFetch", group_id=group, groups=[{"group_id": group}]),
    }.items():
        talk.ask(case, wanted)
    if talk.versions["OffsetFetch"] >= 2:
        talk.ask("all topics", fetch_offsets(group, None))
        talk.ask("all topics of an unknown group", fetch_offsets(other, None))
    if talk.versions["OffsetFetch"] >= 8:
        for case, names in {"two": [group, other], "the same": [group, group], "no": []}.items():
            groups = [{"group_id": name, "topics": None} for name in names]
            talk.ask(f"{case} groups", request("OffsetFetch", groups=groups))


@story("OffsetDelete")
def deleting_offsets(talk: Talk) -> None:
    topic, group = talk.topic(partitions=3), talk.name("group")
    talk.prepare(commit(group, offsets(topic, 5, 0, 1, 2)))
    for case, wanted in {
        "one offset": delete_offsets(group, topic),
        "again": delete_offsets(group, topic),
        "unknown partitions": delete_offsets(group, topic, -1, 1, 3),
        "an unknown topic": delete_offsets(group, missing(talk)),
        "an unknown group": delete_offsets(talk.name("other"), topic),
        "an unknown group and topic": delete_offsets(talk.name("other"), missing(talk)),
        "no topics": request("OffsetDelete", group_id=group),
        "a partition twice": delete_offsets(group, topic, 2, 2),
    }.items():
        talk.ask(case, wanted)
        talk.ask(f"after {case}", fetch_offsets(group, None))

    talk.prepare(commit(group, offsets(topic, 5)))
    talk.prepare(request("DeleteTopics", topics=[{"name": topic.name}], timeout_ms=60_000))
    gone = fetch_offsets(group, None)
    talk.ask("its topic is deleted", gone, until=lambda answer: not answer["groups"][0]["topics"])
