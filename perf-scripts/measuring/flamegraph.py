"""`flamegraph`: where a running broker spends its CPU time."""

from argparse import ArgumentParser
from pathlib import Path

from measuring import graphs, options, perf, process, programs, stacks
from measuring.programs import ScriptError, say
from measuring.stacks import Stacks


def main(arguments: list[str]) -> None:
    parser = ArgumentParser(
        prog="flamegraph",
        description="Draws where a running broker spends its CPU time, kernel included, and prints "
        "the top costs. The folded stacks are kept beside the graph.",
    )
    options.add_pid(parser)
    add = parser.add_argument
    add("--seconds", type=options.seconds, default=10, metavar="N", help="default: 10")
    add("--hertz", type=options.count, default=1999, metavar="N", help="default: 1999")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--shard", type=int, metavar="N", help="only this shard")
    which.add_argument("--per-shard", action="store_true", help="a graph each, as F-shard-N.svg")
    default = "flamegraph.svg"
    add(
        "--output", type=options.graph, default=default, metavar="F.svg", help=f"default: {default}"
    )
    given = parser.parse_args(arguments)

    pid = process.find_broker(given.pid)
    by_shard = given.per_shard or given.shard is not None
    shards = process.shard_threads(pid, given.shard) if by_shard else []
    perf.check()
    programs.inferno("flamegraph")
    samples = stacks.on_cpu(perf.record(pid, perf.cpu_samples(given.hertz), given.seconds))
    if not any(stack[0] in shards or not by_shard for stack in samples):
        raise ScriptError("it used no CPU meanwhile; give it some load")

    output: Path = given.output
    if not by_shard:
        _report(samples, output, "CPU time")
    for shard in shards:
        graph = output.with_stem(f"{output.stem}-{shard}") if given.per_shard else output
        if its_samples := stacks.of_thread(samples, shard):
            _report(its_samples, graph, f"CPU time of {shard}")
        else:
            say(f"{shard} used no CPU meanwhile")


def _report(samples: Stacks, graph: Path, title: str) -> None:
    graphs.draw(samples, graph, title, graphs.ON_CPU)
    print(f"{graph}: {stacks.top_costs(samples)}")
