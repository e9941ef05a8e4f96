"""A limit on the memory of one process: a cgroup below ours, or else a resource limit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measuring.programs import say

_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Cap:
    launcher: tuple[str, ...]
    """Goes before a command, which keeps its process id."""
    about: str


@contextmanager
def capped(limit_bytes: int) -> Iterator[Cap]:
    """The process must have ended before the block does."""
    group: Path | None = None
    size = f"{limit_bytes / (1 << 30):g} GiB"
    try:
        group, covers = _make_cgroup(limit_bytes)
    except OSError as refusal:
        say(f"warning: no cgroup could be made, so a resource limit stands in: {refusal}")
        about = f"{size} of private memory, by RLIMIT_DATA. The kernel's memory is not capped"
        cap = Cap(("prlimit", f"--data={limit_bytes}"), about)
    else:
        enter = "sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")
        cap = Cap(enter, f"{size}, by a cgroup, which also counts {covers}")
    try:
        yield cap
    finally:
        if group:
            group.rmdir()


def _make_cgroup(limit_bytes: int) -> tuple[Path, str]:
    """Below ours, so that every limit on us still holds for it. Ours is not changed."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    ours = {kind: path.lstrip("/") for _, kind, path in (line.split(":", 2) for line in lines)}
    if "memory" in ours:
        parent, covers = _ROOT / "memory" / ours["memory"], "the page cache, but not sockets"
        limits = {"memory.limit_in_bytes": limit_bytes, "memory.memsw.limit_in_bytes": limit_bytes}
    else:
        parent, covers = _ROOT / ours.get("", ""), "the page cache and sockets"
        limits = {"memory.max": limit_bytes, "memory.swap.max": 0}
    group = parent / f"ringmill-flood-{os.getpid()}"
    group.mkdir()
    try:
        (memory, most), (swap, most_swap) = limits.items()
        if not (group / memory).exists():
            raise OSError(f"{parent} does not pass the memory controller on")
        (group / memory).write_text(str(most))
        if (group / swap).exists():
            (group / swap).write_text(str(most_swap))
    except OSError:
        group.rmdir()
        raise
    return group, covers
