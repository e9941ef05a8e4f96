"""What was measured and on what, to be printed above the figures."""

import platform
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from harness.installation import CACHE
from measuring import programs
from measuring.testbed import JVM_OPTIONS, KAFKA, RINGMILL


def brokers(names: Collection[str], overrides: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Also builds and installs them."""
    setup = {}
    if RINGMILL in names:
        version = programs.run([programs.ringmill(), "--version"]).stdout.strip()
        setup[RINGMILL] = ", ".join([version, *map("=".join, overrides)])
    if KAFKA in names:
        java = programs.run([programs.java(), "--version"]).stdout.partition("\n")[0]
        programs.install_kafka()
        jars = ", ".join(jar.stem for jar in (CACHE / "kafka" / "libs").glob("kafka_*.jar"))
        setup[KAFKA] = f"{jars} on {java}, with `{' '.join(JVM_OPTIONS)}`"
    return setup


def machine(cpus: str, directory: Path) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    mount = ["findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(directory)]
    return {
        "Machine": f"{model[1] if model else platform.machine()}, Linux {platform.release()}",
        "CPUs": cpus,
        "File system": programs.run(mount).stdout.split()[-1],
    }
