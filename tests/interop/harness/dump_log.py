"""Kafka's DumpLogSegments as a checker.

It exits 0 whatever it finds, so every line that is not known to be harmless is a complaint.
"""

import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import tools
from harness.processes import LIMIT_S

_INDEXES = (".index", ".timeindex")
_MODES = {
    "--deep-iteration": (".log", ".snapshot", *_INDEXES),
    "--verify-index-only": _INDEXES,
    "--index-sanity-check": _INDEXES,
}

_ENTRIES = {
    ".log": re.compile(r"\| offset: (\d+) .*"),
    ".index": re.compile(r"offset: (\d+) position: \d+"),
    ".timeindex": re.compile(r"timestamp: \d+ offset: (\d+)"),
    ".snapshot": re.compile(r"producerId: (\d+) producerEpoch: .*"),
}
_HARMLESS = re.compile(
    r"""Log\ starting\ offset:\ \d+
    | baseOffset:\ .*\ isvalid:\ true
    | \S+\ passed\ sanity\ check\.
    | \S+index\ is\ empty\.
    # Said of every segment but a partition's first, Kafka's own too. A real gap has another line.
    | Non-consecutive\ offsets\ in\ \S+
    | \s+-1\ is\ followed\ by\ \d+
    """,
    re.VERBOSE,
)


@dataclass
class Report:
    complaints: list[str] = field(default_factory=list)
    entries: dict[Path, list[int]] = field(default_factory=dict)
    """The offsets in each log and index, and the producer ids in each snapshot."""

    def entries_of(self, directory: Path, suffix: str) -> list[int]:
        return [
            entry
            for file in sorted(self.entries)
            if file.parent == directory and file.suffix == suffix
            for entry in self.entries[file]
        ]


def inspect(files: Iterable[Path]) -> Report:
    """Runs every check that the tool has for each of the files."""
    report, files = Report(), sorted(files)
    for mode, suffixes in _MODES.items():
        if chosen := [str(file) for file in files if file.suffix in suffixes]:
            _dump(mode, chosen, report)
    return report


def _dump(mode: str, files: Sequence[str], report: Report) -> None:
    command = tools.command("kafka-dump-log", mode, "--files", ",".join(files))
    done = subprocess.run(command, capture_output=True, timeout=LIMIT_S, errors="replace")
    if done.returncode != 0:
        report.complaints.append(f"{mode} exited with {done.returncode}")
    report.complaints += (
        line for line in done.stderr.splitlines() if not _HARMLESS.fullmatch(line)
    )

    _, *sections = re.split(r"^Dumping ", done.stdout, flags=re.MULTILINE)
    if len(sections) != len(files):
        report.complaints.append(f"{mode} dumped {len(sections)} files of {len(files)}")
    for section in sections:
        name, *lines = section.splitlines()
        file = Path(name)
        for line in lines:
            if entry := _ENTRIES[file.suffix].fullmatch(line):
                report.entries.setdefault(file, []).append(int(entry[1]))
            elif not _HARMLESS.fullmatch(line):
                report.complaints.append(f"{file}: {line}")
