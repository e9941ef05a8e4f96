"""Describing, listing and changing configs."""

from differential.codec import Fields
from differential.connection import Request, request
from differential.requests import OFFSETS_TOPIC, missing
from differential.story import story
from differential.talk import TOPIC_RESOURCE, Talk

BROKER, LOGGER, CLIENT_METRICS, GROUP = 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)

Edit = tuple[str, int, str | None]
# The two brokers' files differ in these.
_PLACES = (
    *("listeners", "advertised.listeners", "log.dirs"),
    *("controller.quorum.voters", "controller.quorum.bootstrap.servers"),
)


def _resource(kind: int, name: str) -> Fields:
    return {"resource_type": kind, "resource_name": name}


def _describe(resource: Fields, *keys: str) -> Request:
    resources = [resource | {"configuration_keys": list(keys) or None}]
    return request("DescribeConfigs", resources=resources, include_synonyms=True)


def _wrong_resources(talk: Talk) -> dict[str, Fields]:
    return {
        "an unknown topic": _resource(TOPIC_RESOURCE, missing(talk).name),
        "an illegal topic": _resource(TOPIC_RESOURCE, "a b"),
        "a topic with no name": _resource(TOPIC_RESOURCE, ""),
        "another broker": _resource(BROKER, "2"),
        "a broker that is no number": _resource(BROKER, "one"),
        "another broker's loggers": _resource(LOGGER, "2"),
        "a group with no name": _resource(GROUP, ""),
        "client metrics with no name": _resource(CLIENT_METRICS, ""),
        "type 0": _resource(0, "x"),
        "an unknown type": _resource(3, "x"),
    }


@story("DescribeConfigs")
def describing_configs(talk: Talk) -> None:
    topic = _resource(TOPIC_RESOURCE, talk.topic(retention_bytes=5, cleanup_policy="compact").name)
    keys = "log.retention.ms", "log.retention.hours", "num.partitions", "ssl.key.password"
    for case, wanted in {
        "a topic": _describe(topic),
        "no synonyms": _describe(topic, "retention.bytes").but(include_synonyms=False),
        "documentation": _describe(topic, "retention.ms").but(include_documentation=True),
        "an unknown key": _describe(topic, "retention.ms", "no.such.key"),
        "a topic twice": request("DescribeConfigs", resources=[topic, topic]),
        "the offsets topic": _describe(_resource(TOPIC_RESOURCE, OFFSETS_TOPIC)),
        "the transactions topic": _describe(_resource(TOPIC_RESOURCE, "__transaction_state")),
        "the broker": _describe(_resource(BROKER, "1"), *keys),
        "all brokers": _describe(_resource(BROKER, "")),
        "a group": _describe(_resource(GROUP, "g"), "consumer.session.timeout.ms"),
        "client metrics": _describe(_resource(CLIENT_METRICS, "m")),
        "no resources": request("DescribeConfigs"),
        **{case: _describe(resource) for case, resource in _wrong_resources(talk).items()},
    }.items():
        talk.ask(case, wanted)


@story()
def every_broker_config(talk: Talk) -> None:
    describe = _describe(_resource(BROKER, "1")).but(include_synonyms=False)
    talk.ask_for_list("all keys", describe, "configs", "name", lambda name: name not in _PLACES)


def _changes(talk: Talk, api: str, of_topic: dict[str, list[Edit]]) -> None:
    def alter(resource: Fields, *edits: Edit) -> Request:
        configs: list[Fields] = [{"name": key, "value": value} for key, _, value in edits]
        if api == "IncrementalAlterConfigs":
            configs = [c | {"config_operation": e[1]} for c, e in zip(configs, edits, strict=True)]
        return request(api, resources=[resource | {"configs": configs}])

    topic = _resource(TOPIC_RESOURCE, talk.topic(segment_ms=9999).name)
    usual: Edit = "retention.bytes", SET, "7"
    talk.ask("only validating", alter(topic, usual).but(validate_only=True))
    if api != "AlterConfigs":  # Kafka never answers that one.
        talk.ask("a resource twice", request(api, resources=alter(topic).fields["resources"] * 2))
    talk.ask("no resources", request(api))
    for case, resource in _wrong_resources(talk).items():
        talk.ask(case, alter(resource, usual).but(validate_only=True))
    wrong: dict[str, list[Edit]] = {
        "an unknown key": [("no.such.key", SET, "1")],
        "no number": [("retention.ms", SET, "soon")],
        "out of range": [("min.cleanable.dirty.ratio", SET, "2")],
        "an unknown policy": [("cleanup.policy", SET, "keep")],
        "a null value": [("retention.ms", SET, None)],
        "a key twice": [usual, usual],
        "lags that contradict": [(f"{e}.compaction.lag.ms", SET, v) for e, v in _LAGS.items()],
    }
    for case, edits in wrong.items():
        talk.ask(case, alter(topic, *edits))
    for case, edits in of_topic.items():
        talk.ask(case, alter(topic, *edits))
        talk.catch_up()
        talk.ask(
            f"after {case}", _describe(topic, "retention.bytes", "segment.ms", "cleanup.policy")
        )

    for name in ("1", ""):
        broker = _resource(BROKER, name)
        for case, edit in {
            "a dynamic key": ("log.cleaner.backoff.ms", SET, "1000"),
            "a static key": ("node.id", SET, "2"),
            "no number": ("log.cleaner.backoff.ms", SET, "soon"),
            "an unknown key": ("no.such.key", SET, "1"),
        }.items():
            talk.ask(f"broker {name!r}: {case}", alter(broker, edit).but(validate_only=True))
    metrics = alter(_resource(CLIENT_METRICS, "m"), ("interval.ms", SET, "6000"))
    talk.ask("client metrics", metrics.but(validate_only=True))

    group, interval = _resource(GROUP, talk.name("g")), "consumer.heartbeat.interval.ms"
    for case, edit in {
        "an interval": (interval, SET, "6000"),
        "too short an interval": (interval, SET, "4999"),
        "no number": (interval, SET, "soon"),
        "a key of brokers": (f"group.{interval}", SET, "6000"),
        "a key of share groups": ("share.isolation.level", SET, "read_committed"),
    }.items():
        talk.ask(f"a group: {case}", alter(group, edit))
        talk.catch_up()
        talk.ask(f"a group after {case}", _describe(group, interval, "share.isolation.level"))


_LAGS = {"min": "9", "max": "1"}


@story("AlterConfigs")
def replacing_configs(talk: Talk) -> None:
    _changes(talk, "AlterConfigs", {"replacing": [("retention.bytes", SET, "7")], "clearing": []})


@story("IncrementalAlterConfigs")
def editing_configs(talk: Talk) -> None:
    edits: dict[str, list[Edit]] = {
        "setting": [("retention.bytes", SET, " 7 ")],
        "deleting": [("segment.ms", DELETE, None), ("retention.ms", DELETE, None)],
        "deleting an unknown key": [("no.such.key", DELETE, None)],
        "appending": [("cleanup.policy", APPEND, "compact")],
        "appending again": [("cleanup.policy", APPEND, "compact")],
        "subtracting": [("cleanup.policy", SUBTRACT, "delete")],
        "subtracting the last": [("cleanup.policy", SUBTRACT, "compact")],
        "appending to a number": [("retention.bytes", APPEND, "1")],
        "an unknown operation": [("retention.bytes", 4, "1")],
        "no edits": [],
    }
    _changes(talk, "IncrementalAlterConfigs", edits)


@story("ListConfigResources")
def listing_resources(talk: Talk) -> None:
    talk.topic()
    for types in ([], [TOPIC_RESOURCE]):
        listing = request("ListConfigResources", resource_types=types)
        talk.ask_for_list(f"types {types}", listing, "config_resources", "resource_name")
    for types in ([BROKER, LOGGER], [BROKER, BROKER], [CLIENT_METRICS, GROUP], [0], [BROKER, 3]):
        talk.ask(f"types {types}", request("ListConfigResources", resource_types=types))
