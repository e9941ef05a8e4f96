"""Writing transactions from this process."""

from collections.abc import Iterable

from confluent_kafka import Producer

from harness.processes import LIMIT_S
from harness.records import Partition


class TransactionalWriter:
    """librdkafka, which adds partitions to a transaction itself, as before KIP-890."""

    def __init__(self, bootstrap: str, transactional_id: str, timeout_ms: int = 600_000) -> None:
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "transactional.id": transactional_id,
                "transaction.timeout.ms": timeout_ms,
                "linger.ms": 0,
                "log_level": 0,
            }
        )
        self._producer.init_transactions(LIMIT_S)
        self._is_open = False

    def write(self, partition: Partition, values: Iterable[bytes]) -> None:
        """Opens a transaction if none is. Each record is acknowledged before the next is sent."""
        if not self._is_open:
            self._producer.begin_transaction()
            self._is_open = True
        # Or it would look for a new topic's leaders only at its next scan, up to a second later.
        self._producer.list_topics(partition.topic, LIMIT_S)
        for value in values:
            self._producer.produce(partition.topic, value, partition=partition.number)
            assert self._producer.flush(LIMIT_S) == 0

    def commit(self) -> None:
        self._producer.commit_transaction(LIMIT_S)
        self._is_open = False

    def abort(self) -> None:
        self._producer.abort_transaction(LIMIT_S)
        self._is_open = False
