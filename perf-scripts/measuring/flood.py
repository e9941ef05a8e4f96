"""`flood`: a broker with little memory must serve a client while thousands of others misbehave."""

import json
import resource
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from harness.brokers import Ringmill, Settings
from harness.processes import LIMIT_S, tied_to_us
from harness.wire import Connection
from measuring import crowds, load, memory_cap, options, process, programs, setup, tables
from measuring.crowds import Crowd, Flood
from measuring.programs import TARGET, ScriptError, say
from measuring.security import Entrance, Security
from measuring.testbed import RINGMILL, ignore_signals

_CAP_BYTES = 1 << 30
_IDLE, _STALLING, _HOARDING = 5000, 200, 200
# One at a time, they would take minutes to shake hands with a busy broker.
_IDLE_THREADS = 20
# Half of the broker's descriptors are for connections.
_DESCRIPTORS = 12_000
_DEFAULTS: Settings = {"ringmill.shards": None, "ringmill.cpus": None}

_BACKLOG = "flood-backlog"
_BACKLOG_LOAD: load.Load = {
    "topic": _BACKLOG,
    "keep-topic": True,
    "partitions": 1,
    "bytes": 2 * crowds.FETCH_BYTES,
    "warm-up": "0s",
}
# Its requests are of 60 KiB, and so too large for the memory that is reserved for small ones.
_GOOD_LOAD: load.Load = {
    "rate": 3000,
    "producers": 2,
    "consumers": 1,
    "idempotent": True,
    "warm-up": "0s",
}
# A client that waits longer is not being served, though no request of its fails.
_LONGEST_WAIT_S = 5
_CALM_S = 2
_LOOK_S = 0.2


class _CappedRingmill(Ringmill):
    launcher: tuple[str, ...] = ()

    def _prepare(self) -> list[str]:
        return [*self.launcher, *super()._prepare()]


@dataclass
class _Seen:
    crowds: list[Crowd]
    held: list[list[int]] = field(default_factory=list)
    """At each look since all had first come, how many of each crowd were connected."""
    last: list[int] = field(default_factory=list)
    full_s: float = 0
    newcomers_s: list[float] = field(default_factory=list)
    newcomers_failed: int = 0


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    output: Path = given.output or TARGET / "flood" / time.strftime("%Y%m%d-%H%M%S")
    output.mkdir(parents=True, exist_ok=True)
    given.dir.mkdir(parents=True, exist_ok=True)
    programs.bench()
    about = setup.brokers([RINGMILL], given.set)
    _raise_descriptor_limit()

    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory(prefix="flood-data-", dir=given.dir))
        cap = stack.enter_context(memory_cap.capped(_CAP_BYTES))
        about |= setup.machine("shared by the broker and all clients", Path(directory))
        about |= {"Memory": cap.about, "Listener": "TLS" if given.tls else "plaintext"}
        broker = _CappedRingmill(Path(directory).resolve())
        broker.launcher, broker.output = cap.launcher, output / "broker.txt"
        entrance = Entrance(broker, Security(tls=given.tls))
        stack.callback(broker.kill)
        stack.callback(ignore_signals)
        broker.start({**_DEFAULTS, **entrance.settings(), **dict(given.set)})
        backlog = load.arguments({**_BACKLOG_LOAD, **entrance.options})
        load.run(backlog, broker.directory / "backlog.json")

        say(f"flooding for {given.seconds:g} s; the results go to {output}")
        run, seen = _endure(entrance, given.seconds, output / "client.json")
        broker.assert_running()
        peak_bytes = process.peak_resident_bytes(broker.pid)

    report = f"{tables.bullets(about)}\n\n{_tables(run, seen, peak_bytes)}\n"
    (output / "flood.md").write_text(report)
    print(report, end="")
    failures = load.faults(run)
    if seen.newcomers_failed:
        failures.append(f"{seen.newcomers_failed} new connections failed")
    if (waited_s := run.number("end_to_end", "max_us") / 1e6) > _LONGEST_WAIT_S:
        failures.append(f"a record waited for {waited_s:.1f} s")
    if failures:
        raise ScriptError(f"the well-behaved client suffered: {', '.join(failures)}")
    if seen.full_s < given.seconds / 4:
        raise ScriptError("the flood was at its height for too short a time; give more --seconds")


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="flood",
        description=f"Starts Ringmill on loopback with 1 GiB of memory, and holds {_IDLE:,} idle "
        f"connections, {_STALLING} that stall in a 100 MB frame, and {_HOARDING} that fetch and "
        "never read. It fails if the broker dies, or if a well-behaved client has any failure or "
        f"waits for over {_LONGEST_WAIT_S} s.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built.",
    )
    add = parser.add_argument
    add("--tls", action="store_true", help="all clients use TLS")
    add("--seconds", type=options.seconds, default=60, metavar="N", help="default: 60")
    add("--output", type=Path, metavar="DIR", help="for results (default: target/flood/TIME)")
    options.add_testbed(parser, proviso="")
    return parser.parse_args(arguments)


def _raise_descriptor_limit() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < _DESCRIPTORS:
        raise ScriptError(f"only {most} files may be open; run `ulimit -n {_DESCRIPTORS}` as root")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _endure(entrance: Entrance, seconds: float, result: Path) -> tuple[load.Run, _Seen]:
    """The good client's window holds the flood's coming, and all of its stay."""
    result.unlink(missing_ok=True)
    duration = f"{round((seconds + 2 * _CALM_S) * 1000)}ms"
    words = load.arguments({**_GOOD_LOAD, **entrance.options, "duration": duration})
    command = tied_to_us([programs.bench(), "run", *words, "--quiet", "--json", str(result)])
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as client:
        try:
            time.sleep(_CALM_S)
            with _flooding(entrance) as present:
                seen = _watch(entrance, present, time.monotonic() + seconds)
            complaint = client.communicate(timeout=LIMIT_S)[1].strip()
        except subprocess.TimeoutExpired:
            complaint = f"it had not finished {LIMIT_S} s after the flood"
        finally:
            client.kill()
    if not result.exists():
        raise ScriptError(f"the well-behaved client gave up: {complaint}")
    return load.Run(result, json.loads(result.read_text())), seen


@contextmanager
def _flooding(entrance: Entrance) -> Iterator[list[Crowd]]:
    flood = Flood(entrance.port, entrance.tls_context)
    idle = Crowd("Idle", _IDLE)
    stalling = Crowd(f"Stalled after {crowds.SENT_BYTES >> 20} MiB of a 100 MB frame", _STALLING)
    hoarding = Crowd(f"Fetching {crowds.FETCH_BYTES >> 20} MiB, and never reading", _HOARDING)
    with ThreadPoolExecutor(_IDLE_THREADS + _STALLING + _HOARDING) as pool:
        try:
            share = _IDLE // _IDLE_THREADS
            threads = [pool.submit(flood.idle, idle, share) for _ in range(_IDLE_THREADS)]
            threads += [pool.submit(flood.stall, stalling) for _ in range(_STALLING)]
            threads += [pool.submit(flood.hoard, hoarding, _BACKLOG) for _ in range(_HOARDING)]
            yield [idle, stalling, hoarding]
        finally:
            flood.over.set()
    for thread in threads:
        thread.result()


def _watch(entrance: Entrance, present: list[Crowd], deadline: float) -> _Seen:
    """Counts the crowds, and tries again and again whether a new client is let in."""
    seen = _Seen(present)
    while (started := time.monotonic()) < deadline:
        seen.last = [len(crowd.held) for crowd in present]
        if seen.held or all(len(crowd.held) + crowd.dropped >= crowd.size for crowd in present):
            seen.full_s = seen.full_s or deadline - started
            seen.held.append(seen.last)
        is_served = False
        with suppress(OSError), Connection(entrance.port, entrance.tls_context) as newcomer:
            newcomer.metadata(_BACKLOG)
            is_served = True
        seen.newcomers_failed += not is_served
        seen.newcomers_s.append(time.monotonic() - started)
        time.sleep(_LOOK_S)
    return seen


def _tables(run: load.Run, seen: _Seen, peak_bytes: int) -> str:
    def milliseconds(kind: str, point: str) -> str:
        return tables.rounded(run.number(kind, f"{point}_us") / 1e3)

    figures = {
        "Records written and read back": f"{run.number('verification', 'expected'):,.0f}",
        "Failures": ", ".join(load.faults(run)) or "0",
        "Acknowledgement p99, ms": milliseconds("acknowledgement", "p99"),
        "Slowest acknowledgement, ms": milliseconds("acknowledgement", "max"),
        "End-to-end p99, ms": milliseconds("end_to_end", "p99"),
        "Slowest end to end, ms": milliseconds("end_to_end", "max"),
        "New connections that failed": f"{seen.newcomers_failed} of {len(seen.newcomers_s)}",
        "Slowest new connection, to Metadata, ms": tables.rounded(max(seen.newcomers_s) * 1e3),
        "The broker's peak resident memory, MB": tables.rounded(peak_bytes / 1e6),
        "Seconds with the whole flood": f"{seen.full_s:.0f}",
    }
    lines = []
    for index, crowd in enumerate(seen.crowds):
        held = [look[index] for look in seen.held] or [seen.last[index]]
        counts = crowd.size, mean(held), max(held), crowd.dropped
        lines.append([crowd.name, *(f"{count:,.0f}" for count in counts)])
    header = ["Connections", "Clients", "Open, on average", "At most", "Dropped, and opened again"]
    figures_table = tables.table(["Figure", RINGMILL], list(figures.items()))
    return f"{figures_table}\n\n{tables.table(header, lines)}"
