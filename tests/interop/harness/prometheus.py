"""A real Prometheus, with the shipped configuration and rules."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

from harness.brokers import free_port
from harness.daemon import Daemon
from harness.installation import SOURCES
from harness.processes import LIMIT_S, wait_until

MONITORING = SOURCES.parent.parent / "netserver" / "dist" / "monitoring"


def get(port: int, path: str) -> tuple[int, bytes]:
    connection = HTTPConnection("127.0.0.1", port, timeout=LIMIT_S)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Prometheus(Daemon, AbstractContextManager["Prometheus"]):
    """It scrapes these ports on loopback each second. On leaving it, it is killed."""

    def __init__(self, directory: Path, ports: Sequence[int]) -> None:
        super().__init__("Prometheus", directory / "prometheus.txt")
        targets = json.dumps([f"127.0.0.1:{port}" for port in ports])
        sample = (MONITORING / "prometheus.yml").read_text()
        config, changed = re.subn(r"targets: .*", f"targets: {targets}", sample)
        assert changed == 1
        config = config.replace("15s", "1s").replace("alerts.yml", str(MONITORING / "alerts.yml"))
        (directory / "prometheus.yml").write_text(config)
        self._port = free_port()
        command = [
            "prometheus",
            f"--config.file={directory / 'prometheus.yml'}",
            f"--storage.tsdb.path={directory / 'samples'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        self._spawn(command)

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            self.assert_running()
            try:
                return get(self._port, "/-/ready")[0] == 200
            except OSError:
                return False

        wait_until("Prometheus is ready", ready)

    def values(self, query: str) -> list[float]:
        """The value of each series that the query gives now."""
        return [value for _, value in self.series(query)]

    def series(self, query: str) -> list[tuple[dict[str, str], float]]:
        status, body = get(self._port, "/api/v1/query?" + urlencode({"query": query}))
        assert status == 200, f"{query}: {body.decode()}"
        return [(it["metric"], float(it["value"][1])) for it in json.loads(body)["data"]["result"]]

    def wait_for(self, query: str, value: float) -> None:
        wait_until(f"{query} is {value}", lambda: self.values(query) == [value], 0.2)
