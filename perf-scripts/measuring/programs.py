"""Finding, building and running the programs that the scripts need."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.installation import CACHE
from harness.processes import tied_to_us

ROOT = Path(__file__).parent.parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")

_INFERNO_VERSION = "0.12.8"
LIMIT_S = 600


class ScriptError(Exception):
    """A failure that one message explains."""


def say(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


def require(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ScriptError(f"{name} is not on PATH; install {package}")
    return path


def run(
    command: Sequence[str | Path], stdin: str = "", limit_s: float = LIMIT_S
) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed, and captures what it prints."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            tied_to_us(words), input=stdin, capture_output=True, errors="replace", timeout=limit_s
        )
    except subprocess.TimeoutExpired:
        raise ScriptError(f"`{shlex.join(words)}` ran for over {limit_s:.0f} s") from None
    if done.returncode != 0:
        reason = done.stderr[-4000:].strip()
        raise ScriptError(f"`{shlex.join(words)}` exited with {done.returncode}:\n{reason}")
    return done


@cache
def ringmill() -> str:
    path = _built("ringmill", "RINGMILL_BIN")
    # That is where the harness looks.
    os.environ["RINGMILL_BIN"] = path
    return path


@cache
def bench() -> str:
    return _built("ringmill-bench", "RINGMILL_BENCH_BIN")


@cache
def indexer() -> str:
    path = _built("ringmill-indexer", "RINGMILL_INDEXER_BIN")
    os.environ["RINGMILL_INDEXER_BIN"] = path
    return path


@cache
def java() -> str:
    if home := os.environ.get("JAVA_HOME"):
        return executable(Path(home, "bin", "java"), "JAVA_HOME")
    return require("java", "a JDK, 17 or later")


def install_kafka() -> None:
    _in_the_open([str(ROOT / "tests" / "interop" / "run"), "install-kafka"])


def install_python_clients() -> None:
    _in_the_open([str(ROOT / "tests" / "interop" / "run"), "install-python"])


def install_delta() -> None:
    _in_the_open([str(ROOT / "tests" / "interop" / "run"), "install-delta"])


def inferno(tool: str) -> str:
    name = f"inferno-{tool}"
    prefix = CACHE / f"inferno-{_INFERNO_VERSION}"
    if path := shutil.which(name) or shutil.which(name, path=prefix / "bin"):
        return path
    say(f"installing inferno into {prefix}")
    # Unoptimised, it builds several times sooner and still draws a graph in under a second.
    install = ["install", "--quiet", "--locked", "--debug", "--root", str(prefix)]
    wanted = ["--no-default-features", "--features", "cli", f"inferno@{_INFERNO_VERSION}"]
    tools = ["--bin", "inferno-flamegraph", "--bin", "inferno-diff-folded"]
    _in_the_open([require("cargo", "Rust"), *install, *wanted, *tools])
    return str(prefix / "bin" / name)


def _built(package: str, variable: str) -> str:
    if named := os.environ.get(variable):
        return executable(Path(named), variable)
    _in_the_open([require("cargo", "Rust"), "build", "--release", "--package", package])
    return str(TARGET / "release" / package)


def executable(path: Path, variable: str) -> str:
    if not path.is_file() or not os.access(path, os.X_OK):
        raise ScriptError(f"{path} is not an executable; check {variable}")
    return str(path.resolve())


def _in_the_open(command: list[str]) -> None:
    """For builds and installations, whose progress the user should see."""
    status = subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode
    if status != 0:
        raise ScriptError(f"`{shlex.join(command)}` exited with {status}")
