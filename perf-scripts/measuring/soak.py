"""`soak`: full load on three nodes of Ringmill, during which nothing may be elected."""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness.cluster import Cluster
from measuring import clusters, figures, load, options, programs, setup, stability, tables
from measuring.programs import TARGET, ScriptError, say
from measuring.stability import Kind, Upsets
from measuring.testbed import RINGMILL

_TOPIC = "soak"
_PARTITIONS = 12
# With three replicas, the disk holds about 7 GB.
_RETENTION = {"segment.bytes": 64 << 20, "retention.bytes": 128 << 20}
_PROMPT_DELETION = {"log.retention.check.interval.ms": 1000, "log.segment.delete.delay.ms": 1000}
_LOAD: load.Load = {"topic": _TOPIC, "acks": "all", "producers": 4, "consumers": 2}
_FIGURES = figures.BYTE_RATE, figures.CPU_PER_GB, figures.ACKNOWLEDGEMENT_P99


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    output: Path = given.output or TARGET / "soak" / time.strftime("%Y%m%d-%H%M%S")
    output.mkdir(parents=True, exist_ok=True)
    programs.bench()
    about = setup.brokers([RINGMILL], given.set)
    settings = _PROMPT_DELETION | dict(given.set)

    say(f"The results and what the nodes print go to {output}")
    with clusters.running([RINGMILL], given.dir, settings, output) as running:
        about |= clusters.machine(given.dir)
        cluster = running[RINGMILL]
        cluster.create_topic(_TOPIC, cluster.spread(_PARTITIONS), _RETENTION)
        say(f"loading them for {given.minutes:g} min")
        with stability.watching(cluster, _TOPIC) as upsets:
            run = _run_load(cluster, given.minutes * 60, output / "soak.json")

    report = f"{tables.bullets(about)}\n\n{_table(run, upsets)}\n"
    report += "".join(f"\n- {line}" for line in (*upsets.lines, *run.warnings))
    (output / "soak.md").write_text(f"{report.rstrip()}\n")
    print(report.rstrip())
    if upsets.lines:
        raise ScriptError(f"no node failed, and yet {upsets.lines[0]}")


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="soak",
        description="Puts three nodes of Ringmill under all the acks=all load that they take. It "
        "fails if anything is elected, a broker is fenced, or an ISR shrinks.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built.",
    )
    add = parser.add_argument
    add("--minutes", type=options.minutes, default=10, metavar="N", help="default: 10")
    add("--output", type=Path, metavar="DIR", help="for results (default: target/soak/TIME)")
    options.add_testbed(parser, proviso="")
    return parser.parse_args(arguments)


def _run_load(cluster: Cluster, seconds: float, result: Path) -> load.Run:
    whole: load.Load = {
        **_LOAD,
        "bootstrap-server": cluster.bootstrap,
        "broker-pid": tuple(str(node.pid) for node in cluster.nodes.values()),
        "duration": f"{round(seconds * 1000)}ms",
    }
    return load.run(load.arguments(whole), result, seconds + programs.LIMIT_S, may_expire=True)


def _table(run: load.Run, upsets: Upsets) -> str:
    seconds = run.number("seconds")
    cells = {
        "Seconds": seconds,
        "Records a second": run.moved("records") / seconds,
        **{figure.name: figure.read(run) for figure in _FIGURES},
        "Consumed, MB a second": run.number("consumed", "batch_bytes") / seconds / 1e6,
    }
    lines = [[name, tables.rounded(value)] for name, value in cells.items()]
    lines += [[kind, str(upsets.counts[kind])] for kind in Kind]
    return tables.table(["Figure", RINGMILL], lines)
