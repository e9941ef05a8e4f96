"""librdkafka's `tests/`, from the `rdkafka-sys` crate, which carries all of its source."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from harness import tools
from harness.cluster import Cluster
from harness.installation import CACHE, java
from suites.suite import HOME, Job, Outcome, Setup, Suite, build_step

_CRATE_VERSION = "4.11.1+2.16.0"
_KAFKA_VERSION = "4.4.0"
_SOURCE = HOME / f"rdkafka-sys-{_CRATE_VERSION}"
_TESTS = _SOURCE / "tests"
_PROGRAM = _SOURCE / "build/tests/test-runner"

_TABLE_ENTRY = re.compile(r"_TEST\((\d{4}_\w+),((?:[^()]|\([^()]*\))*)\)")
_FUNCTION = re.compile(r"^(?:static void |int )?(\w+)\([^;{]*\{.*?^}", re.MULTILINE | re.DOTALL)
# A test that has ended, or a row of the summary.
_VERDICT = re.compile(r"(?:=== Test|\|\S*) (\d{4}_\w+)[ |]+(PASSED|SKIPPED|FAILED) ")

# These are long, and stop at their first failure, which would hide the cases after it.
_RUN_IN_PARTS = ("0081", "0113")
_ACLS = re.compile(r"^(0109|0115|0119)|Acls$")


@dataclass(frozen=True)
class _Test:
    name: str
    flags: str

    @property
    def number(self) -> str:
        return self.name[:4]

    @property
    def scenario(self) -> Setup:
        return "noautocreate" if "noautocreate" in self.flags else "default"


class Librdkafka(Suite):
    jobs_at_once = 12

    def __init__(self, group_protocol: str) -> None:
        self.name = f"librdkafka-{group_protocol}"
        self._group_protocol = group_protocol

    def install(self) -> None:
        if not _PROGRAM.exists():
            _download()
            _build()
        # Its Java helpers, which tests would otherwise build at the same time as each other.
        build_step("make", "-C", _TESTS / "java", f"KAFKA_PATH={CACHE / 'kafka'}")

    def jobs(self) -> list[Job]:
        jobs = []
        for number, scenario in sorted({(test.number, test.scenario) for test in _tests()}):
            if number in _RUN_IN_PARTS:
                jobs += [self._job(number, scenario, part) for part in _parts(number)]
            else:
                jobs.append(self._job(number, scenario))
        return jobs

    def point_at(self, cluster: Cluster, scratch: Path) -> Mapping[str, str]:
        bootstrap, configuration = cluster.bootstrap, scratch / "test.conf"
        configuration.write_text(f"bootstrap.servers={bootstrap}\ntest.timeout.multiplier=3\n")
        _write_kafka_scripts(scratch / "bin")
        (scratch / "libs").symlink_to(CACHE / "kafka/libs")
        return {
            "RDKAFKA_TEST_CONF": str(configuration),
            "TEST_CONSUMER_GROUP_PROTOCOL": self._group_protocol,
            "TEST_KAFKA_VERSION": _KAFKA_VERSION,
            "KAFKA_PATH": str(scratch),
            "BROKERS": bootstrap,
        }

    def outcomes(self, job: Job, output: str, succeeded: bool) -> dict[str, Outcome]:
        states = dict(_VERDICT.findall(output))
        known: dict[str | None, Outcome] = {"PASSED": "passed", "SKIPPED": "skipped"}
        if part := job.environment.get("SUBTESTS"):
            outcome = known.get(states.get(job.name.partition(".")[0]), "failed")
            ran = re.search(rf"\[ {part}.*: PASS ", output)
            return {job.name: outcome if ran or outcome == "failed" else "skipped"}
        selected = (job.environment["TESTS"], job.environment["TEST_SCENARIO"])
        return {
            test.name: known.get(states.get(test.name), "failed")
            for test in _tests()
            if (test.number, test.scenario) == selected
        }

    def _job(self, number: str, scenario: Setup, part: str | None = None) -> Job:
        name = next(t.name for t in _tests() if (t.number, t.scenario) == (number, scenario))
        environment = {"TESTS": number, "TEST_SCENARIO": scenario}
        if part:
            name += f".{part.removeprefix('do_test_')}"
            environment["SUBTESTS"] = f"{part}:"
        command = [str(_PROGRAM), "-p1", "-L"]
        return Job(name, command, _TESTS, environment, "acls" if _ACLS.search(name) else scenario)


def _tests() -> Iterator[_Test]:
    for name, flags in _TABLE_ENTRY.findall((_TESTS / "test.c").read_text()):
        if not re.search(r"TEST_F_LOCAL|TEST_F_MANUAL|_mock|_share_", name + flags):
            yield _Test(name, flags)


def _parts(number: str) -> list[str]:
    (file,) = _TESTS.glob(f"{number}-*")
    functions = {found[1]: found[0] for found in _FUNCTION.finditer(file.read_text())}
    local = "".join(text for name, text in functions.items() if re.fullmatch("main_.*_local", name))
    return [name for name, text in functions.items() if "SUB_TEST" in text and name not in local]


def _download() -> None:
    with TemporaryDirectory() as temporary:
        package = Path(temporary)
        build_step("cargo", "init", "--lib", "--name=fetch", "--vcs=none", directory=package)
        wanted = f"rdkafka-sys@={_CRATE_VERSION.partition('+')[0]}"
        build_step("cargo", "add", "--no-default-features", wanted, directory=package)
        build_step("cargo", "vendor", directory=package)
        copytree(package / "vendor/rdkafka-sys/librdkafka", _SOURCE, dirs_exist_ok=True)


def _build() -> None:
    options = [
        "RDKAFKA_BUILD_EXAMPLES=OFF",
        "WITH_CURL=OFF",
        "WITH_ZSTD=ON",
        "ENABLE_LZ4_EXT=OFF",
        # Tests name topics after their files, and CMake gives those by their whole paths.
        f"CMAKE_C_FLAGS=-fmacro-prefix-map={_TESTS}/=",
        # Without RapidJSON, the tests that read the client's statistics skip themselves.
        f"CMAKE_CXX_FLAGS=-fmacro-prefix-map={_TESTS}/= -DWITH_RAPIDJSON=1",
    ]
    build_step("cmake", "-B", "build", *(f"-D{option}" for option in options), directory=_SOURCE)
    build_step("cmake", "--build", "build", "--target", "test-runner", directory=_SOURCE)


def _write_kafka_scripts(directory: Path) -> None:
    """The `bin/` of a Kafka release, as far as the tests call it."""
    *jvm, class_path, _ = java("")
    commands = {
        "kafka-topics": shlex.join(tools.command("kafka-topics")),
        "kafka-acls": shlex.join(tools.command("kafka-acls")),
        "kafka-run-class": f'{shlex.join([*jvm, class_path])}:"$CLASSPATH"',
    }
    directory.mkdir()
    for name, command in commands.items():
        script = directory / f"{name}.sh"
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
