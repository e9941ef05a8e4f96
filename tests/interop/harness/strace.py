"""Watches the system calls of a broker that the scenario started."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import pytest

from harness.brokers import Broker
from harness.processes import LIMIT_S, tied_to_us, wait_until

READS = ("read", "readv", "pread64", "preadv", "preadv2")
WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2")
_TRACED = (*READS, *WRITES, "sendfile", "splice", "io_uring_enter")

_SUCCESSFUL_CALL = re.compile(r"(\w+)\((.*)\) += (\d+)")


@dataclass
class Trace:
    calls: Counter[str] = field(default_factory=Counter)
    _segment_bytes: Counter[str] = field(default_factory=Counter)

    def segment_bytes(self, *system_calls: str) -> int:
        """How much these calls moved into or out of the watched `.log` file."""
        return sum(self._segment_bytes[name] for name in system_calls)

    def add(self, strace_output: str, segment: Path) -> None:
        for name, arguments, result in _SUCCESSFUL_CALL.findall(strace_output):
            self.calls[name] += 1
            if f"<{segment.resolve()}>" in arguments:
                self._segment_bytes[name] += int(result)


@contextmanager
def traced(broker: Broker, segment: Path) -> Iterator[Trace]:
    """Traces all its threads during the block. The trace is filled in when the block ends."""
    directory = Path(mkdtemp(prefix="strace-", dir=broker.directory))
    messages = directory / "messages"
    # A file for each thread, so that no call's line is split by another's.
    command = ["strace", "-ff", "-o", f"{directory}/thread", "-y", "-s", "0"]
    command += ["-e", f"trace={','.join(_TRACED)}", "-p", str(broker.pid)]
    with messages.open("wb") as stderr:
        strace = subprocess.Popen(tied_to_us(command), stderr=stderr)

    trace = Trace()
    try:
        wait_until(
            "strace attaches",
            lambda: "attached" in messages.read_text() or strace.poll() is not None,
        )
        said = messages.read_text().strip()
        if strace.poll() is not None and "Operation not permitted" in said:
            pytest.skip(f"NOT CHECKED, because ptrace is refused here: {said}")
        assert strace.poll() is None, said
        yield trace
    finally:
        strace.terminate()
        strace.wait(LIMIT_S)
    for thread in directory.glob("thread.*"):
        trace.add(thread.read_text(errors="replace"), segment)
