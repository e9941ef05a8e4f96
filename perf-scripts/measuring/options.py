"""The types of the scripts' options."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from measuring.programs import TARGET


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    return _length_of_time(text, "seconds", 3600)


def minutes(text: str) -> float:
    return _length_of_time(text, "minutes", 1440)


def _length_of_time(text: str, unit: str, most: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= most:
        raise ArgumentTypeError(f"{text!r} is not a number of {unit}, above 0 and up to {most}")
    return value


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals or "\n" in text:
        raise ArgumentTypeError(f"{text!r} is not written KEY=VALUE")
    return key, value


def graph(text: str) -> Path:
    path = Path(text)
    if path.suffix != ".svg":
        raise ArgumentTypeError(f"{text!r} does not end in .svg")
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"there is no directory {path.parent}")
    return path


def add_pid(parser: ArgumentParser) -> None:
    parser.add_argument("--pid", type=count, help="default: the one running `ringmill start`")


def add_testbed(parser: ArgumentParser, proviso: str = ", unless the row itself varies it") -> None:
    # Not the temporary directory, which is often in memory.
    parser.add_argument(
        "--dir", type=Path, default=TARGET, help="where the data goes meanwhile (default: target)"
    )
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"a setting of Ringmill{proviso}",
    )
