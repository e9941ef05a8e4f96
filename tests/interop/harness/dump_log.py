"""Kafka's DumpLogSegments as a checker.

It exits 0 whatever it finds, so every line that is not known to be harmless is a complaint.
"""

import json
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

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
_GAP = re.compile(r"\s+(\d+) is followed by (\d+)")
_DECODED = re.compile(r"\| offset: .* key: (\{.*\}) payload: (\{.*\}|<DELETE>)")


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


def inspect(files: Iterable[Path], compacted: bool = False) -> Report:
    """Runs every check that the tool has for each of the files."""
    report, files = Report(), sorted(files)
    for mode, suffixes in _MODES.items():
        if chosen := [str(file) for file in files if file.suffix in suffixes]:
            _dump(mode, chosen, report)
    if compacted:
        report.complaints = [line for line in report.complaints if not _is_forward_gap(line)]
    return report


def _is_forward_gap(line: str) -> bool:
    gap = _GAP.fullmatch(line)
    return gap is not None and int(gap[1]) < int(gap[2])


class CoordinatorRecord(NamedTuple):
    type: int
    key: dict[str, Any]
    value: dict[str, Any] | None
    """`None` in a tombstone."""


def decode_offsets_topic(logs: Iterable[Path]) -> list[CoordinatorRecord]:
    return _decode("--offsets-decoder", logs)


def decode_transaction_state(logs: Iterable[Path]) -> list[CoordinatorRecord]:
    return _decode("--transaction-log-decoder", logs)


def _decode(decoder: str, logs: Iterable[Path]) -> list[CoordinatorRecord]:
    """Fails unless the tool decodes every record, and has nothing else to say."""
    files = ",".join(map(str, sorted(logs)))
    command = tools.command("kafka-dump-log", decoder, "--files", files)
    done = subprocess.run(command, capture_output=True, timeout=LIMIT_S, errors="replace")
    assert done.returncode == 0, done.stderr

    records = []
    for line in (done.stdout + done.stderr).splitlines():
        if decoded := _DECODED.fullmatch(line):
            key = json.loads(decoded[1])
            value = None if decoded[2] == "<DELETE>" else json.loads(decoded[2])["data"]
            assert value is None or isinstance(value, dict), line
            records.append(CoordinatorRecord(int(key["type"]), key["data"], value))
        else:
            assert line.startswith("Dumping ") or _HARMLESS.fullmatch(line), line
    return records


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
