"""Stacks with their weights: made from perf's events, summed up, and kept as folded files."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from measuring.perf import Event
from measuring.programs import ScriptError
from measuring.symbols import KERNEL, UNKNOWN

Stack: TypeAlias = tuple[str, ...]
"""The thread's name, then its frames from the outermost."""
Stacks: TypeAlias = Counter[Stack]

TOP = 25

_MOST_UNKNOWN = 0.05
_RING_WORKER = re.compile(r"iou-wrk-(\d+)")
_SYSTEM_CALL = re.compile(r"(?:__x64_|__arm64_|__do_|__se_|k)sys_(\w+)_\[k\]")
_STACK_ROOT = re.compile(r"start_thread|.*clone3?|_start|__libc_start\w+|ret_from_fork\w*_\[k\]")
_SCHEDULER = re.compile(r"(__|io_|preempt_)?schedule\w*_\[k\]")


def on_cpu(events: Sequence[Event], window: tuple[float, float] = (0, math.inf)) -> Stacks:
    """Weighted by samples."""
    stack = _stack_of(events)
    return Counter(stack(event) for event in events if window[0] <= event.unix_s <= window[1])


def off_cpu(events: Sequence[Event]) -> Stacks:
    """Weighted by microseconds. A wait counts if it both began and ended in the recording."""
    stack = _stack_of(events)
    waiting: dict[int, tuple[float, Stack]] = {}
    waits: Stacks = Counter()
    for event in events:
        if not event.switch:
            # Every wait ends in the scheduler, which says nothing of its cause.
            frames = tuple(frame for frame in stack(event) if not _SCHEDULER.fullmatch(frame))
            waiting[event.thread_id] = event.unix_s, frames
        elif wait := waiting.pop(event.thread_id, None):
            since, frames = wait
            if event.switch == "IN":
                waits[frames] += round((event.unix_s - since) * 1e6)
            else:
                cause = ("[preempted]",) if "preempt" in event.switch else ()
                waiting[event.thread_id] = since, frames + cause
    return +waits


def _stack_of(events: Sequence[Event]) -> Callable[[Event], Stack]:
    threads = {event.thread_id: event.thread for event in events}

    def stack(event: Event) -> Stack:
        # The kernel names a ring's workers after the id of the thread that they work for.
        if worker := _RING_WORKER.fullmatch(event.thread):
            return threads.get(int(worker[1]), "io_uring"), "[io_uring worker]", *event.frames
        return event.thread.replace(";", ":"), *event.frames

    return stack


def of_thread(stacks: Stacks, thread: str) -> Stacks:
    return Counter({stack: weight for stack, weight in stacks.items() if stack[0] == thread})


def shares(stacks: Stacks, key: Callable[[Stack], str]) -> dict[str, float]:
    """Each key's share of the whole weight, from the largest."""
    weights: Counter[str] = Counter()
    for stack, weight in stacks.items():
        weights[key(stack)] += weight
    total = weights.total()
    return {name: weight / total for name, weight in weights.most_common()}


def innermost(stack: Stack) -> str:
    return stack[-1]


def top_costs(stacks: Stacks) -> str:
    def place(stack: Stack) -> str:
        if not stack[-1].endswith(KERNEL):
            return "user space"
        calls = filter(None, map(_SYSTEM_CALL.fullmatch, stack))
        return next((call[1] for call in calls), "the rest of the kernel")

    parts = [f"{stacks.total():,} samples; {unknown_frames(stacks)}"]
    parts.append(_ranking("By thread", shares(stacks, lambda stack: stack[0])))
    parts.append(_ranking("By system call", shares(stacks, place)))
    parts.append(_ranking("By self time", shares(stacks, innermost)))
    return "\n".join(parts)


def unknown_frames(stacks: Stacks) -> str:
    frames = sum((len(stack) - 1) * weight for stack, weight in stacks.items())
    unknown: Counter[str] = Counter()
    for stack, weight in stacks.items():
        for frame in stack:
            if frame.startswith(UNKNOWN):
                unknown[frame] += weight
    share = unknown.total() / max(frames, 1)
    # A function that uses the frame pointer's register for something else hides its callers.
    cut = sum(weight for stack, weight in stacks.items() if not _is_whole(stack)) / max(
        stacks.total(), 1
    )
    report = f"{share:.1%} of frames are unknown, and {cut:.1%} of stacks are cut short"
    if share >= _MOST_UNKNOWN:
        report += (
            f"\nwarning: most of those are {unknown.most_common(1)[0][0]}. A library needs its "
            "symbols (libc6-dbg, on Debian), and the program its frame pointers, which setting "
            "RUSTFLAGS turns off"
        )
    return report


def _is_whole(stack: Stack) -> bool:
    return any(map(_STACK_ROOT.fullmatch, stack[1:3]))


def _ranking(title: str, ranked: dict[str, float]) -> str:
    lines = [f"{share:7.1%}  {name}" for name, share in ranked.items() if share >= 0.002]
    return "\n".join([f"{title}:", *lines[:TOP]])


def write(stacks: Stacks, file: Path) -> None:
    file.write_text("".join(f"{';'.join(stack)} {stacks[stack]}\n" for stack in sorted(stacks)))


def read(file: Path) -> Stacks:
    stacks: Stacks = Counter()
    for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
        frames, _, weight = line.rpartition(" ")
        if not frames or not weight.isdecimal():
            raise ScriptError(f"line {number} of {file} is not a folded stack, as in `main;f 12`")
        stacks[tuple(frames.split(";"))] += int(weight)
    if stacks.total() == 0:
        raise ScriptError(f"{file} holds no stacks")
    return stacks
