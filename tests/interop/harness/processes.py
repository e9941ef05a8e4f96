"""Running programs and waiting for conditions, always with a time limit."""

import shlex
import subprocess
import time
from collections.abc import Callable, Sequence

LIMIT_S = 90


def tied_to_us(command: Sequence[str]) -> list[str]:
    """The same command, under the same process id, but killed if this process dies."""
    return ["setpriv", "--pdeathsig", "KILL", *command]


def run(command: Sequence[str], stdin: bytes = b"") -> bytes:
    """Returns the standard output of a command that must succeed."""
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=LIMIT_S)
    except subprocess.TimeoutExpired as expired:
        outcome, stdout, stderr = f"ran for over {LIMIT_S} s", expired.stdout, expired.stderr
    else:
        if done.returncode == 0:
            return done.stdout
        outcome, stdout, stderr = f"exited with {done.returncode}", done.stdout, done.stderr
    raise AssertionError(
        f"`{shlex.join(command)}` {outcome}\n"
        f"--- end of stdout\n{_end(stdout, 500)}\n--- end of stderr\n{_end(stderr, 4000)}"
    )


def wait_until(
    what: str, condition: Callable[[], bool], interval_s: float = 0.05, limit_s: float = LIMIT_S
) -> None:
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {limit_s} s in vain until {what}")
        time.sleep(interval_s)


def _end(output: bytes | None, length: int) -> str:
    return (output or b"")[-length:].decode(errors="replace")
