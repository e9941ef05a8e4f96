"""How many of a recording's samples were taken inside some source files, inlined code included."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from measuring import programs
from measuring.programs import ScriptError

_TIME = re.compile(r"\s*(\d+\.\d+):\s*")
_FRAME = re.compile(r"\t\s*[0-9a-f]+ (?P<symbol>\S+)\+0x(?P<offset>[0-9a-f]+)")


def count_inside(
    recording: Path, window: tuple[float, float], binary: str, directories: Collection[str]
) -> tuple[int, int]:
    """The samples with a frame in one of these directories, and all samples.

    `window` is by the monotonic clock. Symbols would not do, since they hide what was inlined.
    """
    samples = [stack for at, stack in _samples(recording, binary) if window[0] <= at <= window[1]]
    addresses = "".join(f"{one:#x}\n" for one in {one for stack in samples for one in stack})
    places = programs.run(["addr2line", "--addresses", "--inlines", "--exe", binary], addresses)
    inside, address, has_sources = set(), 0, False
    for line in places.stdout.splitlines():
        if line.startswith("0x"):
            address = int(line, 16)
        elif any(directory in line for directory in directories):
            inside.add(address)
        has_sources |= "netserver/src/" in line
    if not has_sources:
        raise ScriptError(f"no sample has a source line; was {binary} stripped?")
    return sum(not inside.isdisjoint(stack) for stack in samples), len(samples)


def _samples(recording: Path, binary: str) -> Iterator[tuple[float, list[int]]]:
    """Each one's time, and its frames in the binary as addresses of that file."""
    listed = programs.run(["nm", "--defined-only", binary]).stdout.splitlines()
    starts = {name: int(start, 16) for start, _, name in (line.split(" ", 2) for line in listed)}
    fields = "--fields=time,ip,sym,symoff", "--no-demangle", "--no-inline"
    output = programs.run(["perf", "script", f"--input={recording}", *fields]).stdout
    for sample in output.split("\n\n"):
        header, *lines = sample.strip("\n").split("\n")
        if taken := _TIME.fullmatch(header):
            stack = [
                # A caller's address is that of the instruction after its call.
                starts[frame["symbol"]] + int(frame["offset"], 16) - (depth > 0)
                for depth, frame in enumerate(map(_FRAME.match, lines))
                if frame and frame["symbol"] in starts
            ]
            yield float(taken[1]), stack
