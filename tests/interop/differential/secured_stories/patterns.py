"""Consumer groups and fetch sessions, when some of their topics are denied."""

from differential.codec import Fields
from differential.connection import request
from differential.requests import fetch
from differential.secured import DENY, acl, create_acls, logged_in, user
from differential.secured_stories.trial import Scene
from differential.story import story
from differential.talk import Talk

CONSUMER = frozenset(["Group-Read", "Topic-Read"])


def _is_assigned(answer: Fields) -> bool:
    return bool(answer["assignment"] and answer["assignment"]["topic_partitions"])


@story()
def a_pattern_matches_no_hidden_topic(talk: Talk) -> None:
    scene, group = Scene(talk), talk.name("group")
    assert scene.topic != scene.hidden
    beat = request("ConsumerGroupHeartbeat", group_id=group, member_id="m", topic_partitions=[])
    join = beat.but(rebalance_timeout_ms=600_000, subscribed_topic_regex=talk.name(".*"))
    describe = request("ConsumerGroupDescribe", group_ids=[group])
    with logged_in(talk, CONSUMER):
        # The brokers match at different moments, so their epochs differ.
        joined = talk.prepare(join, until=_is_assigned)
        talk.keep("its assignment", join, {"assignment": joined["assignment"]})
    with logged_in(talk, frozenset(["Group-Describe"])):
        talk.ask("with no right to its topic", describe)


@story()
def a_group_with_a_hidden_topic_is_not_described(talk: Talk) -> None:
    scene, groups = Scene(talk), [talk.name("open"), talk.name("other")]
    join = request("ConsumerGroupHeartbeat", member_id="m", topic_partitions=[])
    for group, topic in zip(groups, [scene.topic, scene.hidden], strict=True):
        terms = {"subscribed_topic_names": [topic.name], "rebalance_timeout_ms": 600_000}
        talk.prepare(join.but(group_id=group, **terms), until=_is_assigned)
    describe = request("ConsumerGroupDescribe", include_authorized_operations=True)
    with logged_in(talk, CONSUMER):
        talk.ask("both", describe.but(group_ids=groups))


@story("Fetch")
def a_withdrawn_right_stops_a_session(talk: Talk) -> None:
    topic = Scene(talk).topic
    with logged_in(talk, CONSUMER):
        opened = talk.ask("opening", fetch(topic).but(session_epoch=0))
        with talk.on_new_connection(talk.broker.port):
            create_acls(talk, acl("Topic-Read", user(CONSUMER), topic.name, permission_type=DENY))
        for epoch in 1, 2:
            going_on = request("Fetch", session_id=opened.get("session_id", 0), session_epoch=epoch)
            talk.ask("going on", going_on)
