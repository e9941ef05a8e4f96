"""Noticing when the machine itself stands still, as a virtual one does when its host is busy."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeAlias

Pauses: TypeAlias = list[tuple[float, float]]
"""When each began, in Unix seconds, and for how many seconds it lasted."""

_SLEEP_S = 0.005
_LEAST_PAUSE_S = 0.01


@contextmanager
def watching() -> Iterator[Pauses]:
    """A thread that has nothing to do with the broker notes whenever it oversleeps."""
    pauses: Pauses = []
    done = Event()

    def watch() -> None:
        # So that its wakes do not preempt the load generator.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        while not done.is_set():
            due = time.time() + _SLEEP_S
            time.sleep(_SLEEP_S)
            if (late_s := time.time() - due) >= _LEAST_PAUSE_S:
                pauses.append((due, late_s))

    thread = Thread(target=watch)
    thread.start()
    try:
        yield pauses
    finally:
        done.set()
        thread.join()


def warnings(pauses: Pauses, window: tuple[float, float]) -> list[str]:
    lengths = [f"{length * 1000:.0f}" for at, length in pauses if window[0] <= at <= window[1]]
    return [f"the machine itself stood still for {', '.join(lengths)} ms"] if lengths else []
