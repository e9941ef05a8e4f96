"""The figures that a row can be judged by."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from measuring.load import Run
from measuring.programs import ScriptError

# Under a quota, a client first spends what it saved up while it was idle.
SETTLING_S = 3


@dataclass(frozen=True)
class Quantity:
    name: str
    _: KW_ONLY
    higher_is_better: bool = False
    is_latency: bool = False
    is_tail: bool = False
    """In µs. A short pause of the machine spoils it, as it does no median."""


@dataclass(frozen=True)
class Figure(Quantity):
    """One that is read from a run of `ringmill-bench`."""

    read: Callable[[Run], float]


def _cpu_s_per(what: str, scale: float) -> Callable[[Run], float]:
    return lambda run: run.number("broker", "cpu_seconds") / run.moved(what) * scale


def _per_second(what: str, scale: float) -> Callable[[Run], float]:
    return lambda run: run.moved(what) / run.number("seconds") * scale


def _settled_byte_rate(run: Run) -> float:
    settled = [one for one in run.fields["intervals"] if one["start_seconds"] >= SETTLING_S]
    if not settled:
        raise ScriptError(f"the run in {run.path} ended within {SETTLING_S} s")
    moved = sum(one[way]["batch_bytes"] for one in settled for way in ("produced", "consumed"))
    return float(moved / sum(one["seconds"] for one in settled) / 1e6)


def _latency(kind: str, percentile: str) -> Callable[[Run], float]:
    return lambda run: run.number(kind, f"{percentile}_us")


CPU_PER_GB = Figure("CPU-s per GB", _cpu_s_per("batch_bytes", 1e9))
CPU_PER_REQUEST = Figure("CPU-µs per request", _cpu_s_per("requests", 1e6))
CPU_PER_RECORD = Figure("CPU-µs per record", _cpu_s_per("records", 1e6))
REQUEST_RATE = Figure("requests a second", _per_second("requests", 1), higher_is_better=True)
BYTE_RATE = Figure("MB a second", _per_second("batch_bytes", 1e-6), higher_is_better=True)
SETTLED_BYTE_RATE = Figure("MB a second", _settled_byte_rate, higher_is_better=True)
END_TO_END_P50 = Figure("end-to-end p50, µs", _latency("end_to_end", "p50"), is_latency=True)
END_TO_END_P99 = Figure(
    "end-to-end p99, µs", _latency("end_to_end", "p99"), is_latency=True, is_tail=True
)
ACKNOWLEDGEMENT_P99 = Figure(
    "acknowledgement p99, µs", _latency("acknowledgement", "p99"), is_latency=True, is_tail=True
)
COMMIT_RATE = Figure(
    "commits a second",
    lambda run: run.number("transactions", "commits_per_second"),
    higher_is_better=True,
)

CREATION = Quantity("s to create")
FAILOVER = Quantity("s to fail over")
RESTART = Quantity("s to restart")
RECOVERY = Quantity("s to restart after a crash")
RESIDENT = Quantity("resident MB")
