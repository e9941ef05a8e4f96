"""Warming Kafka until it stops improving."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from measuring import process
from measuring.programs import say
from measuring.tables import rounded
from measuring.testbed import Testbed

_IMPROVEMENT = 0.05
# At a fixed rate, what the compilers take from its CPU shows in the tail.
_MOST_COMPILING_AT_RATE = 0.05
_MOST_RUNS_AT_RATE = 4


@dataclass(frozen=True)
class Patience:
    limit_s: float
    flat_runs: int
    """It is warm once this many runs together have not beaten its best by `_IMPROVEMENT`."""
    most_compiling: float
    """Noise can look like the end of improvement, so the compilers must be mostly idle too."""


# Cold, the compilers take half of its time; creating a big topic keeps them at over a tenth.
ONE_NODE = Patience(90, 2, 0.2)
# Three have three times as much to compile, and improve in smaller steps.
COLD_CLUSTER = Patience(270, 3, 0.1)
WARM_CLUSTER = Patience(80, 2, 0.1)


@dataclass(frozen=True)
class Exercise:
    title: str
    pids: Sequence[int]
    unit: str
    cost: Callable[[int], float]
    """Makes the run with this number."""


def break_in(testbed: Testbed, exercise: Exercise) -> None:
    with _compiling_on_the_other_cpu(testbed, exercise.pids):
        _run(exercise, 1)


def at_peak(testbed: Testbed, exercise: Exercise, patience: Patience) -> list[str]:
    """Returns a warning if the time ran out first."""
    deadline = time.monotonic() + (testbed.warming_limit_s or patience.limit_s)
    costs: list[float] = []
    with _compiling_on_the_other_cpu(testbed, exercise.pids):
        while not costs or time.monotonic() < deadline:
            cost, compiling = _run(exercise, len(costs) + 1)
            costs.append(cost)
            if _is_flat(costs, patience.flat_runs) and compiling <= patience.most_compiling:
                return []
    latest = ", ".join(map(rounded, costs[-4:]))
    return [
        f"it may still have been improving after {len(costs)} runs to warm it, which ended with "
        f"{latest} {exercise.unit} and {compiling:.0%} compiling"
    ]


def at_rate(testbed: Testbed, exercise: Exercise) -> list[str]:
    """A waiting broker takes paths that a busy one does not. Warns if they are still compiled."""
    with _compiling_on_the_other_cpu(testbed, exercise.pids):
        for number in range(1, _MOST_RUNS_AT_RATE + 1):
            _, compiling = _run(exercise, number)
            if compiling <= _MOST_COMPILING_AT_RATE:
                return []
    return [f"compiling still took {compiling:.0%} of its time after {number} runs at the rate"]


def _run(exercise: Exercise, number: int) -> tuple[float, float]:
    """Its cost, and the compilers' share of the nodes' time."""
    compilers = _compilers(exercise.pids)

    def total_s() -> float:
        return sum(map(process.cpu_s, exercise.pids))

    def compiling_s() -> float:
        return sum(process.thread_cpu_s(pid, thread) for pid, thread in compilers)

    total_before, compiling_before = total_s(), compiling_s()
    cost = exercise.cost(number)
    share = (compiling_s() - compiling_before) / (total_s() - total_before)
    say(f"{exercise.title}: {rounded(cost)} {exercise.unit}, {share:.0%} compiling")
    return cost, share


def _compilers(pids: Sequence[int]) -> list[tuple[int, int]]:
    threads = ((pid, *named) for pid in pids for named in process.thread_names(pid).items())
    return [(pid, thread) for pid, thread, name in threads if "Compiler" in name]


@contextmanager
def _compiling_on_the_other_cpu(testbed: Testbed, pids: Sequence[int]) -> Iterator[None]:
    """On its own CPU, a busy Kafka starves its compilers."""
    threads = [thread for _, thread in _compilers(pids)]
    for thread in threads:
        os.sched_setaffinity(thread, {testbed.load_cpu})
    yield
    for thread in threads:
        os.sched_setaffinity(thread, {testbed.broker_cpu})


def _is_flat(costs: list[float], runs: int) -> bool:
    earlier, latest = costs[:-runs], costs[-runs:]
    return bool(earlier) and min(latest) > min(earlier) * (1 - _IMPROVEMENT)
