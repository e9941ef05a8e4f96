"""The roles that change topics, configs and ACLs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from faults.history import HistoryWriter
from faults.workload import topics
from faults.workload.actor import Actor
from faults.workload.admin import MARK, Admin
from faults.workload.records import Draft

USERS = tuple(f"user-{number}" for number in range(8))

_FIRST_MARK = 10**9
_RECORDS_KEPT = 20


@dataclass
class Administration:
    bootstrap: str
    writer: HistoryWriter
    topic_configs: Mapping[str, str]
    acls: bool
    _numbers: "count[int]" = field(default_factory=count, init=False)

    def new_admin(self) -> Admin:
        return Admin(self.bootstrap, f"admin-{next(self._numbers)}", self.writer)

    def create_topic(self, admin: Admin, topic: str) -> None:
        mark = {} if topic in topics.LASTING else {MARK: self._new_mark()}
        configs = {**topics.configs(topic), **self.topic_configs, **mark}
        admin.create_topic(topic, configs)

    def recreate_topics(self, actor: Actor) -> None:
        """Fills each new topic, and reads it from its start, where no older record may be."""
        admin = self.new_admin()
        while actor.rests(1):
            topic = actor.random.choice(topics.PASSING)
            (partition,) = topics.partitions(topic)
            if admin.describe_topic(topic):
                admin.delete_topic(topic)
                if actor.chance(0.2):
                    continue
            self.create_topic(admin, topic)
            with actor.client() as client:
                client.become_producer(actor.codec())
                client.send([Draft(partition)] * actor.random.randint(1, 9))
                client.flush()
                client.assign({partition: 0}, read_committed=False)
                for _ in range(10):
                    if client.poll().records:
                        break

    def change_settings(self, actor: Actor) -> None:
        """Each subject changes seldom, so that some last changes come before the faults."""
        admin = self.new_admin()
        while actor.rests(1):
            if self.acls and actor.chance(0.5):
                user = actor.random.choice(USERS)
                admin.describe_acl(user)
                admin.set_acl(user, allowed=actor.chance(0.6))
            elif actor.chance(0.7):
                topic = actor.random.choice(list(topics.LASTING))
                admin.describe_topic(topic)
                admin.set_mark(topic, self._new_mark() if actor.chance(0.8) else None)
            else:
                (partition,) = topics.partitions(topics.TRIMMED)
                end = admin.ends([partition], stable=False)[partition]
                admin.delete_records(partition, max(end - _RECORDS_KEPT, 0))

    def _new_mark(self) -> str:
        return str(_FIRST_MARK + next(self._numbers))
