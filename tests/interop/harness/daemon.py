"""A program that runs as a child process until it is stopped, with its output in a file."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from harness.processes import LIMIT_S, tied_to_us


class Daemon:
    """It can be started again once it has ended. `name` is what failures call it."""

    CLEAN_EXIT: ClassVar[int] = 0

    def __init__(self, name: str, output: Path) -> None:
        self.output = output
        self._name = name
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def is_running(self) -> bool:
        """Whether it was started, and not stopped or killed since."""
        return self._process is not None

    def exit_status(self) -> int | None:
        """`None` unless it has ended, which then counts as noticed: it can be started again."""
        status = None if self._process is None else self._process.poll()
        if status is not None:
            self._process = None
        return status

    def assert_running(self) -> None:
        status = self._started().poll()
        assert status is None, f"{self._name} exited with {status}:\n{self.end_of_output()}"

    def stop(self) -> None:
        """By SIGTERM. Only then are a broker's index files complete, and an indexer publishes."""
        self.assert_running()
        self.ask_to_stop()
        status = self._wait()
        assert status == self.CLEAN_EXIT, f"SIGTERM gave status {status}:\n{self.end_of_output()}"

    def ask_to_stop(self) -> None:
        """SIGTERM, without waiting. `exit_status` tells when it has stopped."""
        self._started().terminate()

    def kill(self) -> None:
        """`kill -9`, if it runs. One that had died by itself fails the scenario."""
        if self._process is None:
            return
        try:
            self.assert_running()
            self._process.kill()
            self._process.wait(LIMIT_S)
        finally:
            self._process = None

    def freeze(self) -> None:
        """SIGSTOP, if it runs."""
        if self._process is not None:
            self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        if self._process is not None:
            self._process.send_signal(signal.SIGCONT)

    def end_of_output(self) -> str:
        output = self.output.read_text(errors="replace") if self.output.exists() else ""
        return "\n".join(output.splitlines()[-40:])

    def _spawn(self, command: Sequence[str]) -> int:
        """Returns where this run's output begins."""
        with self.output.open("ab") as output:
            begins = output.tell()
            # In its own process group, so that Ctrl-C leaves the stopping to us.
            self._process = subprocess.Popen(
                tied_to_us(command),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        return begins

    def _started(self) -> subprocess.Popen[bytes]:
        assert self._process is not None, f"{self._name} is not running"
        return self._process

    def _wait(self) -> int:
        status = self._started().wait(LIMIT_S)
        self._process = None
        return status
