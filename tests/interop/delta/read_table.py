"""Reads Delta tables with deltalake and with polars. It shares no code with the indexer.

Each line of input is `{"table": DIRECTORY, "columns": [NAME...]}`. Its answer is a line with each
engine's rows, as lists of those columns. Times are in Unix milliseconds, and dates in ISO 8601.
"""

import json
import sys
from datetime import date, datetime

import polars
from deltalake import DeltaTable


def plain(value: object) -> int | str:
    if isinstance(value, datetime):
        assert value.tzinfo is not None, "a time has no zone"
        return round(value.timestamp() * 1000)
    assert isinstance(value, date), f"{value!r} is of an unexpected type"
    return value.isoformat()


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        table, columns = request["table"], request["columns"]
        arrow = DeltaTable(table).to_pyarrow_table(columns=columns)
        answer = {
            "deltalake": list(zip(*(arrow[name].to_pylist() for name in columns), strict=True)),
            "polars": polars.scan_delta(table).select(columns).collect().rows(),
        }
        print(json.dumps(answer, default=plain), flush=True)


if __name__ == "__main__":
    main()
