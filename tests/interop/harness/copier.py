"""A client that copies records in transactions, one command at a time."""

from harness.brokers import Broker
from harness.clients import Client, Program
from harness.cluster import Cluster
from harness.driver_lines import Route
from harness.processes import LIMIT_S, wait_until
from harness.running_driver import RunningDriver


class Copier(RunningDriver):
    def __init__(self, client: Client, broker: Broker | Cluster, route: Route, name: str) -> None:
        """Returns once it has its producer id, and so has fenced any other on this route."""
        assert isinstance(client.driver, Program)
        arguments = [broker.bootstrap, route.id, route.source, route.target, str(route.partitions)]
        command = [*client.driver.command, "copier", *arguments]
        super().__init__(broker.directory, f"{route.id}.{name}", command)
        self._wait_until_done("started")

    def do(self, *commands: str) -> None:
        for command in commands:
            assert self._process.stdin is not None
            self._process.stdin.write(f"{command}\n".encode())
            self._process.stdin.flush()
            self._wait_until_done(f"done `{command}`")

    def fail_to(self, command: str) -> str:
        """Returns what it says as it exits."""
        self._process.communicate(f"{command}\n".encode(), LIMIT_S)
        self.present = False
        assert not list(self._new_reports()), f"{self.name} could {command}"
        return self._stderr.read_text(errors="replace")

    def _wait_until_done(self, what: str) -> None:
        wait_until(f"{self.name} has {what}", lambda: bool(list(self._new_reports())), 0.02)
