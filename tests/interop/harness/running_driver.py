"""A driver that works until its input ends, and reports events as it goes."""

import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from harness.processes import LIMIT_S, tied_to_us


class RunningDriver:
    def __init__(self, directory: Path, name: str, command: list[str]) -> None:
        self.name = name
        self._bytes_read = 0
        self._stdout = directory / f"{name}.events.txt"
        self._stderr = directory / f"{name}.output.txt"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                tied_to_us(command), stdin=subprocess.PIPE, stdout=stdout, stderr=stderr
            )
        self.present = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.present:
            self.kill()
        # pytest shows this only beside a failure.
        print(f"--- end of the output of {self.name}\n{self.end_of_output()}")

    def finish(self) -> None:
        self._process.communicate(timeout=LIMIT_S)
        self.present = False
        assert self._process.returncode == 0, f"{self.name} failed:\n{self.end_of_output()}"

    def kill(self) -> None:
        """`kill -9`."""
        self._process.kill()
        self._process.wait()
        assert self._process.stdin is not None
        self._process.stdin.close()
        self.present = False

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def assert_running(self) -> None:
        status = self._process.poll()
        assert status is None, f"{self.name} exited with {status}:\n{self.end_of_output()}"

    def output(self) -> str:
        return self._stderr.read_text(errors="replace")

    def end_of_output(self) -> str:
        return self.output()[-2000:]

    def _new_reports(self) -> Iterator[tuple[int, str, list[int]]]:
        """The time, the kind and the numbers of each event since the last call."""
        if self.present:
            self.assert_running()
        for line in self._stdout.read_text()[self._bytes_read :].splitlines(keepends=True):
            if line.endswith("\n"):
                self._bytes_read += len(line)
                time_ns, kind, *numbers = line.split()
                yield int(time_ns), kind, [int(number) for number in numbers]
