"""confluent-kafka, making the calls that `faults/workload/remote.py` describes."""

import json
import sys
from contextlib import suppress
from functools import partial
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from typing import Any, TypeAlias

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from harness.messages import record_fields

Fields: TypeAlias = dict[str, Any]

POLL_S = 0.1
LOST_POSITIONS = {
    KafkaError._AUTO_OFFSET_RESET: "out_of_range",
    KafkaError._LOG_TRUNCATION: "truncated",
}


class Session:
    """Each public method but `close` is a call."""

    def __init__(self) -> None:
        self._settings: Fields = {}
        self._call_s = 0.0
        self._producer: Producer = None
        self._consumer: Consumer = None
        self._membership: object = None
        self._deliveries: list[Fields] = []
        self._news: list[Fields] = []

    def close(self) -> None:
        if self._producer is not None:
            # The callbacks of unsent records would keep it alive. A fenced one raises again.
            with suppress(KafkaException):
                self._producer.purge(blocking=False)
                self._producer.poll(POLL_S)
            self._producer = None
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def configure(self, **settings: Any) -> None:
        self._settings = settings
        self._call_s = settings["call_ms"] / 1000

    def producer(self, idempotent: bool, codec: str, transactional_id: str | None) -> None:
        config = self._config() | {
            "enable.idempotence": idempotent,
            "acks": "all" if idempotent else 1,
            "compression.type": codec,
            "request.timeout.ms": self._settings["request_ms"],
        }
        if transactional_id:
            config["transactional.id"] = transactional_id
            config["transaction.timeout.ms"] = self._settings["transaction_ms"]
        else:
            config["message.timeout.ms"] = 0
        self._producer = Producer(config)
        if transactional_id:
            self._producer.init_transactions(self._call_s)

    def send(self, records: list[Fields]) -> Fields:
        try:
            for record in records:
                headers = [tuple(header) for header in record.pop("headers")]
                delivered = partial(self._delivered, headers[0][1])
                self._producer.produce(**record, headers=headers, on_delivery=delivered)
        finally:
            # After a fatal error `produce` raises too, but only this names the cause.
            self._producer.poll(0)
        deliveries, self._deliveries = self._deliveries, []
        return {"deliveries": deliveries}

    def begin(self) -> None:
        self._producer.begin_transaction()

    def send_offsets(self, offsets: list[Fields]) -> None:
        self._producer.send_offsets_to_transaction(parse(offsets), self._membership, self._call_s)

    def end(self, commit: bool) -> None:
        end = self._producer.commit_transaction if commit else self._producer.abort_transaction
        end(self._call_s)

    def assign(self, offsets: list[Fields], read_committed: bool) -> None:
        config = self._consumer_config(read_committed)
        # The binding insists on a group id, which is never used.
        self._consumer = Consumer(config | {"group.id": "unused", "auto.offset.reset": "error"})
        self._consumer.assign(parse(offsets))

    def subscribe(self, group: str, protocol: str, topic: str) -> None:
        config = self._consumer_config(read_committed=True) | {
            "group.id": group,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
            "fetch.min.bytes": 100_000,
            "max.poll.interval.ms": 2 * self._settings["session_ms"],
        }
        if protocol == "classic":
            config["partition.assignment.strategy"] = "range"
            config["session.timeout.ms"] = self._settings["session_ms"]
            config["heartbeat.interval.ms"] = 500
        self._consumer = Consumer(config)
        self._consumer.subscribe(
            [topic],
            on_assign=partial(self._rebalanced, "assigned"),
            on_revoke=partial(self._rebalanced, "revoked"),
        )

    def poll(self) -> Fields:
        self._take(self._consumer.poll(POLL_S))
        # The membership changes in the background, and must be that under which the records came.
        # So it is noted before a look at the queue that finds neither a record nor a rebalance.
        known = -1
        while known < len(self._news):
            known = len(self._news)
            self._membership = self._consumer.consumer_group_metadata()
            while (message := self._consumer.poll(0)) is not None:
                self._take(message)
        news, self._news = self._news, []
        return {"news": news}

    def commit(self, offsets: list[Fields], generation: None) -> None:
        checked(self._consumer.commit(offsets=parse(offsets), asynchronous=False))

    def committed(self, partitions: list[Fields]) -> Fields:
        return {"offsets": checked(self._consumer.committed(parse(partitions), self._call_s))}

    def _config(self) -> Fields:
        return {
            "bootstrap.servers": self._settings["bootstrap"],
            "client.id": self._settings["name"],
            "socket.timeout.ms": self._settings["request_ms"],
            "socket.connection.setup.timeout.ms": self._settings["request_ms"],
            "reconnect.backoff.max.ms": 500,
            "retry.backoff.max.ms": 500,
            "topic.metadata.refresh.interval.ms": 3000,
            "enable.metrics.push": False,
            "log_level": 3,
        }

    def _consumer_config(self, read_committed: bool) -> Fields:
        return self._config() | {
            "isolation.level": "read_committed" if read_committed else "read_uncommitted",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 400,
            "check.crcs": True,
        }

    def _delivered(self, record_id: str, error: KafkaError | None, message: Message) -> None:
        outcome = {"offset": message.offset()} if error is None else {"error": str(error)}
        self._deliveries.append({"id": record_id, **outcome})

    def _rebalanced(self, kind: str, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._news.append({"kind": kind, "partitions": checked(partitions)})

    def _take(self, message: Message | None) -> None:
        if message is None:
            return
        news = {"topic": message.topic(), "partition": message.partition()}
        if (error := message.error()) is None:
            news |= {"kind": "record", **record_fields(message)}
        elif error.code() in LOST_POSITIONS:
            print(self._settings["name"], error, file=sys.stderr)
            news["kind"] = LOST_POSITIONS[error.code()]
        else:
            raise KafkaException(error)
        self._news.append(news)


def parse(partitions: list[Fields]) -> list[TopicPartition]:
    return [TopicPartition(**one) for one in partitions]


def checked(partitions: list[TopicPartition]) -> list[Fields]:
    for one in partitions:
        if one.error is not None:
            raise KafkaException(one.error)
    return [
        {"topic": one.topic, "partition": one.partition, "offset": one.offset} for one in partitions
    ]


class Connection(StreamRequestHandler):
    def handle(self) -> None:
        session = Session()
        try:
            for line in self.rfile:
                arguments = json.loads(line)
                try:
                    answer = getattr(session, arguments.pop("call"))(**arguments) or {}
                except KafkaException as error:
                    answer = {"error": str(error)}
                self.wfile.write(json.dumps(answer).encode() + b"\n")
        finally:
            session.close()


if __name__ == "__main__":
    ThreadingUnixStreamServer.request_queue_size = 64
    ThreadingUnixStreamServer(sys.argv[1], Connection).serve_forever(poll_interval=60)
