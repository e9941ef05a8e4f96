"""Seeded record batches, for the scenarios that must decide every byte of a log."""

from collections.abc import Iterator, Sequence
from random import Random

from kafka.record.default_records import DefaultRecordBatchBuilder

from harness import samples
from harness.records import Codec, Record

NO_PRODUCER = -1
# Far above any id that a broker hands out during a scenario.
PRODUCERS = (4096, 4097, 4098)


def encode(
    records: Sequence[Record],
    codec: Codec,
    producer_id: int = NO_PRODUCER,
    sequence: int = 0,
    transactional: bool = False,
) -> bytes:
    idempotent = producer_id != NO_PRODUCER
    builder = DefaultRecordBatchBuilder(
        magic=2,
        compression_type=list(Codec).index(codec),
        is_transactional=transactional,
        producer_id=producer_id,
        producer_epoch=0 if idempotent else -1,
        base_sequence=sequence if idempotent else -1,
        batch_size=2**31 - 1,
    )
    for delta, record in enumerate(records):
        builder.append(delta, record.timestamp, record.key, record.value, list(record.headers))
    return bytes(builder.build())


def mixed(codec: Codec, total_bytes: int, producers: Sequence[int] = PRODUCERS) -> Iterator[bytes]:
    """Batches of many sizes, with timestamps out of order, from idempotent producers and others."""
    random = Random(f"{codec} {producers}")
    sequences = dict.fromkeys([NO_PRODUCER, *producers], 0)
    step = 0
    while total_bytes > 0:
        producer_id = random.choice(list(sequences))
        records = samples.ordinary(random, random.choice([1, 1, 2, 5, 20, 60]), step)
        batch = encode(records, codec, producer_id, sequences[producer_id])
        sequences[producer_id] += len(records)
        step += len(records)
        total_bytes -= len(batch)
        yield batch
