"""A consumer that reads a backlog from the disk, at a fixed rate, beside the measured load."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from harness.brokers import Broker
from harness.records import Partition
from harness.wire import Connection
from measuring import load, process
from measuring.load import Load, Run
from measuring.programs import ScriptError
from measuring.rows import REPLAY_BYTES_PER_S

# What the Java consumer asks of a partition.
_FETCH_BYTES = 1 << 20
_LEAST_SHARE = 0.9


def write_backlog(broker: Broker, topic: str, backlog: Load, scratch: Path) -> None:
    target: Load = {"bootstrap-server": broker.bootstrap, "topic": topic, "keep-topic": True}
    load.run(load.arguments({**backlog, **target}), scratch)
    evict(broker, topic)


def beside_replay(broker: Broker, topic: str, measure: Callable[[], Run]) -> tuple[Run, list[str]]:
    """Fails unless the replay came from the disk and outlasted the window. Warns if it was slow."""
    done = Event()
    read_before = process.bytes_read_from_disk(broker.pid)
    with ThreadPoolExecutor(1) as pool:
        replaying = pool.submit(_replay, broker, topic, done)
        try:
            measured = measure()
        finally:
            done.set()
        fetches = replaying.result()

    start, end = measured.window
    if not fetches or (fetches[-1][1] == 0 and fetches[-1][0] < end):
        raise ScriptError(f"the backlog ran out before the window of {measured.path} ended")
    read = process.bytes_read_from_disk(broker.pid) - read_before
    if (cold := read / sum(size for _, size in fetches)) < _LEAST_SHARE:
        raise ScriptError(f"only {cold:.0%} of the replay came from a disk; is --dir on one?")
    rate = sum(size for at, size in fetches if start <= at <= end) / (end - start)
    slow = rate < _LEAST_SHARE * REPLAY_BYTES_PER_S
    return measured, [f"the replay reached only {rate / 1e6:.0f} MB a second"] if slow else []


def _replay(broker: Broker, topic: str, done: Event) -> list[tuple[float, int]]:
    """When each fetch was answered, and with how many bytes.

    It shares a CPU with the measuring generator, so it does as little as a consumer can.
    """
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    fetches = []
    offset, due = 0, time.monotonic()
    with Connection(broker.port) as connection:
        while not done.wait(max(0, due - time.monotonic())):
            offset, size = connection.fetch(Partition(topic, 0), offset, _FETCH_BYTES)
            fetches.append((time.time(), size))
            if size == 0:
                break
            due += size / REPLAY_BYTES_PER_S
    return fetches


def evict(broker: Broker, topic: str) -> None:
    """Only between runs, so that it takes nothing from the load's CPU in a window."""
    for segment in broker.data.glob(f"{topic}-*/*.log"):
        with segment.open("rb") as file:
            # Only clean pages are dropped.
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
