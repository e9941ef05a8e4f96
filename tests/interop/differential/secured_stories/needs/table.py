"""Gathers what each API needs."""

from collections.abc import Callable
from typing import Any, TypeAlias

from differential.connection import Request
from differential.secured_stories.trial import Need, Scene
from differential.talk import Topic

Cases: TypeAlias = dict[str, Request]
Requests: TypeAlias = Callable[[Scene], Cases]

NEEDS: list[Need] = []


def needs(api: str, rights: str, **more: Any) -> Callable[[Requests], None]:
    return lambda requests: NEEDS.append(Need(api, rights, requests, **more))


def by_topic(api: str, rights: str, one: Callable[[Topic], Request], **more: Any) -> None:
    """For a request that is only a list of `topics`."""

    def requests(scene: Scene) -> Cases:
        topics = [item for topic in scene.topics for item in one(topic).fields["topics"]]
        return {"a topic": one(scene.topic), "all kinds": one(scene.topic).but(topics=topics)}

    needs(api, rights, **more)(requests)


def as_a_whole(rights: str, wanted: Request, **more: Any) -> None:
    needs(wanted.api, rights, **more)(lambda _: {"a request": wanted})
