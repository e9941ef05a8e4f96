"""Clients that freeze or die, and so become zombies or leave transactions open."""

import os
import signal
import time
from collections.abc import Iterator

from faults.stage import Stage
from faults.workload.topics import TRANSACTION_TIMEOUT_MS

_TIMEOUT_NOTICED_WITHIN_S = 1.5


def pause(stage: Stage) -> Iterator[str]:
    pid = stage.random.choice(stage.workload.client_pids())
    os.kill(pid, signal.SIGSTOP)
    if outlasts_transactions := stage.random.random() < 0.5:
        time.sleep(TRANSACTION_TIMEOUT_MS / 1000 + _TIMEOUT_NOTICED_WITHIN_S)
    else:
        # With the episode's own length, this falls on either side of the session timeout.
        stage.hold(0, 4)
    yield f"process {pid}{', past the transaction timeout' if outlasts_transactions else ''}"
    os.kill(pid, signal.SIGCONT)


def kill(stage: Stage) -> Iterator[str]:
    yield stage.workload.crash_a_client()
