"""What the rounds of a row measured."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from measuring.rows import QUOTA_TOLERANCE, Case, Kind, Row
from measuring.testbed import KAFKA, RINGMILL


@dataclass
class Series:
    """One case on one broker."""

    broker: str
    case: Case
    values: dict[str, list[float]] = field(default_factory=dict)
    """By the figure's name, a value for each round."""
    runs: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    repeats: int = 0
    """Runs that were discarded, since the machine stood still in them."""
    paused: int = 0
    """Rounds that count although it did."""
    behind: int = 0
    """Rounds that did not keep up with the rate."""

    @property
    def label(self) -> str:
        return f"{self.broker}, {self.case.name}" if self.case.name else self.broker

    @property
    def mostly_paused(self) -> bool:
        return self.paused * 2 > len(self.runs)

    def add(self, figure: str, value: float) -> None:
        self.values.setdefault(figure, []).append(value)

    def median_run(self) -> Path:
        """The round in the middle, by the case's last figure."""
        ranked = sorted(zip(self.values[self.case.figures[-1].name], self.runs, strict=True))
        return ranked[len(ranked) // 2][1]


@dataclass(frozen=True)
class Verdict:
    figure: str
    ratio: float | None
    """None if a broker was left out."""
    target: float
    met: bool | None
    inconclusive: bool
    """The machine stood still in most rounds of one side, so `met` is None."""


@dataclass(frozen=True)
class Outcome:
    row: Row
    series: list[Series]

    def of(self, broker: str) -> list[Series]:
        return [series for series in self.series if series.broker == broker]

    def growth(self, broker: str, figure: str) -> float | None:
        """How many times the first case's cost the second case's is."""
        return _ratio(self.of(broker)[1:], self.of(broker)[:1], figure)

    def verdicts(self) -> list[Verdict]:
        verdicts = []
        for figure, target in self.row.targets.items():
            if self.row.kind.is_versus:
                over, under = (RINGMILL, KAFKA) if figure.higher_is_better else (KAFKA, RINGMILL)
                ratio = _ratio(self.of(over), self.of(under), figure.name)
                met = None if ratio is None else ratio >= target
            elif self.row.kind is Kind.QUOTA:
                ratio = median(self.series[0].values[figure.name]) / target
                met = abs(ratio - 1) <= QUOTA_TOLERANCE
            else:
                ratio = self.growth(RINGMILL, figure.name)
                met = None if ratio is None else ratio <= target
            judged = self.series if self.row.kind.is_versus else self.of(RINGMILL)
            unsure = figure.is_tail and any(series.mostly_paused for series in judged)
            verdicts.append(Verdict(figure.name, ratio, target, None if unsure else met, unsure))
        return verdicts


def _ratio(over: list[Series], under: list[Series], figure: str) -> float | None:
    if not over or not under:
        return None
    return median(over[0].values[figure]) / median(under[0].values[figure])
