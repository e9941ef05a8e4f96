"""What the kernel tells about a running process."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from measuring.programs import ScriptError


def find_broker(pid: int | None) -> int:
    """The process that was named, or else the only Ringmill that runs."""
    if pid is not None:
        if not Path(f"/proc/{pid}").exists():
            raise ScriptError(f"there is no process {pid}")
        return pid
    found = []
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program, *arguments = (directory / "cmdline").read_bytes().split(b"\0")
            if program.rpartition(b"/")[2].startswith(b"ringmill") and b"start" in arguments:
                found.append(int(directory.name))
    if not found:
        raise ScriptError("no `ringmill start` is running; start one, or name a process by --pid")
    if len(found) > 1:
        pids = ", ".join(map(str, sorted(found)))
        raise ScriptError(f"several brokers are running ({pids}); choose one by --pid")
    return found[0]


def cpu_s(pid: int) -> float:
    # The clock that `clock_getcpuclockid` names: all threads, user and system.
    return time.clock_gettime(~pid << 3 | 2)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def descriptors(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def peak_resident_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def bytes_read_from_disk(pid: int) -> int:
    counters = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counters["read_bytes"])


def thread_cpu_s(pid: int, thread: int) -> float:
    stat = Path(f"/proc/{pid}/task/{thread}/stat").read_text()
    user, system = stat.rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def thread_names(pid: int) -> dict[int, str]:
    return dict(_of_each_thread(pid, "comm"))


def shard_threads(pid: int, only: int | None = None) -> list[str]:
    shards = sorted(name for name in thread_names(pid).values() if name.startswith("shard-"))
    chosen = [name for name in shards if only is None or name == f"shard-{only}"]
    if not chosen:
        others = f"; it has {', '.join(shards)}" if shards else ""
        raise ScriptError(f"process {pid} has no {f'shard {only}' if shards else 'shards'}{others}")
    return chosen


def waits_for_disk(pid: int) -> bool:
    return any(stat.rpartition(") ")[2].startswith("D") for _, stat in _of_each_thread(pid, "stat"))


def _of_each_thread(pid: int, file: str) -> Iterator[tuple[int, str]]:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # A thread may end meanwhile.
        with suppress(FileNotFoundError, ProcessLookupError):
            yield int(thread.name), (thread / file).read_text(errors="replace").strip()
