"""Warming Kafka until it stops improving."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


def warm(testbed: Testbed, pid: int, title: str, measure: Callable[[int], Run]) -> list[str]:
    """Returns a warning if the time ran out first."""
    compilers = [thread for thread, name in process.thread_names(pid).items() if "Compiler" in name]

    def compiling_s() -> float:
        return sum(process.thread_cpu_s(pid, thread) for thread in compilers)

    deadline = time.monotonic() + _LIMIT_S
    costs: list[float] = []
    with _on_the_other_cpu(testbed, compilers):
        while time.monotonic() < deadline:
            total_before, compiling_before = process.cpu_s(pid), compiling_s()
            costs.append(CPU_PER_GB.read(measure(len(costs) + 1)))
            share = (compiling_s() - compiling_before) / (process.cpu_s(pid) - total_before)
            say(f"{title}: {rounded(costs[-1])} {CPU_PER_GB.name}, {share:.0%} compiling")
            if _is_flat(costs) and share <= _MOST_COMPILING:
                return []
    return [f"it was still improving after {len(costs)} runs to warm it"]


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
