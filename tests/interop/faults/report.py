"""What runs did and found, and whether they did enough to mean anything."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from faults.checks import Verdict
from faults.history import EndTransaction, Fault, History, Restart, Result, Send
from faults.workload.progress import Progress

ELECTIONS = "elections caused by faults"
RECORDS = "records acknowledged"
RECORDS_UNDER_FAULTS = "of them between the first fault and the last"
COMMITS = "transactions committed"

_LEAST_RECORDS_UNDER_FAULTS = 100


@dataclass
class Report:
    faults: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    restarts: dict[str, int] = field(default_factory=dict)
    """How often each role gave up its client."""
    examined: dict[str, int] = field(default_factory=dict)
    """How much each check had to go on."""
    tolerated: dict[str, list[str]] = field(default_factory=dict)
    """By their excuse."""
    failures: list[str] = field(default_factory=list)
    """Anomalies, or why the run proves nothing."""

    @classmethod
    def of(cls, history: History, verdict: Verdict, counts: Mapping[str, int]) -> Self:
        report = cls(
            faults=dict(Counter(fault.name for fault in history.of(Fault))),
            counts={**_traffic(history), **counts},
            restarts=dict(Counter(restart.role for restart in history.of(Restart))),
            examined={kind.name.lower(): count for kind, count in verdict.examined.items()},
            tolerated={excuse: list(map(str, its)) for excuse, its in verdict.tolerated.items()},
        )
        report.failures = [*map(str, verdict.anomalies), *report._shortfalls(history)]
        return report

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_text()))

    def write(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=2))

    def add(self, other: "Report") -> None:
        for mine, theirs in [
            (self.faults, other.faults),
            (self.counts, other.counts),
            (self.restarts, other.restarts),
            (self.examined, other.examined),
        ]:
            mine.update({name: mine.get(name, 0) + count for name, count in theirs.items()})
        for excuse, anomalies in other.tolerated.items():
            self.tolerated.setdefault(excuse, []).extend(anomalies)
        self.failures += other.failures

    def unexercised(self) -> list[str]:
        """The checks that had nothing to examine, and so say nothing."""
        return [name for name, count in self.examined.items() if count == 0]

    def __str__(self) -> str:
        rows = {
            f"faults: {_listed(self.faults)}": sum(self.faults.values()),
            **self.counts,
            f"restarts of clients: {_listed(self.restarts)}": sum(self.restarts.values()),
            **{f"excused, as {excuse}": len(its) for excuse, its in self.tolerated.items()},
            "failures": len(self.failures),
        }
        lines = [f"{count:10,}  {name}" for name, count in rows.items()]
        if idle := self.unexercised():
            lines.append(f"checks that had nothing to examine: {', '.join(idle)}")
        return "\n".join(lines)

    def _shortfalls(self, history: History) -> Iterable[str]:
        if not self.counts.get(ELECTIONS):
            yield "the run proves nothing: its faults caused no election"
        if (records := self.counts[RECORDS_UNDER_FAULTS]) < _LEAST_RECORDS_UNDER_FAULTS:
            yield f"the run proves nothing: only {records} records were acknowledged under faults"
        last = max((fault.at for fault in history.of(Fault)), default=0)
        for lack in Progress(history.events).lacking(since=last):
            yield f"no progress after the faults: {lack}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"


def _traffic(history: History) -> dict[str, int]:
    succeeded = {result.id: result.at for result in history.of(Result) if result.outcome == "ok"}
    acknowledged = [
        succeeded[send.id] for send in history.of(Send) if send.id in succeeded and send.acks != "0"
    ]
    ends = [end.commit for end in history.of(EndTransaction) if end.id in succeeded]
    first = min((fault.began for fault in history.of(Fault)), default=0)
    last = max((fault.at for fault in history.of(Fault)), default=0)
    return {
        RECORDS: len(acknowledged),
        RECORDS_UNDER_FAULTS: sum(first <= at <= last for at in acknowledged),
        COMMITS: ends.count(True),
        "transactions aborted": ends.count(False),
    }
