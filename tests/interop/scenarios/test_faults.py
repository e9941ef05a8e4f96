"""The fault campaign: short runs of it, and proof that its faults bite and its guards hold."""

import os
import signal
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from textwrap import dedent
from unittest.mock import Mock

import pytest

from faults.campaign import carry_out
from faults.checks import Verdict
from faults.checks.story import LEFT, Story
from faults.history import OVERTAKEN, Assigned, Fault, History, HistoryWriter, Restart, Result
from faults.injections import INJECTIONS
from faults.injections.disks import LOST_TO_POWER
from faults.injections.flipped_bits import RECORDS, flaw_of_a_read
from faults.injections.processes import statuses_of_a_stop
from faults.isolation import isolated, mount_scratch, obstacle
from faults.observer import is_failover
from faults.plan import REASSIGN, Plan
from faults.report import ELECTIONS, Report
from faults.workload import Workload, topics
from faults.workload.client import Client
from faults.workload.records import Draft
from faults.workload.remote import JAVA, LIBRARIES, LIBRDKAFKA, ClientError, Library, LibraryProcess
from harness.answers import Leadership
from harness.processes import LIMIT_S, run, wait_until

NO_ELECTION = "the run proves nothing: its faults caused no election"


@pytest.fixture
def directory(tmp_path: Path) -> Path:
    """For a scenario that needs namespaces and loop devices."""
    if reason := obstacle():
        pytest.skip(f"NOT CHECKED: the fault campaign cannot run: {reason}")
    return tmp_path


def passing(plan: Plan, directory: Path) -> Report:
    report = carry_out(plan, directory)
    print((directory / "output.txt").read_text(), report, sep="\n")
    assert report.failures == []
    assert set(report.faults) == set(plan.only) - {REASSIGN}
    return report


@pytest.mark.ringmill_only
def test_a_short_run_of_faults_shows_no_anomaly(directory: Path) -> None:
    only = ["kill-controller", "isolate", "power-loss", REASSIGN]
    passing(Plan("ringmill", seed=0, seconds=0, only=only), directory)


@pytest.mark.slow
@pytest.mark.ringmill_only
@pytest.mark.timeout(900)
@pytest.mark.parametrize("is_synced", [False, True], ids=["default", "synced"])
def test_a_run_of_every_fault_shows_no_anomaly(directory: Path, is_synced: bool) -> None:
    only = [name for name in [*INJECTIONS, REASSIGN] if is_synced or name != "power-loss-all"]
    report = passing(Plan("ringmill", seed=2, seconds=0, only=only), directory)
    assert is_synced or report.counts[LOST_TO_POWER] > 0
    assert report.counts["reassignments"] > 0
    assert report.unexercised() == []


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_faults_raise_no_false_alarm_on_kafka(directory: Path) -> None:
    only = ["kill-controller", "pause", "isolate", "client-pause", "client-kill", "power-loss"]
    passing(Plan("kafka", seed=0, seconds=0, only=only), directory)


@pytest.mark.slow
@pytest.mark.ringmill_only
def test_faults_that_cause_no_election_fail_the_command(directory: Path) -> None:
    arguments = ["--only", f"client-pause,{REASSIGN}", "--seconds", "5", "--dir", str(directory)]
    command = [sys.executable, "-m", "faults", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * LIMIT_S)
    assert done.returncode == 1
    assert NO_ELECTION in done.stdout


@pytest.mark.slow
@pytest.mark.ringmill_only
def test_a_blackout_without_flush_messages_is_caught_losing_records(directory: Path) -> None:
    Plan("ringmill", seed=0, seconds=20, only=["power-loss-all"]).write(directory)
    program = f"""
        from pathlib import Path
        from faults import one_run
        one_run.topic_configs = lambda plan: {{}}
        one_run.main(Path({str(directory)!r}))
    """
    subprocess.run(isolated("-c", dedent(program)), check=True, timeout=3 * LIMIT_S)
    found = Report.read(directory / "report.json").failures
    assert any(one.startswith(("lost write", "unseen", "inconsistent offset")) for one in found)


def report_of(records: int = 100, elections: int = 1, stuck: str = "") -> Report:
    """Of a run in which all clients get on, but for one library or group after the fault."""
    story = Story()

    def get_on(but: str) -> None:
        for name in (library.name for library in LIBRARIES):
            story.send(
                f"{name} {story.now}", 0, "unknown" if name == but else "ok", client=f"{name}-1"
            )
            story.end(f"{name} {story.now}", commit=name != but, client=f"{name}-1")
        for group in topics.GROUPS:
            transaction = f"{group} {story.now}"
            story.commit(1, group=group, transaction=transaction)
            story.end(transaction, commit=group != but)

    for group in topics.GROUPS:
        story.add(Assigned, group=group, partitions=() if group == stuck else (LEFT,))
    get_on(but="")
    began = story.now + 1
    for number in range(records):
        story.send(str(number), number)
    story.add(Restart, role="java-writer", error="")
    story.add(Fault, began=began, name="kill")
    get_on(but=stuck)
    return Report.of(History(story.events), Verdict(), {ELECTIONS: elections})


def test_a_run_fails_without_an_election_or_enough_records_under_faults() -> None:
    too_few = "the run proves nothing: only 99 records were acknowledged under faults"
    assert report_of().failures == []
    assert report_of(elections=0).failures == [NO_ELECTION]
    assert report_of(records=99).failures == [too_few]


@pytest.mark.parametrize(
    ("stuck", "lacks"),
    [
        ("franz-go", ["franz-go had no record acknowledged", "franz-go committed no transaction"]),
        (
            "copiers",
            ["group copiers committed no offset", "group copiers was never given a partition"],
        ),
    ],
)
def test_a_run_fails_if_one_library_or_group_is_stuck(stuck: str, lacks: list[str]) -> None:
    failures = [f"no progress after the faults: {lack}" for lack in lacks]
    assert report_of(stuck=stuck).failures == failures


def test_reports_add_up_the_restarts_of_each_role() -> None:
    total = report_of()
    total.add(report_of())
    assert "2  restarts of clients: java-writer 2" in str(total)


@pytest.fixture
def session(monkeypatch: pytest.MonkeyPatch) -> Mock:
    """Stands in for the library of every `Client`."""
    session = Mock()
    monkeypatch.setattr("faults.workload.client.Session", lambda _: session)
    return session


@pytest.mark.parametrize("library", [JAVA, LIBRDKAFKA], ids=lambda library: library.name)
@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.usefixtures("session")
def test_a_slow_end_retires_only_a_client_of_the_explicit_protocol(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, library: Library, is_slow: bool
) -> None:
    monkeypatch.setattr(topics, "REQUEST_TIMEOUT_MS", 0 if is_slow else LIMIT_S * 1000)
    with closing(HistoryWriter(tmp_path, "clients")) as writer:
        client = Client(LibraryProcess(library, tmp_path, tmp_path), "client", writer)
        client.begin()
        retires = is_slow and library is LIBRDKAFKA
        with pytest.raises(ClientError, match="new epoch") if retires else nullcontext():
            client.end(commit=True)
    assert [result.outcome for result in History.read(tmp_path).of(Result)] == ["ok"]


def test_an_error_that_a_send_raises_reaches_the_history(tmp_path: Path, session: Mock) -> None:
    session.call.side_effect = ClientError("fatal")
    with closing(HistoryWriter(tmp_path, "clients")) as writer:
        client = Client(LibraryProcess(LIBRDKAFKA, tmp_path, tmp_path), "client", writer)
        with pytest.raises(ClientError, match="fatal"):
            client.send([Draft(LEFT)])
    assert [result.error for result in History.read(tmp_path).of(Result)] == ["fatal"]


@pytest.mark.parametrize("library", [JAVA, LIBRDKAFKA], ids=lambda library: library.name)
@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0,), (1,)])
def test_only_java_gives_up_on_a_record_that_a_later_one_has_overtaken(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    session: Mock,
    library: Library,
    order: tuple[int, ...],
) -> None:
    monkeypatch.setattr("faults.workload.client._OVERTAKEN_LIMIT_S", 0)
    session.call.return_value = {"deliveries": [{"id": f"c/{one}", "offset": one} for one in order]}
    gives_up = library is JAVA and order == (1,)
    with closing(HistoryWriter(tmp_path, "clients")) as writer:
        client = Client(LibraryProcess(library, tmp_path, tmp_path), "c", writer)
        with pytest.raises(ClientError, match=OVERTAKEN) if gives_up else nullcontext():
            client.send([Draft(LEFT), Draft(LEFT)])
    failed = [result.id for result in History.read(tmp_path).of(Result) if result.error]
    assert failed == (["c/0"] if gives_up else [])


@pytest.mark.slow
def test_librdkafka_is_replaced_only_if_it_hangs_and_only_once(tmp_path: Path) -> None:
    with Workload("", tmp_path, seed=0) as workload:
        workload.launch_libraries()

        def is_replaced(after: int) -> bool:
            pid = workload.client_pids()[LIBRARIES.index(LIBRDKAFKA)]
            os.kill(pid, after)
            workload.replace_librdkafka_if_hung()
            return pid not in workload.client_pids()

        signals = [signal.SIGCONT, signal.SIGSTOP, signal.SIGSTOP]
        assert list(map(is_replaced, signals)) == [False, True, False]


def test_ringmill_may_answer_a_stop_only_with_a_clean_exit_or_its_signal() -> None:
    statuses = [0, 1, 101, -signal.SIGTERM, -signal.SIGABRT, -signal.SIGSEGV]
    allowed = [status for status in statuses if status in statuses_of_a_stop("ringmill")]
    assert allowed == [0, -signal.SIGTERM]


def test_a_flipped_bit_must_fail_a_crc_unless_a_sound_copy_was_read() -> None:
    assert flaw_of_a_read(RECORDS[:10], failed_crc=True, may_be_of_a_sound_copy=False) is None
    assert flaw_of_a_read(RECORDS, failed_crc=False, may_be_of_a_sound_copy=True) is None
    assert flaw_of_a_read(RECORDS, failed_crc=False, may_be_of_a_sound_copy=False)
    assert flaw_of_a_read([], failed_crc=False, may_be_of_a_sound_copy=True)
    assert flaw_of_a_read([(0, b"altered")], failed_crc=True, may_be_of_a_sound_copy=False)


@pytest.mark.usefixtures("directory")
def test_root_of_a_user_namespace_is_told_what_it_lacks() -> None:
    as_false_root = ["unshare", "--map-root-user"]
    if subprocess.run([*as_false_root, "true"], timeout=LIMIT_S).returncode:
        pytest.skip("NOT CHECKED: this machine has no user namespaces")
    program = "from faults.isolation import obstacle; print(obstacle())"
    assert run([*as_false_root, sys.executable, "-c", program]).startswith(b"it needs the right")


def test_only_elections_that_faults_cause_are_counted() -> None:
    def led_by(leader: int, *replicas: int) -> Leadership:
        return Leadership(leader, 0, list(replicas), set(replicas))

    assert is_failover(led_by(1, 1, 2, 3), led_by(2, 1, 2, 3), struck={1})
    assert not is_failover(led_by(1, 1, 2, 3), led_by(2, 1, 2, 3), struck={3})
    assert not is_failover(led_by(2, 1, 2, 3), led_by(1, 1, 2, 3), struck={2})
    assert not is_failover(led_by(1, 1, 2, 3), led_by(2, 4, 2, 3), struck={1})


def in_isolation(directory: Path, program: str) -> list[str]:
    """The program finds its scratch space in `scratch`."""
    preamble = f"""
        from pathlib import Path
        from faults.isolation import mount_scratch
        scratch = mount_scratch(Path({str(directory / "scratch")!r}))
    """
    return isolated("-c", dedent(preamble) + dedent(program))


def test_a_power_loss_keeps_what_was_synced_and_drops_what_was_not(directory: Path) -> None:
    program = """
        import os
        from faults.disk import Disk
        disk = Disk(scratch / "image", scratch / "disk")
        with (disk.root / "file").open("wb", buffering=0) as file:
            file.write(b"synced")
            os.fsync(file.fileno())
            file.write(b", and not")
        with disk.without_power():
            print((disk.root / "file").read_text())
        print((disk.root / "file").read_text())
    """
    assert run(in_isolation(directory, program)) == b"synced, and not\nsynced\n"


def test_the_router_cuts_and_delays_one_direction_silently(directory: Path) -> None:
    program = """
        import socket, subprocess, time
        from faults.network import CLIENTS, Network, address
        network = Network(scratch)
        node = network.boot(1)
        receiver = socket.socket(type=socket.SOCK_DGRAM)
        receiver.bind((address(CLIENTS), 9000))
        receiver.settimeout(60)

        def send(word):
            line = f"printf {word} >/dev/udp/{address(CLIENTS)}/9000"
            subprocess.run([*node, "bash", "-c", line], check=True)

        with network.cut([(1, CLIENTS)]):
            send("dropped")
        with network.cut([(CLIENTS, 1)]):
            send("passed")
        print(receiver.recv(100).decode())
        with network.delayed({(1, CLIENTS): 0.5}):
            began = time.monotonic()
            send("delayed")
            print(receiver.recv(100).decode(), time.monotonic() - began >= 0.5)
    """
    assert run(in_isolation(directory, program)) == b"passed\ndelayed True\n"


def test_kill_9_of_a_run_leaves_no_loop_device_mount_or_process(directory: Path) -> None:
    program = """
        import subprocess
        from faults.disk import Disk
        disk = Disk(scratch / "image", scratch / "disk")
        print("mounted", flush=True)
        subprocess.run(["sleep", "600"], cwd=disk.root)
    """

    def has_loop_device() -> bool:
        devices = run(["losetup", "--list", "--output", "BACK-FILE"])
        return str(directory).encode() in devices

    with subprocess.Popen(in_isolation(directory, program), stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        try:
            assert process.stdout.readline() == b"mounted\n"
            assert has_loop_device()
            assert str(directory) not in Path("/proc/mounts").read_text()
        finally:
            process.kill()
        # The pipe ends only with the last process that holds it.
        assert process.stdout.read() == b""
    wait_until("the loop device is free", lambda: not has_loop_device())


def test_the_campaign_touches_no_mount_outside_its_namespaces(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="outside the campaign's own namespaces"):
        mount_scratch(tmp_path / "scratch")
    assert not (tmp_path / "scratch").exists()
