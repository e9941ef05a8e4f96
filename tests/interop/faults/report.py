"""What runs did and found, and whether they did enough to mean anything."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from faults.checks import Verdict
from faults.history import EndTransaction, Fault, History, Result, Send

ELECTIONS = "elections caused by faults"
RECORDS = "records acknowledged"
RECORDS_UNDER_FAULTS = "of them between the first fault and the last"
COMMITS = "transactions committed"

_LEAST_RECORDS_UNDER_FAULTS = 100


@dataclass
class Report:
    faults: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    examined: dict[str, int] = field(default_factory=dict)
    """How much each check had to go on."""
    tolerated: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Anomalies, or why the run proves nothing."""

    @classmethod
    def of(cls, history: History, verdict: Verdict, counts: Mapping[str, int]) -> Self:
        report = cls(
            faults=dict(Counter(fault.name for fault in history.of(Fault))),
            counts={**_traffic(history), **counts},
            examined={kind.name.lower(): count for kind, count in verdict.examined.items()},
            tolerated=list(map(str, verdict.tolerated)),
        )
        report.failures = [*map(str, verdict.anomalies), *report._shortfalls()]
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
            (self.examined, other.examined),
        ]:
            mine.update({name: mine.get(name, 0) + count for name, count in theirs.items()})
        self.tolerated += other.tolerated
        self.failures += other.failures

    def __str__(self) -> str:
        faults = ", ".join(f"{name} {count}" for name, count in sorted(self.faults.items()))
        rows = {
            f"faults: {faults}": sum(self.faults.values()),
            **self.counts,
            "anomalies that a documented limit excuses": len(self.tolerated),
            "failures": len(self.failures),
        }
        lines = [f"{count:10,}  {name}" for name, count in rows.items()]
        if idle := [name for name, count in self.examined.items() if count == 0]:
            lines.append(f"checks that had nothing to examine: {', '.join(idle)}")
        return "\n".join(lines)

    def _shortfalls(self) -> Iterable[str]:
        if not self.counts.get(ELECTIONS):
            yield "the run proves nothing: its faults caused no election"
        if (records := self.counts[RECORDS_UNDER_FAULTS]) < _LEAST_RECORDS_UNDER_FAULTS:
            yield f"the run proves nothing: only {records} records were acknowledged under faults"
        if not self.counts[COMMITS]:
            yield "the run proves nothing: no transaction was committed"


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
