"""The fault campaign: short runs of it, and proof that its faults bite and its guards hold."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from faults.campaign import carry_out
from faults.checks import Verdict
from faults.history import EndTransaction, Event, Fault, History, Partition, Result, Send
from faults.injections import INJECTIONS
from faults.injections.disks import LOST_TO_POWER
from faults.isolation import isolated, mount_scratch, obstacle
from faults.observer import is_failover
from faults.plan import REASSIGN, Plan
from faults.report import ELECTIONS, Report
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
    assert [check for check, count in report.examined.items() if count == 0] == []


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


def failures(acknowledged_at: int, records: int, elections: int) -> list[str]:
    """Of a run with one commit, and one fault from the time 10 to 20."""
    events: list[Event] = [
        Fault(began=10, at=20, name="kill"),
        EndTransaction(at=0, id="t", commit=True),
        Result(at=1, id="t", outcome="ok"),
    ]
    for name in map(str, range(records)):
        events.append(Send(at=0, id=name, partition=Partition("t", 0), digest=""))
        events.append(Result(at=acknowledged_at, id=name, outcome="ok"))
    return Report.of(History(events), Verdict(), {ELECTIONS: elections}).failures


def test_a_run_fails_without_an_election_or_enough_records_under_faults() -> None:
    too_few = "the run proves nothing: only {} records were acknowledged under faults"
    assert failures(acknowledged_at=15, records=100, elections=1) == []
    assert failures(acknowledged_at=15, records=100, elections=0) == [NO_ELECTION]
    assert failures(acknowledged_at=15, records=99, elections=1) == [too_few.format(99)]
    assert failures(acknowledged_at=21, records=100, elections=1) == [too_few.format(0)]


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
