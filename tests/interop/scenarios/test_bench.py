"""`ringmill-bench` hides no stall, and HdrHistogram's own reader agrees with its figures."""

import json
from pathlib import Path

import pytest

from harness import installation
from harness.brokers import Broker
from harness.processes import run

pytestmark = [pytest.mark.slow, pytest.mark.ringmill_only]

TAGS = {"acknowledgement": "acknowledgement", "end_to_end": "end-to-end"}


def read_in_java(log: Path, tag: str) -> tuple[int, float]:
    """The count and the p99 in microseconds, over all of a tag's intervals."""
    output = log.with_name(tag)
    processor = installation.java("org.HdrHistogram.HistogramLogProcessor")
    flags = ["-i", str(log), "-o", str(output), "-tag", tag, "-outputValueUnitRatio", "1000"]
    run([*processor, *flags, "-csv"])
    # The last line of the percentile log has the totals so far.
    last = output.read_text().splitlines()[-1].split(",")
    return int(last[5]), float(last[8])


def test_the_freeze_check_passes_and_java_reads_its_log(new_broker: Broker, tmp_path: Path) -> None:
    bench = Path(installation.ringmill()).with_name("ringmill-bench")
    if not bench.exists():
        pytest.skip(f"NOT CHECKED: `cargo build --release -p ringmill-bench` makes {bench}")
    new_broker.start()
    log = tmp_path / "freeze.hlog"
    target = ["-b", new_broker.bootstrap, "--broker-pid", str(new_broker.pid)]

    results = json.loads(run([str(bench), "freeze-check", *target, "--json=-", f"--hlog={log}"]))

    for field, tag in TAGS.items():
        count, p99_us = read_in_java(log, tag)
        assert count == results[field]["count"] == 5000
        assert p99_us == pytest.approx(results[field]["p99_us"], rel=0.001)
