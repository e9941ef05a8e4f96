"""Recording a process with `perf`, and reading the recording."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.processes import LIMIT_S, tied_to_us
from measuring import programs, symbols
from measuring.programs import ScriptError, say

# Software events, which need neither hardware counters nor tracefs.
SWITCHES = ("--event=context-switches", "--count=1", "--switch-events")

_HEADER = re.compile(r"\s*(?P<thread>.*?)\s+(?P<id>\d+)\s+(?P<time>\d+\.\d+):(?P<rest>.*)")
_FRAME = re.compile(r"\t\s*(?P<address>[0-9a-f]+) (?P<symbol>.*?) \((?P<file>.*)\)")
_PERMISSIONS = "run as root, or after `sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0`"


@dataclass(frozen=True)
class Event:
    thread: str
    thread_id: int
    unix_s: float
    switch: str
    """`IN`, `OUT` or `OUT preempt`. A sample has none."""
    frames: tuple[str, ...]
    """The outermost comes first."""


def cpu_samples(hertz: int) -> Sequence[str]:
    return "--event=cpu-clock", f"--freq={hertz}"


def check() -> None:
    perf = programs.require("perf", "it: linux-perf on Debian, linux-tools on Ubuntu")
    programs.require("c++filt", "binutils")
    try:
        programs.run([perf, "stat", "--event=cpu-clock:k", "true"])
    except ScriptError as refusal:
        raise ScriptError(f"perf may not see the kernel; {_PERMISSIONS}\n{refusal}") from None
    with Path("/proc/kallsyms").open() as kernel_symbols:
        if not any(int(line.split()[0], 16) for line in kernel_symbols):
            say(f"warning: the kernel's symbols are hidden; {_PERMISSIONS}")


@contextmanager
def recording(pids: Sequence[int], events: Sequence[str], file: Path) -> Iterator[None]:
    """Records their stacks and their new children's, from before the block until its end."""
    named = ",".join(map(str, pids))
    (control, ping), (answer, acknowledge) = os.pipe(), os.pipe()
    command = [
        *("perf", "record", *events, "-g", f"--pid={named}", f"--output={file}"),
        *("--clockid=monotonic", "--no-buildid-cache", "--no-bpf-event"),
        f"--control=fd:{control},{acknowledge}",
    ]
    os.write(ping, b"ping\n")
    with subprocess.Popen(
        tied_to_us(command), pass_fds=(control, acknowledge), stderr=subprocess.PIPE, text=True
    ) as perf:
        os.close(acknowledge)
        try:
            # It answers once it is recording, and closes the pipe if it cannot.
            started = select.select([answer], [], [], LIMIT_S)[0] and os.read(answer, 16)
            if started:
                yield
        finally:
            perf.send_signal(signal.SIGINT)
            messages = perf.communicate()[1].strip()
            for descriptor in (control, ping, answer):
                os.close(descriptor)
    if not started or perf.returncode not in (0, -signal.SIGINT):
        raise ScriptError(f"perf could not record process {named}:\n{messages}")
    if "lost" in messages:
        say(f"warning: perf lost events:\n{messages}")


def record(pid: int, what: Sequence[str], seconds: float) -> list[Event]:
    with TemporaryDirectory(prefix="perf-") as directory:
        file = Path(directory, "perf.data")
        with recording([pid], what, file):
            say(f"recording process {pid} for {seconds:g} s")
            time.sleep(seconds)
        return events(file)


def events(file: Path) -> list[Event]:
    script = ["perf", "script", f"--input={file}", "--fields=comm,tid,time,ip,sym,dso", "--ns"]
    # Older versions of perf know only one of Rust's two manglings.
    output = programs.run([*script, "--show-switch-events", "--no-demangle", "--no-inline"]).stdout
    lines = output.splitlines()
    frames = [frame for line in set(lines) if (frame := _FRAME.fullmatch(line))]
    readable = symbols.demangled({frame["symbol"] for frame in frames})
    names = {
        frame.string: symbols.frame(
            readable[frame["symbol"]], int(frame["address"], 16), frame["file"]
        )
        for frame in frames
    }

    stacks: list[tuple[re.Match[str], list[str]]] = []
    for line in lines:
        if line in names:
            stacks[-1][1].append(names[line])
        elif header := _HEADER.fullmatch(line):
            stacks.append((header, []))
    boot_unix_s = time.time() - time.monotonic()
    return [
        Event(
            header["thread"],
            int(header["id"]),
            boot_unix_s + float(header["time"]),
            " ".join(header["rest"].partition("PERF_RECORD_SWITCH")[2].split()),
            tuple(reversed(stack)),
        )
        for header, stack in stacks
    ]
