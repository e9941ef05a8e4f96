"""Real clients that keep a cluster busy, and record all that they ask and are told."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Self

from faults.history import HistoryWriter
from faults.workload import roles, topics
from faults.workload.actor import Actor
from faults.workload.administration import USERS, Administration
from faults.workload.final import persist, read_replica
from faults.workload.progress import Progress
from faults.workload.remote import FRANZ_GO, JAVA, LIBRARIES, LIBRDKAFKA, Library, LibraryProcess
from faults.workload.topics import BROKER_SETTINGS, COMPACTED, GROUPS

__all__ = ["BROKER_SETTINGS", "COMPACTED", "GROUPS", "Workload"]

_LAST_CALLS_S = 8
_ENDING_S = 10


class Workload:
    """Its processes die with the thread that started them, and on leaving it.

    `topic_configs` go to every topic, and `acls` says that the cluster has an authorizer.
    """

    def __init__(
        self,
        bootstrap: str,
        history: Path,
        seed: int,
        *,
        topic_configs: Mapping[str, str] | None = None,
        acls: bool = False,
    ) -> None:
        self.topics = dict(topics.LASTING)
        self.has_replaced_librdkafka = False
        self._bootstrap = bootstrap
        self._random = Random(seed)
        self._resources = ExitStack()
        history.mkdir(parents=True, exist_ok=True)
        self.progress = Progress()
        self._writer = HistoryWriter(history, "clients", self.progress.note)
        self._resources.callback(self._writer.close)
        # Not beside the history, since a socket's path must be short.
        sockets = Path(self._resources.enter_context(TemporaryDirectory(prefix="workload-")))
        self._processes = {one.name: LibraryProcess(one, sockets, history) for one in LIBRARIES}
        self._administration = Administration(bootstrap, self._writer, topic_configs or {}, acls)
        self._actors = [
            Actor(name, role, self._processes[library.name], bootstrap, self._writer, seed)
            for library, name, role in self._cast()
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._end()

    def prepare(self) -> None:
        """Creates the topics, on a healthy cluster."""
        admin = self._administration.new_admin()

        def create(topic: str) -> None:
            if not admin.describe_topic(topic):
                self._administration.create_topic(admin, topic)

        for topic in self.topics:
            persist(f"create {topic}", partial(create, topic))
        partitions = [one for topic in self.topics for one in topics.partitions(topic)]
        # Each time by a new client, since librdkafka remembers that a broker did not know a topic.
        new_admin = self._administration.new_admin
        persist("reach every leader", lambda: new_admin().ends(partitions, stable=False))

    def launch_libraries(self) -> None:
        for process in self._processes.values():
            process.launch()
        for process in self._processes.values():
            process.wait_until_ready()

    def start(self) -> None:
        self.launch_libraries()
        for actor in self._actors:
            actor.start()

    def client_pids(self) -> list[int]:
        return [process.pid for process in self._processes.values()]

    def crash_a_client(self) -> str:
        """`kill -9` of one library's process, which starts again. Returns the library's name."""
        process = self._random.choice(list(self._processes.values()))
        process.kill()
        process.launch()
        return process.library.name

    def replace_librdkafka_if_hung(self) -> None:
        """Its Python process can freeze whole. A second time is left to fail the run."""
        process = self._processes[LIBRDKAFKA.name]
        if not self.has_replaced_librdkafka and process.is_hung():
            self.has_replaced_librdkafka = True
            process.kill()
            process.launch()

    def assert_running(self) -> None:
        for process in self._processes.values():
            if process.is_running:
                process.assert_running()
        for actor in self._actors:
            if actor.defect is not None:
                raise AssertionError(f"the role {actor.name} is broken") from actor.defect

    def stop(self) -> None:
        """Lets calls finish for a while. A transaction that is then open is left to time out."""
        for process in self._processes.values():
            process.thaw()
        self._stop_actors(_LAST_CALLS_S)
        self._end()
        self.assert_running()

    def read_everything(self, replica: int) -> None:
        """Reads each partition that is on `replica`, which must be its leader by now."""
        persist(f"read replica {replica}", partial(self._read, replica))

    def read_final_state(self) -> None:
        """Offsets, topics, configs and ACLs."""
        persist("read the final state", self._describe_everything)

    def _cast(self) -> Iterator[tuple[Library, str, Callable[[Actor], None]]]:
        write, take_part = roles.write, roles.take_part
        uncommitted = self._random.choice(LIBRARIES)
        followed = (topics.EVENTS, topics.TRANSACTIONS, topics.COPIES)
        for library in LIBRARIES:
            read_committed = library is not uncommitted
            follow = partial(roles.follow, followed=followed, read_committed=read_committed)
            yield library, "writer", partial(write, topic=topics.EVENTS, interval_s=0.15)
            yield library, "follower", follow
            yield library, "transactor", roles.transact
            for protocol, group in topics.READING_GROUPS.items():
                yield library, protocol, partial(take_part, group=group, protocol=protocol)
        for library in (JAVA, LIBRDKAFKA):
            yield library, "copier", roles.copy
        side_topics = (topics.COMPACTED, topics.LEADER_ONLY, topics.TRIMMED)
        for library, topic in zip(self._random.sample(LIBRARIES, 3), side_topics, strict=True):
            yield library, topic, partial(write, topic=topic, interval_s=0.3)
        # Only franz-go tells its producer id, and this role takes a new one each time.
        yield FRANZ_GO, "recreator", self._administration.recreate_topics
        yield LIBRDKAFKA, "settings", self._administration.change_settings

    def _stop_actors(self, limit_s: float) -> None:
        for actor in self._actors:
            actor.ask_to_stop()
        deadline = time.monotonic() + limit_s
        for actor in self._actors:
            if actor.is_alive():
                actor.join(max(deadline - time.monotonic(), 0))

    def _end(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._stop_actors, _ENDING_S)
            for process in self._processes.values():
                stack.callback(process.kill)
            self._stop_actors(0)

    def _read(self, replica: int) -> None:
        admin = self._administration.new_admin()
        read_replica(self._bootstrap, admin, self._writer, [*self.topics, *topics.PASSING], replica)

    def _describe_everything(self) -> None:
        admin = self._administration.new_admin()
        for group in GROUPS:
            admin.fetch_offsets(group)
        for topic in (*topics.LASTING, *topics.PASSING):
            admin.describe_topic(topic, final=True)
        for user in USERS if self._administration.acls else ():
            admin.describe_acl(user, final=True)
