"""A transactional producer, as the requests that it would make."""

from dataclasses import dataclass, replace
from typing import Any

from differential.batches import TRANSACTIONAL, batch
from differential.codec import Fields
from differential.connection import Request, request
from differential.requests import produce
from differential.talk import Talk, Topic, succeeds, values

LONG_MS = 900_000
OLD_PRODUCE, OLD_END = 11, 3
"""Versions from before KIP-890, at which a producer adds its partitions and keeps its epoch."""

_CONCURRENT_TRANSACTIONS = 51


def is_decided(answer: Fields) -> bool:
    """Any client asks again while markers are being written."""
    codes = [*values(answer, "error_code"), *values(answer, "partition_error_code")]
    return _CONCURRENT_TRANSACTIONS not in codes


def initialize(name: str | None, timeout_ms: int = LONG_MS) -> Request:
    return request("InitProducerId", transactional_id=name, transaction_timeout_ms=timeout_ms)


@dataclass(frozen=True)
class Producer:
    talk: Talk
    name: str
    id: int
    epoch: int

    @staticmethod
    def start(talk: Talk, name: str, timeout_ms: int = LONG_MS) -> "Producer":
        given = talk.prepare(initialize(talk.name(name), timeout_ms), until=succeeds)
        return Producer(talk, talk.name(name), given["producer_id"], given["producer_epoch"])

    @property
    def identity(self) -> Fields:
        return {"producer_id": self.id, "producer_epoch": self.epoch}

    def bump(self) -> Request:
        return initialize(self.name).but(**self.identity)

    def enrolment(self, topic: Topic, *partitions: int) -> Fields:
        topics = [{"name": topic.name, "partitions": list(partitions or [0])}]
        return {"transactional_id": self.name, "topics": topics} | self.identity

    def add(self, topic: Topic, *partitions: int, verify_only: bool = False) -> Request:
        one = self.enrolment(topic, *partitions)
        old = {f"v3_and_below_{name}": value for name, value in one.items()}
        transactions = [one | {"verify_only": verify_only}]
        return request("AddPartitionsToTxn", transactions=transactions, **old)

    def add_offsets(self, group: str) -> Request:
        return self._request("AddOffsetsToTxn", group_id=group)

    def write(self, topic: Topic, sequence: int = 0, partition: int = 0, **header: int) -> Request:
        fields = {"attributes": TRANSACTIONAL, "base_sequence": sequence} | self.identity | header
        return produce(topic, batch(**fields), partition).but(transactional_id=self.name)

    def commit_offsets(self, group: str, *topics: Fields) -> Request:
        return self._request("TxnOffsetCommit", group_id=group, topics=list(topics))

    def end(self, *, commit: bool) -> Request:
        return self._request("EndTxn", committed=commit)

    def describe(self) -> Request:
        return request("DescribeTransactions", transactional_ids=[self.name])

    def settle(self, case: str) -> None:
        """Waits until its markers are written, and compares the state that they leave."""

        def is_settled(answer: Fields) -> bool:
            return not answer["transaction_states"][0]["transaction_state"].startswith("Prepare")

        self.talk.ask(case, self.describe(), until=is_settled)

    def finish(self, *, commit: bool, version: int | None = None) -> "Producer":
        """Returns what it has become."""
        end = replace(self.end(commit=commit), version=version)
        epoch = self.talk.prepare(end, until=succeeds).get("producer_epoch", self.epoch)
        self.settle("committed" if commit else "aborted")
        return replace(self, epoch=epoch)

    def _request(self, api: str, **fields: Any) -> Request:
        return request(api, transactional_id=self.name, **self.identity, **fields)
