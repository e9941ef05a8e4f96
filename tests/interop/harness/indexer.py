"""`ringmill-indexer` as a child process, and its HTTP API."""

import json
import re
from collections.abc import Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeAlias

from harness.daemon import Daemon
from harness.installation import indexer
from harness.processes import LIMIT_S, wait_until

Json: TypeAlias = dict[str, Any]

SUPERVISORS = "/druid/indexer/v1/supervisor"
_LISTENING = re.compile(rb"listening on http://127\.0\.0\.1:(\d+)\D")


class Indexer(Daemon):
    """Its root outlives a restart, and its port does not."""

    def __init__(self, directory: Path) -> None:
        super().__init__("the indexer", directory / "output.txt")
        self.root = directory / "root"
        self._pauses = directory / "pauses"
        self._port = 0
        self._pauses.mkdir(parents=True)

    def start(self, prefix: Sequence[str] = ()) -> None:
        """`prefix` is a command that becomes the indexer, such as `taskset`."""
        assert not self.is_running, "the indexer is already running"
        for pause in self._pauses.iterdir():
            pause.unlink()
        command = [*prefix, indexer(), "serve", "--root", str(self.root)]
        command += ["--listen", "127.0.0.1:0", "--pause-dir", str(self._pauses)]
        earlier = self._spawn(command)

        def listens() -> bool:
            self.assert_running()
            found = _LISTENING.search(self.output.read_bytes(), earlier)
            self._port = int(found[1]) if found else 0
            return found is not None

        wait_until("the indexer listens", listens, interval_s=0.01)

    def call(self, method: str, path: str, body: Json | None = None) -> tuple[int, Any]:
        self.assert_running()
        connection = HTTPConnection("127.0.0.1", self._port, timeout=LIMIT_S)
        try:
            encoded = None if body is None else json.dumps(body)
            connection.request(method, path, encoded, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def get(self, name: str, route: str) -> Any:
        return self._success("GET", f"{SUPERVISORS}/{name}/{route}")

    def post(self, name: str, route: str, body: Json | None = None) -> Any:
        return self._success("POST", f"{SUPERVISORS}/{name}/{route}", body)

    def submit(self, spec: Json) -> None:
        self._success("POST", SUPERVISORS, spec)

    def query(self, query: Json) -> Any:
        return self._success("POST", "/druid/v2", query)

    def status(self, name: str) -> Json:
        return dict(self.get(name, "status")["payload"])

    def pause_at(self, step: str) -> None:
        """The next thread to reach that step of publishing stays there."""
        (self._pauses / step).touch()

    def is_paused_at(self, step: str) -> bool:
        self.assert_running()
        return (self._pauses / f"{step}.held").exists()

    def wait_until_paused_at(self, step: str) -> None:
        wait_until(f"the indexer is at the step {step}", lambda: self.is_paused_at(step), 0.01)

    def release(self, step: str) -> None:
        (self._pauses / f"{step}.held").unlink()

    def _success(self, method: str, path: str, body: Json | None = None) -> Any:
        status, answer = self.call(method, path, body)
        assert status in (200, 202), f"{method} {path} gave {status}: {answer}"
        return answer
