"""The results of `compare`, as Markdown and as JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from textwrap import indent
from typing import TypeAlias

from measuring import load
from measuring.rows import QUOTA_TOLERANCE, Kind
from measuring.series import Outcome, Series, Verdict
from measuring.testbed import KAFKA, RINGMILL

# Within a version, fields are only ever added.
_FORMAT_VERSION = 1
_WORDS = {True: "met", False: "**missed**", None: ""}

Failures: TypeAlias = Mapping[str, str]
"""What went wrong, by the name of the row."""


def rounded(value: float) -> str:
    """To three significant digits, or a whole number."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def spread(values: Sequence[float]) -> str:
    return f"{rounded(median(values))} ({rounded(min(values))} to {rounded(max(values))})"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def bullets(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {value}" for name, value in facts.items())


def as_markdown(outcomes: list[Outcome], failures: Failures, setup: Mapping[str, str]) -> str:
    tables = {
        Kind.VERSUS: (["Figure", RINGMILL, KAFKA, "Better by", "At least", "Target"], _versus),
        Kind.ITSELF: (
            ["Figure", "Base", "Varied", "Ratio", "At most", "Target", "Kafka's ratio"],
            _itself,
        ),
        Kind.QUOTA: (["Figure", RINGMILL, "Quota", "Off by", "At most", "Target"], _quota),
        Kind.SIDE_BY_SIDE: (["Case", "Figure", RINGMILL], _side_by_side),
        Kind.AT_REST: (["Figure", RINGMILL, KAFKA], _at_rest),
    }
    parts = [bullets(setup)]
    parts.append("Each figure is the median of its rounds, with the lowest and the highest.")
    for kind, (header, cells) in tables.items():
        chosen = [outcome for outcome in outcomes if _table_of(outcome.row.kind) is kind]
        if lines := [[outcome.row.name, *line] for outcome in chosen for line in cells(outcome)]:
            parts.append(table(["Row", *header], lines))
    if caveats := [f"- {one.row.name}: {one.row.caveat}" for one in outcomes if one.row.caveat]:
        parts += ["Caveats:", "\n".join(caveats)]
    for name, failure in failures.items():
        parts += [f"**{name} failed:**", indent(failure, "    ")]
    # A row and its companion share a series.
    warnings = dict.fromkeys(
        f"- {outcome.row.name}, {series.label}: {warning}"
        for outcome in outcomes
        for series in outcome.series
        for warning in series.warnings
    )
    if warnings:
        parts += ["Warnings:", "\n".join(warnings)]
    return "\n\n".join(parts) + "\n"


def as_json(
    outcomes: list[Outcome], failures: Failures, setup: Mapping[str, str], directory: Path
) -> str:
    def described(series: Series) -> dict[str, object]:
        return {
            "broker": series.broker,
            "case": series.case.name,
            "nodes": series.case.nodes,
            "load": load.arguments(series.case.load),
            "settings": series.case.settings,
            "figures": {
                name: {"median": median(values), "rounds": values}
                for name, values in series.values.items()
            },
            "runs": [str(run.relative_to(directory)) for run in series.runs],
            "median_run": str(series.median_run().relative_to(directory)) if series.runs else None,
            "warnings": series.warnings,
            "repeats": series.repeats,
            "paused_rounds": series.paused,
            "rounds_behind_the_rate": series.behind,
            # No row takes any, but the format has the field.
            "samples": None,
        }

    rows = [
        {
            "name": outcome.row.name,
            "kind": outcome.row.kind.name.lower(),
            "caveat": outcome.row.caveat,
            "series": [described(series) for series in outcome.series],
            "verdicts": [asdict(verdict) for verdict in outcome.verdicts()],
        }
        for outcome in outcomes
    ]
    whole = {"format_version": _FORMAT_VERSION, "setup": setup, "rows": rows, "failures": failures}
    return json.dumps(whole, indent=2)


def _table_of(kind: Kind) -> Kind:
    return Kind.VERSUS if kind.is_versus else kind


def _versus(outcome: Outcome) -> Iterator[list[str]]:
    for verdict in outcome.verdicts():
        yield [verdict.figure, *_both(outcome, verdict.figure), *_judged(verdict, outcome.series)]


def _itself(outcome: Outcome) -> Iterator[list[str]]:
    for verdict in outcome.verdicts():
        figure = verdict.figure
        cases = [f"{one.case.name}: {_spread(one, figure)}" for one in outcome.of(RINGMILL)]
        kafka = _times(outcome.growth(KAFKA, figure))
        if kafka:
            medians = (rounded(median(one.values[figure])) for one in outcome.of(KAFKA))
            kafka += f" ({', then '.join(medians)})"
            kafka += _behind(outcome.of(KAFKA))
            if any(one.mostly_paused for one in outcome.of(KAFKA)):
                kafka += ", inconclusive"
        yield [figure, *(cases or ["", ""]), *_judged(verdict, outcome.of(RINGMILL)), kafka]


def _quota(outcome: Outcome) -> Iterator[list[str]]:
    for verdict in outcome.verdicts():
        achieved = _spread(outcome.series[0], verdict.figure)
        off = [f"{(verdict.ratio or 0) - 1:+.1%}", f"{QUOTA_TOLERANCE:.0%}"]
        yield [verdict.figure, achieved, f"{verdict.target:g}", *off, _WORDS[verdict.met]]


def _side_by_side(outcome: Outcome) -> Iterator[list[str]]:
    for series in outcome.series:
        for figure in series.values:
            yield [series.case.name, figure, _spread(series, figure)]


def _at_rest(outcome: Outcome) -> Iterator[list[str]]:
    for figure in outcome.series[0].values:
        yield [figure, *_both(outcome, figure)]


def _both(outcome: Outcome, figure: str) -> list[str]:
    return ["".join(_spread(one, figure) for one in outcome.of(name)) for name in (RINGMILL, KAFKA)]


def _spread(series: Series, figure: str) -> str:
    values = series.values[figure]
    return spread(values) if len(values) > 1 else f"{rounded(values[0])} (one round)"


def _judged(verdict: Verdict, sides: list[Series]) -> list[str]:
    word = _WORDS[verdict.met]
    ratio = "" if verdict.ratio is None else _times(verdict.ratio) + _behind(sides)
    return [ratio, f"{verdict.target:g}x", "inconclusive" if verdict.inconclusive else word]


def _behind(sides: list[Series]) -> str:
    """A latency is then that of a growing queue, and depends on how long the run is."""
    return "".join(
        f"; {series.label} fell behind the rate in {series.behind} of {len(series.runs)} rounds"
        for series in sides
        if series.behind
    )


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{rounded(ratio)}x"
