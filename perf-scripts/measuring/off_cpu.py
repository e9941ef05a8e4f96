"""`off-cpu`: where a running broker's threads wait, and for how long."""

from argparse import ArgumentParser

from measuring import graphs, options, perf, process, programs, stacks
from measuring.programs import ScriptError
from measuring.stacks import Stack
from measuring.symbols import KERNEL


def main(arguments: list[str]) -> None:
    parser = ArgumentParser(
        prog="off-cpu",
        description="Draws where a running broker's threads slept or were preempted, and for how "
        "long. The folded stacks are kept beside the graph.",
    )
    options.add_pid(parser)
    add = parser.add_argument
    add("--seconds", type=options.seconds, default=5, metavar="N", help="default: 5")
    add("--shard", type=int, metavar="N", help="only this shard")
    default = "off-cpu.svg"
    add(
        "--output", type=options.graph, default=default, metavar="F.svg", help=f"default: {default}"
    )
    given = parser.parse_args(arguments)

    pid = process.find_broker(given.pid)
    shard = None if given.shard is None else process.shard_threads(pid, given.shard)[0]
    perf.check()
    programs.inferno("flamegraph")
    waits = stacks.off_cpu(perf.record(pid, perf.SWITCHES, given.seconds))
    if shard:
        waits = stacks.of_thread(waits, shard)
    if not waits:
        raise ScriptError("no thread both slept and woke meanwhile; give the broker some load")

    title = f"Time off the CPU of {shard or 'all threads'}, in {given.seconds:g} s"
    graphs.draw(waits, given.output, title, graphs.OFF_CPU)
    print(f"{given.output}: {stacks.unknown_frames(waits)}")
    for cause, share in list(stacks.shares(waits, _cause).items())[: stacks.TOP]:
        print(f"{share * waits.total() / 1000:10,.1f} ms  {cause}")


def _cause(stack: Stack) -> str:
    """The thread, the last of our own functions, and where the kernel put it to sleep."""
    ours = [frame for frame in stack if "ringmill" in frame or frame == "[io_uring worker]"]
    return " > ".join([stack[0], *ours[-1:], stack[-1].removesuffix(KERNEL)])
