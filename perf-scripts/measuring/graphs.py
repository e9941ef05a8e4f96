"""Drawing flamegraphs with inferno."""

from collections.abc import Sequence
from pathlib import Path

from measuring import programs, stacks
from measuring.programs import say
from measuring.stacks import Stacks

# The one palette that sets the kernel apart: it is orange, Rust is yellow and C is red.
ON_CPU = ("--colors=java", "--countname=samples")
OFF_CPU = ("--colors=io", "--countname=µs")


def draw(weights: Stacks, graph: Path, title: str, style: Sequence[str]) -> None:
    """The folded stacks are kept beside the graph."""
    folded = graph.with_suffix(".folded")
    stacks.write(weights, folded)
    _render(folded.read_text(), graph, title, style)


def draw_profile(samples: Stacks, graph: Path, title: str) -> None:
    """Also prints the top costs, and keeps them beside the graph."""
    draw(samples, graph, title, ON_CPU)
    costs = stacks.top_costs(samples)
    graph.with_suffix(".txt").write_text(f"{costs}\n")
    say(f"{title}: {graph}\n{costs}")


def draw_difference(before: Path, after: Path, graph: Path, title: str) -> None:
    both = programs.run([programs.inferno("diff-folded"), "--normalize", "--", before, after])
    _render(both.stdout, graph, title, ())


def _render(folded: str, graph: Path, title: str, style: Sequence[str]) -> None:
    options = [f"--title={title}", "--deterministic", "--minwidth=0.05", *style]
    graph.write_text(programs.run([programs.inferno("flamegraph"), *options], folded).stdout)
