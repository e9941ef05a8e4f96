"""One round of a story with one broker, and the record of its answers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias
from uuid import UUID

from differential.codec import Fields
from differential.connection import CLOSED, Connection, Request, request
from differential.masks import Masks
from harness.brokers import Broker
from harness.processes import wait_until

Condition: TypeAlias = Callable[[Fields], bool]
Filter: TypeAlias = Callable[[str], bool]

BEACON = "beacon"
"""The topic whose config shows how far a broker has caught up."""
TOPIC_RESOURCE = 2

_POLL_S = 0.002
_SIGNALS = count(1)


@dataclass(frozen=True)
class Exchange:
    case: str
    api: str
    version: int
    answer: Fields


@dataclass(frozen=True)
class Topic:
    name: str
    id: UUID


class Talk:
    def __init__(self, broker: Broker, port: int, versions: Mapping[str, int], prefix: str) -> None:
        self.broker = broker
        self.versions = versions
        self.exchanges: list[Exchange] = []
        self._port = port
        self._prefix = prefix
        self._connections = [Connection(port)]
        self._places: dict[str | int, str] = {
            broker.port: "<broker's port>",
            broker.controller_port: "<controller's port>",
            str(broker.data): "<data>",
        }
        self._masks = Masks(prefix, self._places)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    @contextmanager
    def on_new_connection(self, port: int | None = None) -> Iterator[Connection]:
        """Meanwhile all goes by it. The port may be that of another listener."""
        usual, self._port = self._port, port or self._port
        self._places.setdefault(self._port, "<another listener's port>")
        self._connections.insert(0, Connection(self._port))
        try:
            yield self._connections[0]
        finally:
            self._connections.pop(0).close()
            self._port = usual

    def name(self, name: str) -> str:
        """For a topic, a group or a transaction that no other round knows."""
        return self._prefix + name

    def ask(self, case: str, request: Request, until: Condition | None = None) -> Fields:
        """Keeps the answer for comparison. With `until`, it asks again until that holds."""
        return self.keep(case, request, self.prepare(request, until))

    def ask_for_list(
        self, case: str, request: Request, array: str, key: str, keeps: Filter | None = None
    ) -> Fields:
        """For an answer that lists all of something. By default it keeps only this round's."""
        keeps = keeps or (lambda name: name is None or name.startswith(self._prefix))
        return self.keep(case, request, _only(self._exchange(request), array, key, keeps))

    def ask_aside(self, case: str, request: Request) -> Callable[[], Fields]:
        """Sends on another connection, and returns the function that waits for the answer."""
        connection = Connection(self._port)
        self._connections.append(connection)
        self._send(connection, request)
        return lambda: self.keep(case, request, self._receive(connection, request))

    def tell(self, request: Request) -> None:
        """For a request that gets no answer."""
        self._send(self._connections[0], request)

    def prepare(self, request: Request, until: Condition | None = None) -> Fields:
        """Like `ask`, for a step that is not compared."""
        answers = []

        def answered() -> bool:
            answers.append(self._exchange(request))
            self._masks.note_answer(request.api, answers[-1])
            return until is None or until(answers[-1])

        try:
            wait_until("the answer is as expected", answered, _POLL_S)
        except Exception as failure:
            failure.add_note(f"port {self._port} answered {request} with {answers[-1:]}")
            raise
        return answers[-1]

    def topic(self, name: str = "topic", partitions: int = 1, **configs: object) -> Topic:
        """Creates it, and waits until it is served. A config is named with `_` for `.`."""
        settings = [{"name": k.replace("_", "."), "value": str(v)} for k, v in configs.items()]
        topic = {"name": self.name(name), "num_partitions": partitions, "replication_factor": 1}
        create = request("CreateTopics", topics=[topic | {"configs": settings}])
        (created,) = self.prepare(create.at(7))["topics"]
        assert created["error_code"] == 0, created
        self.catch_up()
        return Topic(created["name"], created["topic_id"])

    def catch_up(self) -> None:
        """Kafka acts on a change after it has answered. This waits for all changes so far."""
        # The first signal shows that they have arrived, and the second that they are applied.
        for _ in range(2):
            self._signal(str(next(_SIGNALS)))

    def _signal(self, value: str) -> None:
        key = "file.delete.delay.ms"
        beacon = {"resource_type": TOPIC_RESOURCE, "resource_name": BEACON}
        change = beacon | {"configs": [{"name": key, "value": value}]}
        self.prepare(request("IncrementalAlterConfigs", resources=[change]))
        look = request("DescribeConfigs", resources=[beacon | {"configuration_keys": [key]}])
        self.prepare(look, until=lambda answer: value in values(answer, "value"))

    def _exchange(self, request: Request) -> Fields:
        self.tell(request)
        answer = self._connections[0].receive(request.api, self._version(request))
        if answer is CLOSED:
            self._connections[0].close()
            self._connections[0] = Connection(self._port)
        return answer

    def _version(self, request: Request) -> int:
        return self.versions[request.api] if request.version is None else request.version

    def _send(self, connection: Connection, request: Request) -> None:
        self._masks.note_request(request.fields)
        connection.send(request, self._version(request))

    def _receive(self, connection: Connection, request: Request) -> Fields:
        answer = connection.receive(request.api, self._version(request))
        self._masks.note_answer(request.api, answer)
        return answer

    def keep(self, case: str, request: Request, answer: Fields) -> Fields:
        """For comparison. A story may first take out what is bound to differ."""
        masked = self._masks.apply(request.api, answer)
        self.exchanges.append(Exchange(case, request.api, self._version(request), masked))
        return answer


def values(answer: Any, name: str) -> Iterator[Any]:
    """Of every field with this name, however deep."""
    if isinstance(answer, list):
        for item in answer:
            yield from values(item, name)
    elif isinstance(answer, dict):
        for key, value in answer.items():
            yield from [value] if key == name else values(value, name)


def succeeds(answer: Fields) -> bool:
    errors = [*values(answer, "error_code"), *values(answer, "partition_error_code")]
    return answer is not CLOSED and not any(errors)


def _only(value: Any, array: str, key: str, keeps: Filter) -> Any:
    if isinstance(value, list):
        return [_only(item, array, key, keeps) for item in value]
    if not isinstance(value, dict):
        return value
    if array in value:
        return value | {array: [item for item in value[array] if keeps(item[key])]}
    return {name: _only(field, array, key, keeps) for name, field in value.items()}
