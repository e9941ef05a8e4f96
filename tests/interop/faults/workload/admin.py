"""librdkafka's admin client, in our own process. Its changes and readings go into the history."""

from collections.abc import Callable, Iterable, Mapping
from time import monotonic_ns
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions as GroupPartitions
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewTopic,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)

from faults import history
from faults.history import HistoryWriter, Partition
from faults.plan import REPLICAS
from faults.workload import topics
from faults.workload.remote import ClientError

MARK = "retention.bytes"
"""A topic's key that takes a new, harmless value with each change, and with each creation."""

_LIMIT_S = 4


def librdkafka_config(bootstrap: str) -> dict[str, object]:
    return {
        "bootstrap.servers": bootstrap,
        "socket.connection.setup.timeout.ms": topics.REQUEST_TIMEOUT_MS,
        "reconnect.backoff.max.ms": 500,
        "enable.metrics.push": False,
        "log_level": 2,
    }


class Admin:
    """Each method raises `ClientError` if a request goes wrong."""

    def __init__(self, bootstrap: str, name: str, writer: HistoryWriter) -> None:
        self._client = AdminClient(librdkafka_config(bootstrap))
        self._name = name
        self._writer = writer

    def create_topic(self, topic: str, configs: Mapping[str, str]) -> None:
        new = NewTopic(topic, len(topics.partitions(topic)), REPLICAS, config=dict(configs))
        self._change(f"topic/{topic}", configs.get(MARK, "lasting"), "create_topics", new)

    def delete_topic(self, topic: str) -> None:
        self._change(f"topic/{topic}", None, "delete_topics", topic)

    def set_mark(self, topic: str, value: str | None) -> None:
        operation = AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
        entry = ConfigEntry(MARK, value, incremental_operation=operation)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        self._change(f"config/{topic}/{MARK}", value, "incremental_alter_configs", resource)

    def set_acl(self, user: str, *, allowed: bool) -> None:
        if allowed:
            self._change(f"acl/{user}", "allowed", "create_acls", _acl(AclBinding, user))
        else:
            self._change(f"acl/{user}", None, "delete_acls", _acl(AclBindingFilter, user))

    def delete_records(self, partition: Partition, offset: int) -> None:
        deletion = history.DeleteRecords(**self._invocation(), partition=partition, offset=offset)
        self._perform(deletion, "delete_records", TopicPartition(*partition, offset))

    def describe_topic(self, topic: str, *, final: bool = False) -> bool:
        """Returns whether it exists."""
        began = monotonic_ns()
        own = self._own_configs(topic)
        value = None if own is None else own.get(MARK, "unmarked")
        if own is not None and topic in topics.LASTING:
            value = "lasting"
            self._described(began, f"config/{topic}/{MARK}", own.get(MARK), final)
        self._described(began, f"topic/{topic}", value, final)
        return own is not None

    def describe_acl(self, user: str, *, final: bool = False) -> None:
        began = monotonic_ns()
        asked = self._client.describe_acls(_acl(AclBindingFilter, user), request_timeout=_LIMIT_S)
        self._described(began, f"acl/{user}", "allowed" if _result(asked) else None, final)

    def fetch_offsets(self, group: str) -> None:
        began = monotonic_ns()
        asked = [TopicPartition(*one) for one in topics.partitions(topics.GROUPS[group])]
        request = [GroupPartitions(group, asked)]
        (answer,) = self._ask("list_consumer_group_offsets", request, require_stable=True).values()
        for one in answer.topic_partitions:
            if one.error is not None:
                raise ClientError(f"the offsets of {group}: {one.error}")
            fetched = history.FetchedOffset(
                at=monotonic_ns(),
                client=self._name,
                began=began,
                group=group,
                partition=Partition(one.topic, one.partition),
                offset=one.offset,
                stable=True,
            )
            self._writer.write(fetched)

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def ends(self, partitions: Iterable[Partition], *, stable: bool) -> dict[Partition, int]:
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(partitions, OffsetSpec.latest(), level)

    def replicas(self) -> dict[Partition, tuple[int, list[int]]]:
        """The leader and the replicas of every partition."""
        try:
            metadata = self._client.list_topics(timeout=_LIMIT_S)
        except KafkaException as error:
            raise ClientError(error) from error
        return {
            Partition(name, number): (partition.leader, partition.replicas)
            for name, topic in metadata.topics.items()
            for number, partition in topic.partitions.items()
        }

    def _offsets(
        self, partitions: Iterable[Partition], which: OffsetSpec, level: IsolationLevel
    ) -> dict[Partition, int]:
        request = {TopicPartition(*partition): which for partition in partitions}
        answers = self._ask("list_offsets", request, isolation_level=level)
        return {Partition(key.topic, key.partition): one.offset for key, one in answers.items()}

    def _own_configs(self, topic: str) -> dict[str, str] | None:
        try:
            resource = ConfigResource(ResourceType.TOPIC, topic)
            (entries,) = self._ask("describe_configs", [resource]).values()
        except ClientError as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG
        return {key: one.value for key, one in entries.items() if ConfigSource(one.source) == own}

    def _ask(self, method: str, request: object, **options: object) -> dict[Any, Any]:
        futures = getattr(self._client, method)(request, request_timeout=_LIMIT_S, **options)
        return {key: _result(future) for key, future in futures.items()}

    def _invocation(self) -> dict[str, Any]:
        now = monotonic_ns()
        return {"at": now, "client": self._name, "id": f"{self._name}/{now}"}

    def _change(self, subject: str, value: str | None, method: str, item: object) -> None:
        change = history.Change(**self._invocation(), subject=subject, value=value)
        self._perform(change, method, item)

    def _perform(self, invocation: history.Invocation, method: str, item: object) -> None:
        def ends(outcome: history.Outcome, error: str = "") -> None:
            result = history.Result(
                at=monotonic_ns(), client=self._name, id=invocation.id, outcome=outcome, error=error
            )
            self._writer.write(result)

        self._writer.write(invocation)
        try:
            for answer in self._ask(method, [item]).values():
                if error := getattr(answer, "error", None):
                    raise ClientError(error)
        except ClientError as error:
            # Even "it exists already" may answer a retry, ours or the forwarding broker's.
            ends("unknown", str(error))
            raise
        ends("ok")

    def _described(self, began: int, subject: str, value: str | None, final: bool) -> None:
        described = history.Described(
            at=monotonic_ns(),
            client=self._name,
            began=began,
            subject=subject,
            value=value,
            final=final,
        )
        self._writer.write(described)


def _result(future: Any) -> Any:
    try:
        return future.result()
    except KafkaException as error:
        raise ClientError(error.args[0]) from error


def _acl(kind: Callable[..., object], user: str) -> object:
    """On a topic that nobody uses, so that it keeps no client out."""
    resource = (ResourceType.TOPIC, "guarded", ResourcePatternType.LITERAL)
    return kind(*resource, f"User:{user}", "*", AclOperation.READ, AclPermissionType.ALLOW)
