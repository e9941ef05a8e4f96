"""A client library in a process of its own, which makes the calls that it is told to.

The roles and the history stay in our process, so they are the same for every library, and a
library can be paused or killed in any call. A connection to its Unix socket is a session, which
has at most one producer and one consumer, and closes them when it ends. A request is a line of
JSON with `call` and the arguments. Its answer is a line with the results, or with `error`.

| Call | Arguments | Results |
|---|---|---|
| `configure` | `bootstrap`, `name`, and `request_ms`, `call_ms`, `session_ms`, `transaction_ms` | |
| `producer` | `idempotent` (else acks=1), `codec`, `transactional_id` | `producer_id`, if known |
| `send` | `records`. It does not wait | `deliveries` since the last: `id`, `offset` or `error` |
| `begin`, `end` | For `end`, `commit` | |
| `send_offsets` | `offsets`, for the consumer's group. franz-go lacks it | |
| `assign` | `offsets`, `read_committed` | |
| `subscribe` | `group`, `protocol`, `topic`. It reads what is committed | |
| `poll` | | `news`, in order. See below |
| `commit` | `offsets`. Only franz-go takes `generation` | |
| `committed` | `partitions` | `offsets` |

Partitions and offsets are lists of `topic`, `partition` and `offset`. A record has those, and
`timestamp`, `key`, `value`, and `headers` as pairs, of which the first holds its id. Each piece of
news has a `kind`: a `record`; `assigned` or `revoked`, with `partitions` and perhaps `generation`;
or `out_of_range` or `truncated`, with `topic` and `partition`.
"""

import json
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from faults.workload import topics
from harness.daemon import Daemon
from harness.installation import CACHE, SOURCES, java
from harness.processes import wait_until

Fields: TypeAlias = dict[str, Any]

_SILENCE_LIMIT_S = 30
_HUNG_AFTER_S = 10


class ClientError(Exception):
    """A call went wrong, or its process died. Whether it took effect is unknown."""


class LibraryAwayError(ClientError):
    """No session began, since the process is between two lives."""


@dataclass(frozen=True)
class Library:
    name: str
    command: Sequence[str]
    old_transactions: bool = False
    """It does not bump its epoch with each transaction."""
    chooses_generation: bool = False
    """It commits with whichever generation it is told."""
    overtakes_itself: bool = False
    """It sends on to a new leader while earlier batches await the old one's answer."""


JAVA = Library("java", java("Remote", "-Xmx192m", "-XX:-UsePerfData"), overtakes_itself=True)
LIBRDKAFKA = Library(
    "librdkafka",
    [f"{CACHE}/venv/bin/python", f"{SOURCES}/drivers/python/confluent_remote.py"],
    old_transactions=True,
)
FRANZ_GO = Library("franz-go", [f"{CACHE}/go/franz-go-remote"], chooses_generation=True)
LIBRARIES = (JAVA, LIBRDKAFKA, FRANZ_GO)


class Session:
    def __init__(self, address: Path, silence_limit_s: float = _SILENCE_LIMIT_S) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(silence_limit_s)
        self._answers = self._socket.makefile("rb")
        try:
            self._socket.connect(str(address))
        except OSError as error:
            self.close()
            raise LibraryAwayError(f"the library's process is away: {error}") from error

    def configure(self, bootstrap: str, name: str) -> None:
        self.call(
            "configure",
            bootstrap=bootstrap,
            name=name,
            request_ms=topics.REQUEST_TIMEOUT_MS,
            call_ms=topics.CALL_TIMEOUT_MS,
            session_ms=topics.SESSION_TIMEOUT_MS,
            transaction_ms=topics.TRANSACTION_TIMEOUT_MS,
        )

    def call(self, call: str, **arguments: object) -> Fields:
        try:
            self._socket.sendall(json.dumps({"call": call, **arguments}).encode() + b"\n")
            line = self._answers.readline()
        except OSError as error:
            # A late answer must not be taken for that of the next call.
            self._socket.close()
            raise ClientError(f"{call}: {error}") from error
        if not line.endswith(b"\n"):
            raise ClientError(f"{call}: the library's process has ended")
        answer: Fields = json.loads(line)
        if "error" in answer:
            raise ClientError(f"{call}: {answer['error']}")
        return answer

    def close(self) -> None:
        self._answers.close()
        self._socket.close()


class LibraryProcess(Daemon):
    def __init__(self, library: Library, sockets: Path, outputs: Path) -> None:
        super().__init__(library.name, outputs / f"{library.name}.output.txt")
        self.library = library
        self.address = sockets / library.name
        self._is_starting = False

    def launch(self) -> None:
        self.address.unlink(missing_ok=True)
        self._spawn([*self.library.command, str(self.address)])
        self._is_starting = True

    def wait_until_ready(self) -> None:
        def listens() -> bool:
            self.assert_running()
            with suppress(ClientError), closing(Session(self.address)):
                return True
            return False

        wait_until(f"{self.library.name} listens", listens)
        self._is_starting = False

    def is_hung(self) -> bool:
        """Whether it fails even a call that involves no broker."""
        if self._is_starting:
            self.wait_until_ready()
        with suppress(ClientError), closing(Session(self.address, _HUNG_AFTER_S)) as session:
            session.configure(bootstrap="", name="probe")
            return False
        self.assert_running()
        return True
