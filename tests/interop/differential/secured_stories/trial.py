"""Puts one API's requests to both brokers as user after user."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from uuid import UUID

from differential.batches import batch
from differential.codec import Fields
from differential.connection import Request
from differential.producer import Producer
from differential.requests import commit, missing, offsets, produce
from differential.secured import (
    DENY,
    NOBODY,
    PREFIXED,
    SINGLE_RIGHTS,
    Rights,
    acl,
    create_acls,
    logged_in,
    user,
)
from differential.story import Listener, Story
from differential.talk import Talk, Topic, succeeds, values

_DENIALS = {29, 30, 31, 53}


class Scene:
    """What requests refer to, made on first use. All are denied what is named `hidden...`."""

    def __init__(self, talk: Talk) -> None:
        self.talk = talk
        self.missing = missing(talk)

    @cached_property
    def hidden_name(self) -> str:
        name = self.talk.name("hidden")
        terms = {"resource_pattern_type": PREFIXED, "permission_type": DENY}
        kinds = "Topic", "Group", "Transaction"
        create_acls(self.talk, *(acl(f"{kind}-All", "*", name, **terms) for kind in kinds))
        return name

    @cached_property
    def topic(self) -> Topic:
        return self._with_a_record(self.talk.topic())

    @cached_property
    def hidden(self) -> Topic:
        assert self.hidden_name == self.talk.name("hidden")
        return self._with_a_record(self.talk.topic("hidden"))

    @property
    def topics(self) -> list[Topic]:
        """One of each kind, for a request that is denied in part."""
        return [self.topic, self.missing, self.hidden, self._hidden_and_missing]

    @cached_property
    def group(self) -> str:
        return self._with_offsets(self.talk.name("group"))

    @cached_property
    def groups(self) -> list[str]:
        hidden = self._with_offsets(self.hidden_name)
        return [self.group, self.missing.name, hidden, self._hidden_and_missing.name]

    @cached_property
    def producer(self) -> Producer:
        return Producer.start(self.talk, "producer")

    @cached_property
    def transactions(self) -> list[str]:
        """The first is open on both topics."""
        for topic in self.topic, self.hidden:
            self.talk.prepare(self.producer.add(topic).at(3), until=succeeds)
        hidden = Producer.start(self.talk, "hidden").name
        return [self.producer.name, self.missing.name, hidden, self._hidden_and_missing.name]

    @property
    def _hidden_and_missing(self) -> Topic:
        return Topic(f"{self.hidden_name}-missing", UUID(int=self.missing.id.int + 1))

    def _with_a_record(self, topic: Topic) -> Topic:
        self.talk.prepare(produce(topic, batch()), until=succeeds)
        return topic

    def _with_offsets(self, group: str) -> str:
        both = commit(group, offsets(self.topic, 1), offsets(self.hidden, 1))
        self.talk.prepare(both, until=succeeds)
        return group


@dataclass(frozen=True)
class Need:
    """What one API asks of a user."""

    api: str
    rights: str
    """Exactly what the first request needs. With none, it is open to all, or only filtered."""
    requests: Callable[[Scene], dict[str, Request]]
    also: str = ""
    """Other rights that bear on the answers."""
    lists: tuple[str, str] | None = None
    """The array and key of a listing, in which other rounds' items are passed over."""
    changes_metadata: bool = False
    listener: Listener = "broker"

    def combinations(self) -> Iterator[Rights]:
        rights = f"{self.rights} {self.also}".split()
        for size in range(len(rights) + 1):
            yield from map(frozenset, combinations(rights, size))

    def story(self) -> Story:
        def tell(talk: Talk) -> None:
            self._tell(talk)

        words = re.sub(r"(?<!^)(?=[A-Z])", "_", self.api).lower()
        tell.__name__ = f"{self.listener}_rights_to_{words}"
        return Story(tell, (self.api,), self.listener)

    def _tell(self, talk: Talk) -> None:
        requests, users = self.requests(Scene(talk)), list(self.combinations())
        users += [rights for rights in SINGLE_RIGHTS if rights not in users]
        port = talk.broker.controller_port if self.listener == "controller" else None
        for rights in users:
            with logged_in(talk, rights, port):
                answers = [
                    self._ask(talk, f"{case}, as {user(rights)}", wanted)
                    for case, wanted in requests.items()
                ]
            if rights == frozenset(self.rights.split()):
                assert not _is_denied(answers[0]), f"{self.rights} is not enough: {answers[0]}"
            elif rights == NOBODY:
                assert _is_denied(answers[0]), f"no right is needed: {answers[0]}"
            if self.changes_metadata:
                talk.catch_up()

    def _ask(self, talk: Talk, case: str, wanted: Request) -> Fields:
        if self.lists:
            return talk.ask_for_list(case, wanted, *self.lists)
        return talk.ask(case, wanted)


def _is_denied(answer: Fields) -> bool:
    codes = {*values(answer, "error_code"), *values(answer, "partition_error_code")}
    # Before version 3, DescribeLogDirs has no code, and lists no directory instead.
    return not codes.isdisjoint(_DENIALS) or answer.get("results") == []
