"""Many runs of Kafka's tools in one JVM, each with its own output and exit status."""

import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass
from select import select

from harness.installation import java
from harness.processes import LIMIT_S, tied_to_us
from harness.tools import MAIN_CLASSES


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"{self.stdout}--- stderr\n{self.stderr}--- exit status {self.status}\n"


class ToolShell(AbstractContextManager["ToolShell"]):
    def __init__(self) -> None:
        command = java("ToolShell", "-Dorg.slf4j.simpleLogger.showThreadName=false")
        self._process = subprocess.Popen(
            tied_to_us(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def run(self, bootstrap: str, command: str, stdin: str = "", kind: str = "server") -> Outcome:
        """`command` is a script's name and its arguments, without `--bootstrap-KIND`."""
        commands, answers = self._process.stdin, self._process.stdout
        assert commands is not None
        assert answers is not None
        script, *arguments = command.split()
        fields = [MAIN_CLASSES[script], stdin.encode().hex(), f"--bootstrap-{kind}", bootstrap]
        print(*fields, *arguments, sep="\t", file=commands, flush=True)

        assert select([answers], [], [], LIMIT_S)[0], f"`{command}` ran for over {LIMIT_S} s"
        answer = answers.readline()
        assert answer, f"`{command}` ended the JVM"
        status, *streams = answer.split("\t")
        stdout, stderr = (bytes.fromhex(stream).decode() for stream in streams)
        return Outcome(int(status), stdout, stderr)

    def output(self, bootstrap: str, command: str, kind: str = "server") -> str:
        """Returns the standard output of a tool that must succeed."""
        outcome = self.run(bootstrap, command, kind=kind)
        assert outcome.status == 0, f"`{command}` failed:\n{outcome}"
        return outcome.stdout
