"""The rights to groups and their offsets."""

from typing import Any

from differential.connection import request
from differential.requests import (
    PATIENT_MS,
    commit,
    delete_offsets,
    fetch_offsets,
    offsets,
)
from differential.secured_stories.needs.table import Cases, needs
from differential.secured_stories.trial import Scene


@needs("FindCoordinator", "Group-Describe", also="Transaction-Describe")
def _(scene: Scene) -> Cases:
    find = request("FindCoordinator", key="any", coordinator_keys=["any"])
    both = find.but(key=scene.hidden_name, coordinator_keys=["any", scene.hidden_name])
    return {
        "a group": find,
        "a hidden group": both,
        "a transaction": find.but(key_type=1),
        "a hidden transaction": both.but(key_type=1),
        "a share group key": find.but(key_type=2),
    }


def _as_member(api: str, **fields: Any) -> None:
    def requests(scene: Scene) -> Cases:
        kinds = "a group", "a missing group", "a hidden group"
        stranger = request(api, member_id="stranger", **fields)
        return {k: stranger.but(group_id=g) for k, g in zip(kinds, scene.groups, strict=False)}

    needs(api, "Group-Read")(requests)


_PROTOCOL = {"protocol_type": "consumer", "protocols": [{"name": "range"}]}
_as_member("JoinGroup", session_timeout_ms=PATIENT_MS, **_PROTOCOL)
_as_member("SyncGroup", protocol_type="consumer", protocol_name="range")
_as_member("Heartbeat")
_as_member("LeaveGroup", members=[{"member_id": "stranger"}])


@needs("ConsumerGroupHeartbeat", "Group-Read Topic-Describe")
def _(scene: Scene) -> Cases:
    beat = request("ConsumerGroupHeartbeat", group_id=scene.group, member_id="m", member_epoch=1)
    return {
        "a topic": beat.but(subscribed_topic_names=[scene.topic.name]),
        "all kinds": beat.but(subscribed_topic_names=[topic.name for topic in scene.topics]),
        "no topics": beat,
        "a hidden group": beat.but(group_id=scene.hidden_name),
    }


def _by_group(api: str, rights: str, array: str, **fields: Any) -> None:
    def requests(scene: Scene) -> Cases:
        lists = {"a group": [scene.group], "all kinds": scene.groups}
        return {case: request(api, **{array: groups}, **fields) for case, groups in lists.items()}

    needs(api, rights)(requests)


_by_group("DescribeGroups", "Group-Describe", "groups", include_authorized_operations=True)
_by_group("ConsumerGroupDescribe", "Group-Describe", "group_ids")
_by_group("DeleteGroups", "Group-Delete", "groups_names")


@needs("ListGroups", "", also="Group-Describe Cluster-Describe", lists=("groups", "group_id"))
def _(scene: Scene) -> Cases:
    return {f"with {len(scene.groups)} names in use": request("ListGroups")}


@needs("OffsetCommit", "Group-Read Topic-Read")
def _(scene: Scene) -> Cases:
    every = commit(scene.group, *(offsets(topic, 2) for topic in scene.topics))
    return {
        "a topic": commit(scene.group, offsets(scene.topic, 2)),
        "all kinds": every,
        "from a stranger": every.but(member_id="stranger", generation_id_or_member_epoch=1),
        "a hidden group": every.but(group_id=scene.hidden_name),
    }


@needs("OffsetFetch", "Group-Describe Topic-Describe")
def _(scene: Scene) -> Cases:
    topics = [{"name": topic.name, "partition_indexes": [0]} for topic in scene.topics]
    groups = [{"group_id": group, "topics": topics} for group in scene.groups]
    cases = {
        "a topic": fetch_offsets(scene.group, scene.topic),
        "all kinds": request("OffsetFetch", groups=groups, **groups[0]),
    }
    if scene.talk.versions["OffsetFetch"] >= 2:
        cases["every topic"] = fetch_offsets(scene.group, None)
    return cases


@needs("OffsetDelete", "Group-Delete Topic-Read")
def _(scene: Scene) -> Cases:
    one = delete_offsets(scene.group, scene.topic)
    every = one.but(topics=[{"name": t.name, "partitions": [{}]} for t in scene.topics])
    missing_group = every.but(group_id=scene.missing.name)
    return {"a topic": one, "all kinds": every, "a missing group": missing_group}
