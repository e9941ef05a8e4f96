"""A consumer that reads a backlog from the disk, over and over, beside the measured load."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from harness.brokers import Broker
from measuring import load, process
from measuring.load import Load, Run

_LEAST_SHARE = 0.7


def write_backlog(broker: Broker, topic: str, backlog: Load, scratch: Path) -> None:
    target: Load = {"bootstrap-server": broker.bootstrap, "topic": topic, "keep-topic": True}
    load.run(load.arguments({**backlog, **target}), scratch)
    _evict(broker, topic)


def beside_replay(
    broker: Broker, topic: str, scratch: Path, measure: Callable[[], Run]
) -> tuple[Run, list[str]]:
    """Returns the measured run, and any reasons to doubt that a cold replay disturbed it."""
    done = Event()
    read_before = process.bytes_read_from_disk(broker.pid)
    with ThreadPoolExecutor(1) as pool:
        replaying = pool.submit(_replay, broker, topic, scratch, done)
        try:
            measured = measure()
        finally:
            done.set()
        replays = replaying.result()

    warnings = []
    start, end = measured.window
    windows = [replay.window for replay in replays]
    covered = sum(max(0, min(end, to) - max(start, since)) for since, to in windows) / (end - start)
    if covered < _LEAST_SHARE:
        warnings.append(f"the replay ran for only {covered:.0%} of the window")
    read = process.bytes_read_from_disk(broker.pid) - read_before
    cold = read / sum(replay.moved("batch_bytes") for replay in replays)
    if cold < _LEAST_SHARE:
        warnings.append(f"only {cold:.0%} of the replay came from the disk")
    return measured, warnings


def _replay(broker: Broker, topic: str, scratch: Path, done: Event) -> list[Run]:
    # This thread and its children share a CPU with the measuring generator, and must yield to it.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    target: Load = {"bootstrap-server": broker.bootstrap, "topic": topic}
    reading: Load = {"producers": 0, "consumers": 1, "warm-up": "0s", "no-verify": True}
    replays = []
    while True:
        replays.append(load.run(load.arguments({**target, **reading}), scratch))
        _evict(broker, topic)
        if done.is_set():
            return replays


def _evict(broker: Broker, topic: str) -> None:
    for segment in broker.data.glob(f"{topic}-*/*.log"):
        with segment.open("rb") as file:
            # Only clean pages are dropped.
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
