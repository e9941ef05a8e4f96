"""Groups on the classic protocol, in each of their states."""

from dataclasses import dataclass

from differential.codec import Fields, layout
from differential.connection import Request, request
from differential.requests import commit, delete_offsets, fetch_offsets, offsets
from differential.story import story
from differential.talk import Talk, Topic, values

_LONG_MS = 600_000
_MEMBER_ID_REQUIRED = 79
_MEMBERSHIP = "JoinGroup", "SyncGroup", "Heartbeat", "LeaveGroup"
_APIS = *_MEMBERSHIP, "DescribeGroups", "ListGroups", "DeleteGroups", "OffsetCommit"


@dataclass(frozen=True)
class _Group:
    talk: Talk
    id: str
    topic: Topic

    def join(self, member: str = "", *protocols: str) -> Request:
        topics = layout("ConsumerProtocolSubscription", 0).encode({"topics": [self.topic.name]})
        offered = [{"name": name, "metadata": b"\0\0" + topics} for name in protocols or ["range"]]
        timeouts = {"session_timeout_ms": _LONG_MS, "rebalance_timeout_ms": _LONG_MS}
        join = self._request("JoinGroup", member).but(protocol_type="consumer", protocols=offered)
        return join.but(**timeouts)

    def newcomer(self, *protocols: str) -> Request:
        """The join that lets a new member in. From v4 it must first be given its id."""
        if self.talk.versions["JoinGroup"] < 4:
            return self.join("", *protocols)
        given = self.talk.ask("asking for an id", self.join("", *protocols))
        assert given["error_code"] == _MEMBER_ID_REQUIRED, given
        return self.join(given["member_id"], *protocols)

    def sync(self, member: str, generation: int, *assigned: str) -> Request:
        shares = [{"member_id": m, "assignment": bytes([n])} for n, m in enumerate(assigned)]
        sync = self._request("SyncGroup", member).but(generation_id=generation, assignments=shares)
        return sync.but(protocol_type="consumer", protocol_name="range")

    def heartbeat(self, member: str, generation: int) -> Request:
        return self._request("Heartbeat", member).but(generation_id=generation)

    def commit(self, member: str, generation: int) -> Request:
        by = {"member_id": member, "generation_id_or_member_epoch": generation}
        return commit(self.id, offsets(self.topic, 1)).but(**by)

    def leave(self, member: str, instance: str | None = None) -> Request:
        members = [{"member_id": member, "group_instance_id": instance}]
        return self._request("LeaveGroup", member).but(members=members)

    def wait_until(self, state: str) -> None:
        describe = request("DescribeGroups", groups=[self.id])
        self.talk.prepare(describe, until=lambda answer: state in values(answer, "group_state"))

    def look(self, state: str) -> None:
        describe = request("DescribeGroups", groups=[self.id], include_authorized_operations=True)
        self.talk.ask(state, describe)
        self.talk.ask(state, request("ConsumerGroupDescribe", group_ids=[self.id]))
        self.talk.ask_for_list(state, request("ListGroups"), "groups", "group_id")

    def probe(self, state: str, member: str, generation: int) -> None:
        """Requests that leave the members as they are."""
        self.look(state)
        for case, who in {
            "a stranger": ("stranger", generation),
            "nobody": ("", -1),
            "an older generation": (member, generation - 1),
            "a newer generation": (member, generation + 1),
        }.items():
            for ask in (self.heartbeat, self.commit, self.sync):
                self.talk.ask(f"{state}: {case}", ask(*who))
        for case, wanted in {
            "a heartbeat": self.heartbeat(member, generation),
            "a commit": self.commit(member, generation),
            "a stranger joins": self.join("stranger"),
            "a stranger leaves": self.leave("stranger"),
            "an unknown instance leaves": self.leave("", "stranger"),
            "nobody leaves": self.leave("").but(members=[]),
            "deleting an offset": delete_offsets(self.id, self.topic),
            "fetching an offset": fetch_offsets(self.id, self.topic),
        }.items():
            self.talk.ask(f"{state}: {case}", wanted)

    def _request(self, api: str, member: str) -> Request:
        return request(api, group_id=self.id, member_id=member)


def _group(talk: Talk) -> _Group:
    return _Group(talk, talk.name("group"), talk.topic())


def _founded(group: _Group, *protocols: str) -> str:
    joined = group.talk.ask("the first member", group.newcomer(*protocols))
    return str(joined["member_id"])


@story(*_APIS)
def classic_rebalances(talk: Talk) -> None:
    group = _group(talk)
    delete = request("DeleteGroups", groups_names=[group.id])
    first = _founded(group, "range", "sticky")
    group.probe("completing", first, 1)
    talk.ask("the same join again", group.join(first, "range", "sticky"))
    talk.ask("the leader's sync", group.sync(first, 1, first))
    group.probe("stable", first, 1)
    talk.ask("the same sync again", group.sync(first, 1))
    talk.ask("a group with members", delete)
    for field in ("protocol_type", "protocol_name"):
        talk.ask(f"another {field}", group.sync(first, 1).but(**{field: "other"}))
        talk.ask(f"no {field}", group.sync(first, 1).but(**{field: None}))
    talk.ask("another protocol type", group.join().but(protocol_type="other"))
    talk.ask("no protocol in common", group.join("", "other"))

    joined = talk.ask_aside("the second member", group.newcomer("sticky"))
    group.wait_until("PreparingRebalance")
    group.probe("preparing", first, 1)
    talk.ask("a sync while preparing", group.sync(first, 1))
    talk.ask("the leader joins again", group.join(first, "range", "sticky"))
    second = joined()["member_id"]
    sticky = {"protocol_name": "sticky"}
    synced = talk.ask_aside("the follower's sync", group.sync(second, 2).but(**sticky))
    talk.ask("nothing for the leader", group.sync(first, 2, "stranger", second).but(**sticky))
    synced()
    talk.ask("a follower joins unchanged", group.join(second, "sticky"))
    group.look("stable with two")

    talk.ask("the leader leaves", group.leave(first))
    talk.ask("after the leader left", group.heartbeat(second, 2))
    talk.ask("a new leader", group.join(second, "sticky"))
    talk.ask("the last member leaves", group.leave(second))
    group.probe("empty", second, 4)
    talk.ask("an empty group", delete)
    talk.ask("a deleted group", delete)
    group.look("deleted")


@story(*_APIS)
def classic_refusals(talk: Talk) -> None:
    group = _group(talk)
    for name in (group.id, ""):
        for wanted in (group.heartbeat("m", 1), group.sync("m", 1), group.leave("m")):
            talk.ask(f"no group {name and 'of that name'}", wanted.but(group_id=name))
    for number, (case, wanted) in enumerate(
        {
            "a member of an unknown group": group.join("stranger"),
            "too short a session": group.join().but(session_timeout_ms=5999),
            "too long a session": group.join().but(session_timeout_ms=1_800_001),
            "no protocol type": group.join().but(protocol_type=""),
            "no protocols": group.join().but(protocols=[]),
        }.items()
    ):
        name = f"{group.id}-{number}"
        talk.ask(case, wanted.but(group_id=name))
        talk.ask(f"after {case}", request("DescribeGroups", groups=[name]))
    talk.ask("a group with no name", group.join().but(group_id=""))
    for case, names in {"no": [], "unknown": [group.id, group.id], "nameless": [""]}.items():
        talk.ask(f"{case} groups", request("DescribeGroups", groups=names))
        talk.ask(f"{case} groups", request("DeleteGroups", groups_names=names))
    if talk.versions["JoinGroup"] >= 4:
        pending = group.newcomer().fields["member_id"]
        group.look("with a pending member")
        talk.ask("a pending member", group.heartbeat(pending, 0))
        talk.ask("a pending member", group.leave(pending))
        talk.ask("a pending member that left", group.join(pending))


@story(*_MEMBERSHIP)
def static_members(talk: Talk) -> None:
    if talk.versions["JoinGroup"] < 5:
        return
    group = _group(talk)
    instance: Fields = {"group_instance_id": "instance"}
    old = talk.ask("joining", group.join().but(**instance))["member_id"]
    talk.ask("syncing", group.sync(old, 1, old).but(**instance))
    new = talk.ask("restarting", group.join().but(**instance))["member_id"]
    group.look("restarted")
    for ask in (group.heartbeat, group.commit, group.sync):
        talk.ask("the new member", ask(new, 1).but(**instance))
        talk.ask("the new member without its instance", ask(new, 1))
        talk.ask("the old member", ask(old, 1).but(**instance))
        talk.ask("another instance", ask(new, 1).but(group_instance_id="other"))
    talk.ask("the old member", group.join(old).but(**instance))
    talk.ask("the old member", group.leave(old, "instance"))
    talk.ask("another instance", group.join(new).but(group_instance_id="other"))
    talk.ask("restarting with another protocol", group.join("", "sticky").but(**instance))
    talk.ask("removing the instance", group.leave("", "instance"))
    group.look("removed")


@story("ListGroups", "DescribeGroups")
def listing_groups(talk: Talk) -> None:
    group = _group(talk)
    member = _founded(group)
    talk.prepare(group.sync(member, 1, member))
    other = _Group(talk, talk.name("connect"), group.topic)
    joining = other.join().but(protocol_type="connect", group_instance_id="instance")
    talk.ask("another protocol type", joining)
    talk.ask("another protocol type", delete_offsets(other.id, group.topic))
    talk.prepare(commit(talk.name("simple"), offsets(group.topic, 1)))
    modern = {"group_id": talk.name("modern"), "member_id": "m", "rebalance_timeout_ms": _LONG_MS}
    subscription: Fields = {"subscribed_topic_names": [group.topic.name], "topic_partitions": []}
    talk.prepare(request("ConsumerGroupHeartbeat", **modern, **subscription))

    names = [group.id, other.id, talk.name("simple"), talk.name("modern")]
    talk.ask("each kind", request("DescribeGroups", groups=names))
    filters: list[Fields] = [
        *({"states_filter": s} for s in ([], ["Stable"], [" eMPTY ", "other"], ["other"])),
        *({"types_filter": t} for t in (["classic"], ["CONSUMER", "share"], ["other"])),
        {"states_filter": ["Stable"], "types_filter": ["Classic"]},
    ]
    for wanted in filters:
        talk.ask_for_list(str(wanted), request("ListGroups", **wanted), "groups", "group_id")
