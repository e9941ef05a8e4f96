"""`diff-flamegraph`: what grew and what shrank between two profiles."""

from argparse import ArgumentParser
from pathlib import Path

from measuring import graphs, options, stacks


def main(arguments: list[str]) -> None:
    parser = ArgumentParser(
        prog="diff-flamegraph",
        description="Draws the profile AFTER, red where a function's share of the time has grown "
        "since BEFORE and blue where it has shrunk. What has gone altogether is only printed.",
    )
    add = parser.add_argument
    for name in ("before", "after"):
        add(
            name, type=_folded, metavar=name.upper(), help="folded stacks, or the graph beside them"
        )
    default = "diff-flamegraph.svg"
    add(
        "--output", type=options.graph, default=default, metavar="F.svg", help=f"default: {default}"
    )
    given = parser.parse_args(arguments)

    before = stacks.shares(stacks.read(given.before), stacks.innermost)
    after = stacks.shares(stacks.read(given.after), stacks.innermost)
    title = f"{given.after.stem} against {given.before.stem}: red has grown, blue has shrunk"
    graphs.draw_difference(given.before, given.after, given.output, title)

    changes = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    print(f"{given.output}: the largest changes in the share of self time")
    print(" before    after   change")
    for name in sorted(changes, key=lambda name: -abs(changes[name]))[: stacks.TOP]:
        print(
            f"{before.get(name, 0):7.1%}  {after.get(name, 0):7.1%}  {changes[name]:+7.1%}  {name}"
        )


def _folded(text: str) -> Path:
    path = Path(text)
    return path.with_suffix(".folded") if path.suffix == ".svg" else path
