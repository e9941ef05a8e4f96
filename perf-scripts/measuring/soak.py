"""`soak`: long load on three nodes of Ringmill, in which nothing may grow or be elected."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.cluster import Cluster
from measuring import (
    clusters,
    figures,
    load,
    options,
    programs,
    setup,
    soak_loads,
    stability,
    tables,
    vitals,
)
from measuring.programs import TARGET, ScriptError, say
from measuring.soak_loads import COMPACTED, MAIN, TRANSACTIONAL, Topic
from measuring.stability import Kind, Upsets
from measuring.testbed import RINGMILL
from measuring.vitals import Vitals

_WARM_UP_SHARE = 1 / 3
_COMMIT_INTERVAL_S = 0.05
_FIGURES = figures.BYTE_RATE, figures.CPU_PER_GB, figures.ACKNOWLEDGEMENT_P99


@dataclass
class _Soaked:
    vitals: dict[int, Vitals]
    runs: dict[str, load.Run] = field(default_factory=dict)
    group_commits: int = 0


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    output: Path = given.output or TARGET / "soak" / time.strftime("%Y%m%d-%H%M%S")
    output.mkdir(parents=True, exist_ok=True)
    programs.bench()
    about = setup.brokers([RINGMILL], given.set)
    seconds = given.minutes * 60
    warm_up_s = seconds * _WARM_UP_SHARE
    topics = soak_loads.topics(given.rate, warm_up_s)
    settings = {**soak_loads.SETTINGS, **dict(given.set)}

    say(f"The results and what the nodes print go to {output}")
    with clusters.running([RINGMILL], given.dir, settings, output) as running:
        about |= clusters.machine(given.dir)
        cluster = running[RINGMILL]
        for name, topic in topics.items():
            cluster.create_topic(name, cluster.spread(topic.partitions), topic.configs)
        say(f"loading them for {given.minutes:g} min")
        with stability.watching(cluster, MAIN) as upsets:
            soaked = _soak(cluster, topics, seconds, output)

    warm = {
        node: [sample for sample in one.samples if sample.seconds >= warm_up_s]
        for node, one in soaked.vitals.items()
    }
    levels, faults = vitals.judged(warm)
    faults += [f"no node failed, and yet {line}" for line in upsets.lines]
    warnings = [f"{name}: {line}" for name, run in soaked.runs.items() for line in run.warnings]
    parts = [tables.bullets(about), _table(soaked, upsets)]
    parts += [f"After a warm-up of {warm_up_s:.0f} s:", levels]
    parts.append("\n".join(f"- {line}" for line in (*faults, *warnings)))
    report = "\n\n".join(filter(None, parts))
    (output / "soak.md").write_text(f"{report}\n")
    print(report)
    if faults:
        raise ScriptError(faults[0])


def _parse(arguments: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="soak",
        description="Takes three nodes of Ringmill through rolls, retention, compaction, "
        "transactions and a group's commits. It fails if a node's memory or descriptors keep "
        "growing, anything is elected, a broker is fenced, or an ISR shrinks.",
        epilog="RINGMILL_BIN and RINGMILL_BENCH_BIN name the binaries, which are otherwise built.",
    )
    add = parser.add_argument
    add("--minutes", type=options.minutes, default=30, metavar="N", help="default: 30")
    add("--rate", type=options.count, metavar="MB", help="a second (default: all that they take)")
    add("--output", type=Path, metavar="DIR", help="for results (default: target/soak/TIME)")
    options.add_testbed(parser, proviso="")
    return parser.parse_args(arguments)


def _soak(cluster: Cluster, topics: Mapping[str, Topic], seconds: float, output: Path) -> _Soaked:
    soaked = _Soaked(
        {number: Vitals(node, MAIN, COMPACTED) for number, node in cluster.nodes.items()}
    )
    common: load.Load = {
        "bootstrap-server": cluster.bootstrap,
        "broker-pid": tuple(str(node.pid) for node in cluster.nodes.values()),
        "duration": f"{round(seconds * 1000)}ms",
    }
    with ExitStack() as stack:
        stack.callback(_keep_samples, soaked, output / "samples.json")
        commit = stack.enter_context(soak_loads.committer(cluster))
        loads = {}
        for name, topic in topics.items():
            words = load.arguments({**topic.load, **common, "topic": name})
            loads[name] = stack.enter_context(load.Started(words, output / f"{name}.json"))

        started, sampled_s = time.monotonic(), -1
        while (elapsed_s := time.monotonic() - started) < seconds:
            if int(elapsed_s) > sampled_s:
                sampled_s = int(elapsed_s)
                for one in soaked.vitals.values():
                    one.sample(elapsed_s)
                for running in loads.values():
                    running.check()
            commit()
            soaked.group_commits += 1
            time.sleep(_COMMIT_INTERVAL_S)
        soaked.runs = {name: running.finish(may_expire=True) for name, running in loads.items()}
    return soaked


def _keep_samples(soaked: _Soaked, file: Path) -> None:
    nodes = {
        node: [asdict(sample) for sample in one.samples] for node, one in soaked.vitals.items()
    }
    file.write_text(json.dumps(nodes))


def _table(soaked: _Soaked, upsets: Upsets) -> str:
    run = soaked.runs[MAIN]
    seconds = run.number("seconds")
    cells = {
        "Seconds": seconds,
        "Records a second": run.moved("records") / seconds,
        **{figure.name: figure.read(run) for figure in _FIGURES},
        "Consumed, MB a second": run.number("consumed", "batch_bytes") / seconds / 1e6,
        "Records to the compacted topic": soaked.runs[COMPACTED].moved("records"),
        "Transactions": soaked.runs[TRANSACTIONAL].number("transactions", "commits"),
        "Commits of a group's offsets": soaked.group_commits,
    }
    lines = [[name, tables.rounded(value)] for name, value in cells.items()]
    lines += [[kind, str(upsets.counts[kind])] for kind in Kind]
    return tables.table(["Figure", RINGMILL], lines)
