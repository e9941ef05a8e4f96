"""Clients that freeze or die, and so become zombies or leave transactions open."""

import os
import signal
from collections.abc import Iterator

from faults.stage import Stage


def pause(stage: Stage) -> Iterator[str]:
    pid = stage.random.choice(stage.workload.client_pids())
    os.kill(pid, signal.SIGSTOP)
    # With the episode's own length, this falls on either side of the clients' timeouts.
    stage.hold(0, 4)
    yield f"process {pid}"
    os.kill(pid, signal.SIGCONT)


def kill(stage: Stage) -> Iterator[str]:
    yield stage.workload.crash_a_client()
