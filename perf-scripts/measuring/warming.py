"""Warming Kafka until it stops improving."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from measuring import process
from measuring.figures import CPU_PER_GB
from measuring.load import Run
from measuring.programs import say
from measuring.tables import rounded
from measuring.testbed import Testbed

_LIMIT_S = 90
# It is warm once this many runs together have not beaten its best by this much.
_FLAT_RUNS = 2
_IMPROVEMENT = 0.05
# Noise can look like the end of improvement, so the compilers must be mostly idle too. Cold, they
# take half of its time; creating a big topic keeps them at over a tenth.
_MOST_COMPILING = 0.2
# At a fixed rate, what they take from its CPU shows in the tail.
_MOST_COMPILING_AT_RATE = 0.05
_MOST_RUNS_AT_RATE = 4

Measure: TypeAlias = Callable[[int], Run]
"""Makes the run with this number."""


def at_peak(testbed: Testbed, pid: int, title: str, measure: Measure) -> list[str]:
    """Returns a warning if the time ran out first."""
    deadline = time.monotonic() + _LIMIT_S
    costs: list[float] = []
    with _on_the_other_cpu(testbed, _compilers(pid)):
        while time.monotonic() < deadline:
            cost, compiling = _run(pid, title, measure, len(costs) + 1)
            costs.append(cost)
            if _is_flat(costs) and compiling <= _MOST_COMPILING:
                return []
    return [f"it was still improving after {len(costs)} runs to warm it"]


def at_rate(testbed: Testbed, pid: int, title: str, measure: Measure) -> list[str]:
    """A waiting broker takes paths that a busy one does not. Warns if they are still compiled."""
    with _on_the_other_cpu(testbed, _compilers(pid)):
        for number in range(1, _MOST_RUNS_AT_RATE + 1):
            _, compiling = _run(pid, f"{title} at the rate", measure, number)
            if compiling <= _MOST_COMPILING_AT_RATE:
                return []
    return [f"compiling still took {compiling:.0%} of its time after {number} runs at the rate"]


def _run(pid: int, title: str, measure: Measure, number: int) -> tuple[float, float]:
    """Its cost, and the compilers' share of the broker's time."""
    compilers = _compilers(pid)

    def compiling_s() -> float:
        return sum(process.thread_cpu_s(pid, thread) for thread in compilers)

    total_before, compiling_before = process.cpu_s(pid), compiling_s()
    cost = CPU_PER_GB.read(measure(number))
    share = (compiling_s() - compiling_before) / (process.cpu_s(pid) - total_before)
    say(f"{title}: {rounded(cost)} {CPU_PER_GB.name}, {share:.0%} compiling")
    return cost, share


def _compilers(pid: int) -> list[int]:
    return [thread for thread, name in process.thread_names(pid).items() if "Compiler" in name]


@contextmanager
def _on_the_other_cpu(testbed: Testbed, threads: list[int]) -> Iterator[None]:
    """On its own CPU, a busy Kafka starves its compilers."""
    for thread in threads:
        os.sched_setaffinity(thread, {testbed.load_cpu})
    yield
    for thread in threads:
        os.sched_setaffinity(thread, {testbed.broker_cpu})


def _is_flat(costs: list[float]) -> bool:
    earlier, latest = costs[:-_FLAT_RUNS], costs[-_FLAT_RUNS:]
    return bool(earlier) and min(latest) > min(earlier) * (1 - _IMPROVEMENT)
