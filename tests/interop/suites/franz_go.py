"""The integration tests of franz-go's `kgo` package, from the Go module proxy."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from harness.cluster import Cluster
from harness.secured_cluster import SecuredCluster
from suites.suite import HOME, Job, Outcome, Setup, Suite, build_step

_VERSION = "v1.22.3"
_PROGRAM = HOME / f"franz-go-{_VERSION}.test"
_PACKAGE = HOME / f"franz-go-{_VERSION}"

_TEST = re.compile(r"^func (Test\w+)\(.*?^}", re.MULTILINE | re.DOTALL)
_USES_BROKER = re.compile(
    r"tmpTopic|newTestClient|adm\(\)|getSeedBrokers|testClientOpts|(scram|oauth)Seeds"
)
_VERDICT = re.compile(r"^ *--- (PASS|SKIP|FAIL): (\S+) ", re.MULTILINE)
_OUTCOMES: Mapping[str, Outcome] = {"PASS": "passed", "SKIP": "skipped", "FAIL": "failed"}


class FranzGo(Suite):
    name = "franz-go"
    jobs_at_once = 2

    def install(self) -> None:
        if _PROGRAM.exists() and _PACKAGE.exists():
            return
        module = build_step(
            "go", "mod", "download", "-json", f"github.com/twmb/franz-go@{_VERSION}"
        )
        _PACKAGE.unlink(missing_ok=True)
        _PACKAGE.symlink_to(Path(json.loads(module)["Dir"], "pkg/kgo"))
        build_step("go", "test", "-c", "-vet=off", "-o", _PROGRAM, directory=_PACKAGE.resolve())

    def jobs(self) -> list[Job]:
        files = sorted(_PACKAGE.glob("*_test.go"))
        tests = (test for file in files for test in _TEST.finditer(file.read_text()))
        return [
            _job(test[1])
            for test in tests
            if _USES_BROKER.search(test[0]) and "Share" not in test[1]
        ]

    def point_at(self, cluster: Cluster, scratch: Path) -> Mapping[str, str]:
        environment = {
            "KGO_SEEDS": cluster.bootstrap,
            "KGO_TEST_RECORDS": "50000",
            "KGO_TEST_MAX_TOPIC_PARTS": "7",
        }
        if isinstance(cluster, SecuredCluster):
            login = cluster.ways["scram-sha-256"]
            environment["KGO_TEST_SCRAM"] = f"{login.user}:{login.secret}"
            environment["KGO_TEST_SCRAM_SEEDS"] = cluster.bootstrap_of(login.listener)
        return environment

    def outcomes(self, job: Job, output: str, succeeded: bool) -> dict[str, Outcome]:
        found = {name: _OUTCOMES[verdict] for verdict, name in _VERDICT.findall(output)}
        # A test with subtests counts as those, so that a skipped one does not hide in a pass.
        if len(found) > 1:
            found.pop(job.name, None)
        if not found or not (succeeded or "failed" in found.values()):
            found[job.name] = "failed"
        return found


def _job(test: str) -> Job:
    # It skips KIP-848 unless something has asked the broker for its versions before.
    count = 2 if test == "TestGroupSimple" else 1
    options = ["-test.v", "-test.parallel=2", f"-test.count={count}", f"-test.run=^{test}$"]
    setup: Setup = "logins" if "SCRAM" in test else "default"
    return Job(test, [str(_PROGRAM), *options], _PACKAGE, setup=setup)
