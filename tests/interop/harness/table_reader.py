"""deltalake and polars, in a process of their own environment."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from harness.installation import DELTA_PYTHON, SOURCES
from harness.processes import LIMIT_S, tied_to_us

Row: TypeAlias = tuple[Any, ...]


class TableReader:
    """It keeps its process between reads, since their import takes a second."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def close(self) -> None:
        if self._process is not None:
            with self._process as process:
                process.kill()
                process.wait(LIMIT_S)
            self._process = None

    def rows(self, table: Path, columns: Sequence[str]) -> Counter[Row]:
        """What both engines find, in those columns."""
        if self._process is None:
            command = tied_to_us([DELTA_PYTHON, str(SOURCES / "delta" / "read_table.py")])
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        request = json.dumps({"table": str(table), "columns": columns})
        print(request, file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            self.close()
            raise AssertionError(f"{table} could not be read; the cause is on standard error")
        found = {engine: Counter(map(tuple, rows)) for engine, rows in json.loads(line).items()}
        assert_same_rows(
            found["polars"], found["deltalake"].elements(), "polars, beside deltalake,"
        )
        return found["deltalake"]


def assert_same_rows(found: Counter[Row], expected: Iterable[Row], who: str = "the table") -> None:
    wanted = Counter(expected)
    missing, extra = list((wanted - found).elements()), list((found - wanted).elements())
    if missing or extra:
        raise AssertionError(
            f"{who} has {found.total()} rows for {wanted.total()}\n"
            f"{len(missing)} are missing, such as {missing[:3]}\n"
            f"{len(extra)} are too many, such as {extra[:3]}"
        )
