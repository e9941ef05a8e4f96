"""A story is a function that talks to a broker. It is told once for each version of its APIs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from differential.codec import oldest_version
from differential.talk import Talk

Listener: TypeAlias = Literal["broker", "controller"]
LISTENERS: tuple[Listener, ...] = "broker", "controller"
Advertised: TypeAlias = Mapping[str, range]


@dataclass(frozen=True)
class Story:
    tell: Callable[[Talk], None]
    apis: tuple[str, ...]
    listener: Listener

    @property
    def name(self) -> str:
        return self.tell.__name__

    def rounds(self, advertised: Advertised) -> Iterator[dict[str, int]]:
        """Its own APIs step through their versions together. All others are at their newest."""
        newest = {api: versions[-1] for api, versions in advertised.items()}
        oldest = {api: oldest_version(api) for api in self.apis}
        for step in range(1 + max((newest[api] - oldest[api] for api in self.apis), default=0)):
            yield newest | {api: min(oldest[api] + step, newest[api]) for api in self.apis}


def story(*apis: str, listener: Listener = "broker") -> Callable[[Callable[[Talk], None]], Story]:
    return lambda tell: Story(tell, apis, listener)
