"""Tells a story to both brokers, and finds the fields in which their answers differ."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from differential.codec import Fields, api_keys
from differential.connection import request
from differential.story import Advertised, Listener, Story
from differential.talk import BEACON, Exchange, Talk, succeeds
from harness.brokers import Broker, Kafka, Settings

ABSENT = "<absent>"

SETTINGS: Settings = {
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    # The stories' records are old, and must stay.
    "log.retention.ms": -1,
    # No member may expire, however slow the machine.
    "group.consumer.session.timeout.ms": 600_000,
    "group.consumer.max.session.timeout.ms": 600_000,
    # Kafka is to do at once what it would do later.
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 20,
}

# Kafka answers most requests in the order of some hash table. In these lists the order counts.
_ORDERED = {
    "Fetch": {"responses", "partitions", "records"},
    "Produce": {"record_errors"},
    "DescribeTopicPartitions": {"topics", "partitions"},
    "DescribeConfigs": {"synonyms"},
}
# What tells the items of a list apart.
_KEYS = (
    *("api_key", "key", "name", "topic", "topic_name", "resource_type", "resource_name"),
    *("group_id", "transactional_id", "member_id", "producer_id", "topic_id"),
    *("user", "mechanism", "entity_type", "entity_name"),
    *("index", "partition", "partition_id", "partition_index", "first_offset"),
)

_ACL_KEYS = (
    *("resource_type", "resource_name", "pattern_type"),
    *("principal", "host", "operation", "permission_type"),
)


@dataclass(frozen=True)
class Difference:
    api: str
    case: str
    field: str
    kafka: Any
    ours: Any


Differences = Mapping[Difference, list[int]]
"""Each with the versions at which it shows."""


def start(*brokers: Broker, more: Callable[[Broker], Settings] = lambda _: {}) -> None:
    """Leaves nothing for a story to wait for: the internal topics exist, and are loaded."""
    for broker in brokers:
        quorum: Settings = {}
        if isinstance(broker, Kafka):
            # Only then can its voters change, as Ringmill's always can.
            broker.format_options = ["--standalone"]
            quorum = {
                "controller.quorum.voters": None,
                "controller.quorum.bootstrap.servers": f"127.0.0.1:{broker.controller_port}",
            }
        broker.launch({**SETTINGS, **quorum, **more(broker)})
    for broker in brokers:
        broker.wait_until_ready()
        newest = {api: versions[-1] for api, versions in advertised(broker, "broker").items()}
        with closing(Talk(broker, broker.port, newest, prefix="")) as talk:
            talk.topic(BEACON)
            for key_type in (0, 1):
                find = request("FindCoordinator", key_type=key_type, coordinator_keys=["any"])
                talk.prepare(find, until=succeeds)
            talk.catch_up()
            talk.prepare(request("ListGroups"), until=succeeds)
            talk.prepare(request("ListTransactions"), until=succeeds)
            talk.prepare(request("InitProducerId", transactional_id=None).at(5), until=succeeds)


def advertised(broker: Broker, listener: Listener) -> Advertised:
    names = {key: name for name, key in api_keys().items()}
    with closing(Talk(broker, _port(broker, listener), {}, prefix="")) as talk:
        apis = talk.prepare(request("ApiVersions").at(0))["api_keys"]
    return {names[a["api_key"]]: range(a["min_version"], a["max_version"] + 1) for a in apis}


class Comparison:
    def __init__(self, kafka: Broker, ours: Broker) -> None:
        self.covered: set[tuple[Listener, str, int]] = set()
        """The APIs and versions that a story of their own has compared so far."""
        self._kafka = kafka
        self._ours = ours
        self._told: dict[Story, Differences] = {}

    def differences(self, story: Story) -> Differences:
        if story not in self._told:
            found = defaultdict(list)
            rounds = story.rounds(advertised(self._ours, story.listener))
            for number, versions in enumerate(rounds):
                for difference, version in self._compare_round(story, versions, number):
                    found[difference].append(version)
            self._told[story] = found
        return self._told[story]

    def _compare_round(
        self, story: Story, versions: Mapping[str, int], number: int
    ) -> Iterator[tuple[Difference, int]]:
        with ThreadPoolExecutor() as threads:
            kafkas, ours = threads.map(
                lambda broker: self._tell(story, broker, versions, number),
                [self._kafka, self._ours],
            )
        self.covered |= {(story.listener, e.api, e.version) for e in ours if e.api in story.apis}
        for theirs, own in zip(kafkas, ours, strict=True):
            for field, kafkas_value, our_value in _differing(
                own.api, "", theirs.answer, own.answer
            ):
                yield Difference(own.api, own.case, field, kafkas_value, our_value), own.version

    def _tell(
        self, story: Story, broker: Broker, versions: Mapping[str, int], number: int
    ) -> list[Exchange]:
        prefix = f"{story.name.replace('_', '-')}-{number}-"
        with closing(Talk(broker, _port(broker, story.listener), versions, prefix)) as talk:
            story.tell(talk)
        return talk.exchanges


def report(differences: Differences) -> str:
    return "\n".join(
        f"{d.api} v{','.join(map(str, sorted(set(versions))))}, {d.case}: {d.field}\n"
        f"    Kafka: {d.kafka}\n    ours:  {d.ours}"
        for d, versions in differences.items()
    )


def _port(broker: Broker, listener: Listener) -> int:
    return broker.port if listener == "broker" else broker.controller_port


def _differing(api: str, path: str, kafka: Any, ours: Any) -> Iterator[tuple[str, Any, Any]]:
    if kafka == ours:
        return
    if isinstance(kafka, dict) and isinstance(ours, dict):
        if "connection" in kafka or "connection" in ours:
            yield "connection", kafka.get("connection", "open"), ours.get("connection", "open")
            return
        for name in kafka | ours:
            inner = f"{path}.{name}" if path else name
            yield from _differing(api, inner, kafka.get(name, ABSENT), ours.get(name, ABSENT))
    elif isinstance(kafka, list) and isinstance(ours, list):
        is_ordered = path.rpartition(".")[2] in _ORDERED.get(api, ())
        kafkas, own = (dict(enumerate(s) if is_ordered else _keyed(s)) for s in (kafka, ours))
        for key in kafkas | own:
            item = f"{path}[{key}]"
            yield from _differing(api, item, kafkas.get(key, ABSENT), own.get(key, ABSENT))
    else:
        yield path, _hashable(kafka), _hashable(ours)


def _keyed(items: Iterable[Any]) -> Iterator[tuple[object, Any]]:
    seen: Counter[str] = Counter()
    for item in items:
        key = _key(item) if isinstance(item, dict) else str(item)
        yield key + " again" * seen[key], item
        seen[key] += 1


def _key(item: Fields) -> str:
    if "entity" in item:
        return ",".join(sorted(map(_key, item["entity"])))
    if "pattern_type" in item or "permission_type" in item:
        return " ".join(str(item[name]) for name in _ACL_KEYS if name in item)
    return " ".join([str(item[name]) for name in _KEYS if name in item][:2])


def _hashable(value: Any) -> Any:
    return repr(value) if isinstance(value, dict | list) else value
