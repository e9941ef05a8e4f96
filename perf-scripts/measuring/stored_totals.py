"""Prints the totals of what `indexer` or its baseline stored. It runs in the `delta` environment.

Argument: a Delta table, or a directory of Parquet files.
"""

import json
import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.dataset
from deltalake import DeltaTable

from measuring.edits import AMOUNTS


def main(directory: Path) -> None:
    is_delta = (directory / "_delta_log").exists()
    stored = (
        DeltaTable(directory).to_pyarrow_dataset()
        if is_delta
        else pyarrow.dataset.dataset(directory)
    )
    names = [name for name in ("count", *AMOUNTS) if name in stored.schema.names]
    table = stored.to_table(columns=names)
    totals = {"count": len(table)} | {name: pc.sum(table[name]).as_py() for name in names}
    print(json.dumps({"totals": totals, "rows": len(table)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
