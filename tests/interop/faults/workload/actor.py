"""The thread that plays one role, with one new client after another."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from random import Random
from time import monotonic_ns

from faults.history import HistoryWriter, Partition, Restart
from faults.workload.client import Client
from faults.workload.remote import ClientError, LibraryAwayError, LibraryProcess

_PAUSE_AFTER_ERROR_S = 0.3
_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


class Actor(threading.Thread):
    """A role that returns, or raises `ClientError`, is played again from its start."""

    def __init__(
        self,
        name: str,
        role: Callable[["Actor"], None],
        process: LibraryProcess,
        bootstrap: str,
        writer: HistoryWriter,
        seed: int,
    ) -> None:
        super().__init__(name=f"{process.library.name}-{name}", daemon=True)
        self.random = Random(f"{seed} {self.name}")
        self.positions: dict[Partition, int] = {}
        """Where its next consumer carries on."""
        self.defect: Exception | None = None
        """What ended it, if the workload itself is at fault."""
        self._role = role
        self._process = process
        self._servers = bootstrap
        self._writer = writer
        self._clients = count(1)
        self._must_stop = threading.Event()

    def run(self) -> None:
        while not self._must_stop.is_set():
            try:
                self._role(self)
            except ClientError as error:
                if not isinstance(error, LibraryAwayError) and not self._must_stop.is_set():
                    self._writer.write(Restart(at=monotonic_ns(), role=self.name, error=str(error)))
                self.rests(_PAUSE_AFTER_ERROR_S)
            except Exception as defect:
                self.defect = defect
                print(f"{self.name} has ended with {defect!r}", file=sys.stderr)
                return

    def ask_to_stop(self) -> None:
        self._must_stop.set()

    def rests(self, seconds: float) -> bool:
        """Returns whether to carry on."""
        return not self._must_stop.wait(seconds)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def codec(self) -> str:
        return self.random.choice(_CODECS)

    @contextmanager
    def client(self) -> Iterator[Client]:
        name = f"{self.name}-{next(self._clients)}"
        with closing(Client(self._process, name, self._writer)) as client:
            client.configure(self._servers)
            yield client
