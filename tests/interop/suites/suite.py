"""What a suite must tell the runner."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from harness.cluster import Cluster
from harness.installation import CACHE

HOME = CACHE / "suites"

Outcome: TypeAlias = Literal["passed", "failed", "skipped"]
Setup: TypeAlias = Literal["default", "noautocreate", "acls", "logins"]


@dataclass(frozen=True)
class Job:
    """One process, which runs one test or a few that the suite cannot tell apart."""

    name: str
    command: Sequence[str]
    directory: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    setup: Setup = "default"


class Suite(ABC):
    name: str
    """Distinguishes its results from those of other suites, and of its own other modes."""
    jobs_at_once: int

    @abstractmethod
    def install(self) -> None:
        """Downloads and builds it, unless that was done. Nothing else may use the network."""

    @abstractmethod
    def jobs(self) -> list[Job]:
        """Its tests that use a broker, but for those of share groups."""

    @abstractmethod
    def point_at(self, cluster: Cluster, scratch: Path) -> Mapping[str, str]:
        """The environment that makes its tests use this cluster."""

    @abstractmethod
    def outcomes(self, job: Job, output: str, succeeded: bool) -> dict[str, Outcome]:
        """By the name of each test of the job."""


def build_step(*command: str | Path, directory: Path = HOME) -> str:
    """Returns the standard output of a step of an installation."""
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, f"{command[0]} failed:\n{(done.stdout + done.stderr)[-4000:]}"
    return done.stdout
