"""Groups on the `consumer` protocol. Instance ids fix the order in which `range` deals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from differential.codec import Fields, layout
from differential.connection import Request, request
from differential.requests import commit, delete_offsets, fetch_offsets, missing, offsets
from differential.story import story
from differential.talk import Talk, Topic, values

_APIS = "ConsumerGroupHeartbeat", "ConsumerGroupDescribe"
_LONG_MS = 600_000
_LEAVE, _LEAVE_FOR_NOW = -1, -2


@dataclass(frozen=True)
class _Group:
    talk: Talk
    id: str
    topic: Topic

    def beat(self, member: str, epoch: int, owned: Sequence[int] | None = None) -> Request:
        topics = [{"topic_id": self.topic.id, "partitions": list(owned)}] if owned else []
        who = {"group_id": self.id, "member_id": member, "member_epoch": epoch}
        beat = request("ConsumerGroupHeartbeat", **who)
        return beat if owned is None else beat.but(topic_partitions=topics)

    def join(self, member: str, **fields: Any) -> Request:
        usual = {"subscribed_topic_names": [self.topic.name], "server_assignor": "range"}
        return self.beat(member, 0, []).but(rebalance_timeout_ms=_LONG_MS, **usual | fields)

    def step(self, case: str, wanted: Request) -> int:
        """Returns the member's epoch."""
        epoch: int = self.talk.ask(case, wanted)["member_epoch"]
        self.talk.ask(f"after {case}", request("ConsumerGroupDescribe", group_ids=[self.id]))
        return epoch


def _group(talk: Talk) -> _Group:
    return _Group(talk, talk.name("group"), talk.topic(partitions=2))


@story(*_APIS)
def consumer_rebalances(talk: Talk) -> None:
    group = _group(talk)
    first = group.step("the first member", group.join("a", instance_id="a", rack_id="rack"))
    group.step("acknowledging", group.beat("a", first, [0, 1]))
    group.step("nothing new", group.beat("a", first))
    second = group.step("the second member", group.join("b", instance_id="b"))
    group.step("told to give one up", group.beat("a", first))
    group.step("waiting for it", group.beat("b", second))
    group.step("still holding it", group.beat("a", first, [0, 1]))
    group.step("giving it up", group.beat("a", first, [0]))
    group.step("a lost answer", group.beat("a", first, [0]))
    group.step("an old epoch with too much", group.beat("a", first, [0, 1]))
    group.step("a future epoch", group.beat("a", second + 1))
    group.step("taking it", group.beat("b", second))
    talk.ask("a group with members", request("DeleteGroups", groups_names=[group.id]))

    group.step("an instance in use", group.join("c", instance_id="b"))
    group.step("another's instance", group.beat("a", second).but(instance_id="b"))
    group.step("an unknown instance", group.beat("a", second).but(instance_id="c"))
    group.step("leaving for now", group.beat("b", _LEAVE_FOR_NOW).but(instance_id="b"))
    group.step("coming back", group.join("c", instance_id="b"))
    group.step("the replaced member", group.beat("b", second).but(instance_id="b"))
    group.step("leaving", group.beat("c", _LEAVE).but(instance_id="b"))
    third = group.step("inheriting", group.beat("a", second))
    group.step("joining again", group.join("a", instance_id="a"))
    group.step("unsubscribing", group.beat("a", third).but(subscribed_topic_names=[]))
    group.step("the last member leaves", group.beat("a", _LEAVE))
    talk.ask("an empty group", request("DeleteGroups", groups_names=[group.id]))
    group.step("a deleted group", group.beat("a", third))


@story(*_APIS)
def consumer_refusals(talk: Talk) -> None:
    group = _group(talk)
    group.step("leaving an unknown group", group.beat("a", _LEAVE))
    epoch = group.step("the default assignor", group.join("a", server_assignor=None))
    for case, wanted in {
        "a group with no name": group.join("b", group_id=""),
        "a blank group": group.join("b", group_id=" "),
        "an empty instance": group.join("b", instance_id=""),
        "an empty rack": group.join("b", rack_id=""),
        "no rebalance timeout": group.join("b").but(rebalance_timeout_ms=-1),
        "no subscription": group.join("b", subscribed_topic_names=None),
        "null partitions": group.join("b", topic_partitions=None),
        "partitions already": group.join("b", **group.beat("b", 0, [0]).fields),
        "an unknown assignor": group.join("b", server_assignor="other"),
        "a stranger": group.beat("b", epoch),
        "a stranger leaves": group.beat("b", _LEAVE),
        "no member id": group.beat("", epoch),
        "leaving for now with no instance": group.beat("a", _LEAVE_FOR_NOW),
        "an epoch below those for leaving": group.beat("a", -3),
    }.items():
        group.step(case, wanted)
    unknown = talk.name("unknown")
    for case, names in {"no": [], "unknown": [unknown, unknown], "nameless": [""]}.items():
        talk.ask(f"{case} groups", request("ConsumerGroupDescribe", group_ids=names))
    describe = request("ConsumerGroupDescribe", group_ids=[group.id])
    talk.ask("operations", describe.but(include_authorized_operations=True))

    joins: dict[str, Fields] = {
        "an unknown topic": {"subscribed_topic_names": [missing(talk).name]},
        "an empty subscription": {"subscribed_topic_names": []},
        "a topic twice": {"subscribed_topic_names": [group.topic.name] * 2},
        "no member id yet": {"member_id": ""},
    }
    for case, fields in joins.items():
        alone = _Group(talk, talk.name(case), group.topic)
        alone.step(case, alone.join("a", **fields))


@story()
def consumer_patterns(talk: Talk) -> None:
    group = _group(talk)
    join = group.join("a", subscribed_topic_names=None)
    talk.ask("a malformed pattern", join.but(subscribed_topic_regex="("))
    talk.ask("a look-ahead", join.but(subscribed_topic_regex="(?=a)a"))
    talk.ask("a Unicode class", join.but(subscribed_topic_regex=r"\pL", group_id=talk.name("wide")))
    matching = join.but(subscribed_topic_regex=talk.name("t.*"))
    talk.ask("a pattern", matching)
    talk.ask("matched", matching, until=lambda answer: any(values(answer, "partitions")))


@story("OffsetCommit", "OffsetFetch")
def consumer_offsets(talk: Talk) -> None:
    group, other = _group(talk), talk.topic("other")
    old = talk.prepare(group.join("a"))["member_epoch"]
    widening = group.beat("a", old).but(subscribed_topic_names=[group.topic.name, "none"])
    epoch = talk.ask("a wider subscription", widening)["member_epoch"]
    for case, (member, at) in {
        "a member": ("a", epoch),
        "the epoch at which it got the partition": ("a", old),
        "an epoch before that": ("a", old - 1),
        "a future epoch": ("a", epoch + 1),
        "no epoch": ("a", -1),
        "a stranger": ("b", epoch),
        "nobody": ("", -1),
    }.items():
        by = {"member_id": member, "generation_id_or_member_epoch": at}
        for topic in (group.topic, other):
            talk.ask(f"{case}, {topic is other=}", commit(group.id, offsets(topic, 1)).but(**by))
        talk.ask(case, fetch_offsets(group.id, other, member_id=member or None, member_epoch=at))
    talk.ask("a subscribed topic", delete_offsets(group.id, group.topic))
    talk.ask("another topic", delete_offsets(group.id, other))


@story("JoinGroup", "SyncGroup", "Heartbeat", "LeaveGroup")
def changing_protocols(talk: Talk) -> None:
    group = _group(talk)

    def embedded(message: str, **fields: Any) -> bytes:
        return b"\0\1" + layout(f"ConsumerProtocol{message}", 1).encode(fields)

    subscription = embedded("Subscription", topics=[group.topic.name])
    classic: Fields = {"group_id": group.id}
    join = request(
        "JoinGroup",
        session_timeout_ms=_LONG_MS,
        rebalance_timeout_ms=_LONG_MS,
        protocol_type="consumer",
        protocols=[{"name": "range", "metadata": subscription}],
        **classic,
    )
    member = talk.ask("a classic member", join.but(group_instance_id="a").at(5))["member_id"]
    classic |= {"member_id": member}
    both = [{"topic": group.topic.name, "partitions": [0, 1]}]
    share = {"member_id": member, "assignment": embedded("Assignment", assigned_partitions=both)}
    sync, beat = (request(api, generation_id=1, **classic) for api in ("SyncGroup", "Heartbeat"))
    sync = sync.but(protocol_type="consumer", protocol_name="range")
    talk.ask("its sync", sync.but(assignments=[share]))

    epoch = group.step("a consumer member converts the group", group.join("b", instance_id="b"))
    talk.ask("told to join again", beat)
    talk.ask("an old generation", beat.but(generation_id=0))
    talk.ask("another protocol", join.but(protocols=[{"name": "other", "metadata": subscription}]))
    talk.ask("another protocol type", join.but(protocol_type="connect"))
    again = talk.ask("joining again", join.but(group_instance_id="a", **classic))
    talk.ask("syncing again", sync.but(generation_id=again["generation_id"]))
    talk.ask("settled", beat.but(generation_id=again["generation_id"]))
    group.step("taking its share", group.beat("b", epoch))
    group.step("the consumer member leaves", group.beat("b", _LEAVE))
    talk.ask("converted back", request("DescribeGroups", groups=[group.id]))
    talk.ask("leaving", request("LeaveGroup", members=[{"member_id": member}], **classic))
    group.step("an empty classic group", group.join("c"))
