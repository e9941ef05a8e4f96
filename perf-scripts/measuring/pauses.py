"""Noticing when the machine itself stands still, as a virtual one does when its host is busy."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TypeAlias

Pauses: TypeAlias = list[tuple[float, float]]
"""When each began, in Unix seconds, and for how many seconds it lasted."""

_SLEEP_S = 0.005
_LEAST_PAUSE_S = 0.01
# Of the window. A p99 is wholly the pauses' at twice this.
_HARMLESS_SHARE = 0.005


@contextmanager
def watching() -> Iterator[Pauses]:
    """A thread that has nothing to do with the broker notes whenever it oversleeps.

    It stays on the load's CPU, so it sees nothing of what the broker does to its own.
    """
    pauses: Pauses = []
    done = Event()

    def watch() -> None:
        # So that its wakes do not preempt the load generator.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        while not done.is_set():
            queued_before = _queued_s()
            due = time.time() + _SLEEP_S
            time.sleep(_SLEEP_S)
            # The thread that it had to wait for may have been at work for the broker.
            late_s = time.time() - due - (_queued_s() - queued_before)
            if late_s >= _LEAST_PAUSE_S:
                pauses.append((due, late_s))

    thread = Thread(target=watch)
    thread.start()
    try:
        yield pauses
    finally:
        done.set()
        thread.join()


def within(pauses: Pauses, window: tuple[float, float]) -> list[float]:
    return [length for at, length in pauses if window[0] <= at + length and at <= window[1]]


def explain(lengths: list[float], window_s: float, tail_s: float) -> bool:
    """Whether they can be the cause of this tail. One far longer than them is the broker's own."""
    return sum(lengths) > _HARMLESS_SHARE * window_s and tail_s <= 2 * sum(lengths)


def described(lengths: list[float]) -> str:
    milliseconds = ", ".join(f"{length * 1000:.0f}" for length in lengths)
    return f"the machine itself stood still for {milliseconds} ms"


def _queued_s() -> float:
    """How long this thread has been ready while another had its CPU, if the kernel counts that."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except FileNotFoundError:
        return 0
