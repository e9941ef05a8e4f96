"""The names of a stack's frames."""

import re
from collections.abc import Collection
from pathlib import PurePath

from measuring import programs

UNKNOWN = "[unknown"
KERNEL = "_[k]"
"""The ending by which flamegraph tools know a kernel frame."""

# What tells copies of one function apart, and differs from build to build.
_COMPILER_SUFFIX = re.compile(r"(\.(llvm|isra|constprop|part|cold)(\.\d+)?)+$|@.*")
_HASH = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]")


def demangled(symbols: Collection[str]) -> dict[str, str]:
    mangled = "".join(f"{_COMPILER_SUFFIX.sub('', symbol)}\n" for symbol in symbols)
    names = programs.run(["c++filt"], mangled).stdout.splitlines()
    # A semicolon, as in `[u8; 4]`, would end the frame in a folded stack.
    readable = (_HASH.sub("", name).replace(";", ":") for name in names)
    return dict(zip(symbols, readable, strict=True))


def frame(name: str, address: int, file: str) -> str:
    if name == "[unknown]" and file != "[unknown]":
        name = f"{UNKNOWN} in {PurePath(file).name.strip('[]')}]"
    return name + KERNEL if address >> 63 else name
