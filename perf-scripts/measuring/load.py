"""Running `ringmill-bench`, and reading what it measured."""

import json
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from harness.processes import tied_to_us
from measuring import programs
from measuring.programs import ScriptError

Load: TypeAlias = Mapping[str, str | int | bool | tuple[str, ...]]
"""Options of `ringmill-bench run` by name. `False` leaves one out, and a tuple repeats it."""

_FORMAT_VERSION = 1
_RECORD_FAULTS = "missing", "duplicated", "damaged", "reordered", "expired"


def arguments(load: Load) -> list[str]:
    words = []
    for name, value in load.items():
        if isinstance(value, bool):
            words += [f"--{name}"] if value else []
        else:
            words += [f"--{name}={one}" for one in (value if isinstance(value, tuple) else [value])]
    return words


@dataclass(frozen=True)
class Run:
    """A result file, as `bench/src/results.rs` defines it."""

    path: Path
    fields: Mapping[str, Any]

    def number(self, *keys: str) -> float:
        value: Any = self.fields
        for key in keys:
            value = value[key]
            if value is None:
                raise ScriptError(f"{self.path} has no figure for {key}")
        return float(value)

    def moved(self, what: str) -> float:
        """The records, requests or batch_bytes produced, or with no producer those consumed."""
        amount = self.number("produced", what) or self.number("consumed", what)
        if amount == 0:
            raise ScriptError(f"nothing was produced or consumed in {self.path}")
        return amount

    @property
    def window(self) -> tuple[float, float]:
        """When the timed window began and ended, in Unix seconds."""
        start = self.number("manifest", "started_unix_ms") / 1000
        return start, start + self.number("seconds")

    @property
    def warnings(self) -> list[str]:
        return list(self.fields["warnings"])

    @property
    def fell_behind(self) -> bool:
        """Whether its producers or its consumers did not keep up with a fixed rate."""
        signs = "the rate was not kept up", "only consumers were still at work"
        late = any(sign in warning for warning in self.warnings for sign in signs)
        return late and self.fields["manifest"].get("target_rate") is not None


class Started(AbstractContextManager["Started"]):
    """A run that goes on beside the caller. On leaving it, one that has not ended is killed."""

    def __init__(self, words: Sequence[str], result: Path) -> None:
        self._result = result
        self._command = [programs.bench(), "run", *words, "--quiet", "--json", str(result)]
        self._process = subprocess.Popen(
            tied_to_us(self._command),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        )

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def check(self) -> None:
        """Fails if it has failed already."""
        if self._process.poll():
            self.finish()

    def finish(self, may_expire: bool = False) -> Run:
        """Fails unless every request succeeded and every record came back once, in order."""
        command, result = shlex.join(self._command), self._result
        try:
            reason = self._process.communicate(timeout=programs.LIMIT_S)[1].strip()
        except subprocess.TimeoutExpired:
            raise ScriptError(f"`{command}` ran for over {programs.LIMIT_S} s") from None
        if status := self._process.returncode:
            raise ScriptError(f"`{command}` exited with {status}:\n{reason}")
        fields = json.loads(result.read_text())
        if fields["format_version"] != _FORMAT_VERSION:
            raise ScriptError(
                f"{result} is not of format {_FORMAT_VERSION}; rebuild ringmill-bench"
            )
        done = Run(result, fields)
        if found := faults(done, may_expire):
            raise ScriptError(f"the run in {result} failed: {', '.join(found)}")
        return done


def run(words: Sequence[str], result: Path) -> Run:
    with Started(words, result) as started:
        return started.finish()


def faults(done: Run, may_expire: bool = False) -> list[str]:
    """The failed requests and the records that went astray, by kind."""
    verification = done.fields["verification"] or {}
    counts = done.fields["errors"] | {name: verification.get(name, 0) for name in _RECORD_FAULTS}
    if may_expire:
        del counts["expired"]
    return [f"{count} {name}" for name, count in counts.items() if count]
