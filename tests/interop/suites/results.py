"""The newest outcome of each test on each broker, kept between runs for comparison."""

import json
from collections import Counter
from collections.abc import Mapping

from harness.brokers import BROKERS
from suites.suite import HOME, Outcome

_WORSE = ("failed", "not run"), ("failed", "passed"), ("skipped", "passed")


class Results:
    def __init__(self, suite: str, broker: str) -> None:
        self._directory = HOME / "results" / suite
        self._broker = broker
        self._of_this_run: dict[str, Outcome] = {}
        self.logs = self._directory / broker
        self.logs.mkdir(parents=True, exist_ok=True)

    def record(self, job: str, outcomes: Mapping[str, Outcome]) -> None:
        self._of_this_run |= outcomes
        (self.logs / f"{job}.json").write_text(json.dumps(outcomes))

    def report(self) -> bool:
        """Prints both brokers' outcomes of this run's tests. Returns whether Ringmill's will do."""
        known = {broker: self._stored(broker) for broker in BROKERS}
        faults = 0
        print(f"\n{'Ringmill':10}{'Kafka':10}Test")
        for test in sorted(self._of_this_run):
            ours, theirs = (known[broker].get(test, "not run") for broker in ("ringmill", "kafka"))
            faults += (ours, theirs) in _WORSE
            if {ours, theirs} - {"passed", "not run"}:
                print(f"{ours:10}{theirs:10}{test}")
        for broker, outcomes in known.items():
            counts = Counter(outcomes.get(test, "not run") for test in self._of_this_run)
            print(f"{broker}: " + ", ".join(f"{n} {kind}" for kind, n in sorted(counts.items())))
        print(f"The output of each test and node is in {self.logs}")
        return self._broker == "kafka" or faults == 0

    def _stored(self, broker: str) -> dict[str, Outcome]:
        files = (self._directory / broker).glob("*.json")
        return {k: v for file in files for k, v in json.loads(file.read_text()).items()}
