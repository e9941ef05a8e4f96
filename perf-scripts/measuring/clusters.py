"""Clusters of three combined nodes, which share every CPU with each other and with their load."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import copyfile, rmtree
from tempfile import mkdtemp

from harness.brokers import Ringmill, Settings
from harness.cluster import Cluster
from measuring import setup
from measuring.programs import say
from measuring.testbed import KAFKA, TunedKafka, ignore_signals


def machine(parent: Path) -> dict[str, str]:
    return setup.machine(f"{len(os.sched_getaffinity(0))}, shared by nodes and clients", parent)


@contextmanager
def running(
    names: Collection[str], parent: Path, overrides: Settings, output: Path
) -> Iterator[dict[str, Cluster]]:
    """At the end the nodes are killed, what they printed is in `output`, and their data is gone."""
    parent.mkdir(parents=True, exist_ok=True)
    directory = Path(mkdtemp(prefix="cluster-data-", dir=parent)).resolve()
    with ExitStack() as stack:
        stack.callback(rmtree, directory)
        stack.callback(_keep_outputs, directory, output)
        clusters = {}
        try:
            for name in names:
                say(f"starting three nodes of {name}")
                kind, settings = (TunedKafka, {}) if name == KAFKA else (Ringmill, overrides)
                clusters[name] = stack.enter_context(Cluster(kind, directory / name.lower(), {}))
                clusters[name].start(settings)
            yield clusters
        finally:
            ignore_signals()


def _keep_outputs(directory: Path, output: Path) -> None:
    for file in directory.glob("*/node-*/output.txt"):
        copyfile(file, output / "-".join(file.relative_to(directory).parts))
