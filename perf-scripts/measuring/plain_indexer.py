"""The baseline of `indexer`: confluent-kafka, json and pyarrow, in the `delta` environment.

Arguments: BOOTSTRAP TOPIC ROWS SHAPE DIRECTORY. It prints what it took, its imports left out.
"""

import json
import os
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from measuring import process
from measuring.edits import AMOUNTS, FLAGS, PARTITIONS, ROWS_IN_MEMORY, SHAPES, Shape

_BATCH = 2000
_CODEC = "snappy"


def to_table(rows: list[object], shape: Shape) -> pa.Table:
    dimensions = [(name, pa.bool_() if name in FLAGS else pa.string()) for name in shape.dimensions]
    schema = pa.schema([("time", pa.string()), *dimensions, *((n, pa.int64()) for n in AMOUNTS)])
    table = pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))
    columns = {"__time": table["time"].cast(pa.timestamp("us", "UTC"))}
    columns |= {name: table[name].cast(pa.string()) for name in shape.dimensions}
    return pa.table(columns | {name: table[name] for name in AMOUNTS})


def rolled_up(table: pa.Table, shape: Shape) -> pa.Table:
    table = table.set_column(0, "__time", pc.floor_temporal(table["__time"], unit="minute"))
    folds = [([], "count_all"), *((name, "sum") for name in AMOUNTS)]
    table = table.group_by(["__time", *shape.dimensions], use_threads=False).aggregate(folds)
    return table.rename_columns({"count_all": "count", **{f"{name}_sum": name for name in AMOUNTS}})


def index(bootstrap: str, topic: str, rows: int, shape: Shape, directory: Path) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "baseline",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            # By default it stops fetching for a second whenever its queue is full.
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
    writers: dict[str, pq.ParquetWriter] = {}
    while rows:
        tables, goal = [], max(0, rows - ROWS_IN_MEMORY)
        while rows > goal:
            messages = consumer.consume(min(_BATCH, rows), timeout=60)
            if not messages:
                sys.exit(f"{rows} rows did not arrive")
            tables.append(to_table([json.loads(one.value().decode()) for one in messages], shape))
            rows -= len(messages)
        table = pa.concat_tables(tables)
        if shape.rollup:
            table = rolled_up(table, shape)
        hours = pc.floor_temporal(table["__time"], unit="hour")
        for hour in hours.unique():
            name = f"{hour.as_py():%Y-%m-%dT%H}.parquet"
            if name not in writers:
                writers[name] = pq.ParquetWriter(directory / name, table.schema, compression=_CODEC)
            writers[name].write_table(table.filter(pc.equal(hours, hour)))
    for name, writer in writers.items():
        writer.close()
        with (directory / name).open() as file:
            os.fsync(file)


def main(bootstrap: str, topic: str, rows: str, shape: str, directory: str) -> None:
    started, cpu_before = time.monotonic(), time.process_time()
    index(bootstrap, topic, int(rows), SHAPES[shape], Path(directory))
    cost = {
        "seconds": time.monotonic() - started,
        "cpu_s": time.process_time() - cpu_before,
        "peak_bytes": process.peak_resident_bytes(os.getpid()),
    }
    print(json.dumps(cost))


if __name__ == "__main__":
    main(*sys.argv[1:])
