"""Fills a topic with a day of edits, and prints their totals. It runs in the `delta` environment.

Arguments: BOOTSTRAP TOPIC ROWS
"""

import json
import sys
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import TypeVar

from confluent_kafka import Producer

from measuring.edits import FLAGS, PARTITIONS

Value = TypeVar("Value")

_DAY_MS = 86_400_000
_BLOCK = 500
_POOL = 1 << 17
_SYLLABLES = [first + last for first in "bcdfghklmnprstvz" for last in ("a", "e", "i", "o", "un")]
_ROW = (
    '{"time":"2026-01-30T%02d:%02d:%02d.%03dZ",%s,"page":"%s %s","comment":"%s %s",'
    '"user":"%s",%s,%s}'
)


class Edits:
    """Nearly every page and comment is new. Other fields have a few common values and a tail."""

    def __init__(self) -> None:
        random = self._random = Random(0)
        words = [self._word() for _ in range(20_000)]
        # One in ten has letters that are not ASCII, and one in fifty needs an escape.
        titles = [word.title() + "é" * (n % 10 == 0) for n, word in enumerate(words)]
        comments = [" ".join(random.choices(words, k=random.randint(1, 12))) for _ in range(30_000)]
        comments[49::50] = [f'\\"{comment}\\"' for comment in comments[49::50]]
        users = [f"{self._word().title()}{number % 100}" for number in range(50_000)]
        channels = self._skewed([f"#{word[:3]}.wikipedia" for word in words[:50]])
        namespaces = self._skewed(["Main"] * 12 + titles[:20])
        self._sources = [
            f'"channel":"{channel}","namespace":"{namespace}"'
            for channel, namespace in zip(channels, namespaces, strict=True)
        ]
        self._titles = titles
        self._words = words
        self._comments = self._skewed(comments)
        self._users = self._skewed(users)
        self._editors = [self._editor(city) for city in self._skewed(range(1000))]
        self._deltas = [
            round(random.lognormvariate(4, 2)) * random.choice((1, 1, 1, -1)) for _ in range(_POOL)
        ]
        self.totals = {"count": 0, "added": 0, "deleted": 0, "delta": 0}

    def block(self, times_ms: Sequence[int]) -> list[bytes]:
        def some(values: Sequence[str]) -> list[str]:
            return self._random.choices(values, k=len(times_ms))

        deltas = self._random.choices(self._deltas, k=len(times_ms))
        added = sum(delta for delta in deltas if delta > 0)
        for name, more in zip(
            self.totals, (len(deltas), added, added - sum(deltas), sum(deltas)), strict=True
        ):
            self.totals[name] += more
        amounts = [
            f'"delta":{n},"added":{n},"deleted":0'
            if n > 0
            else f'"delta":{n},"added":0,"deleted":{-n}'
            for n in deltas
        ]
        texts = self._sources, self._titles, self._titles, self._comments, self._words, self._users
        columns = zip(*map(some, texts), some(self._editors), amounts, strict=True)
        return [
            (
                _ROW % (ms // 3_600_000, ms // 60_000 % 60, ms // 1000 % 60, ms % 1000, *rest)
            ).encode()
            for ms, rest in zip(times_ms, columns, strict=True)
        ]

    def _word(self) -> str:
        return "".join(self._random.choices(_SYLLABLES, k=self._random.randint(2, 4)))

    def _skewed(self, values: Sequence[Value]) -> list[Value]:
        """A pool in which the nth value is 1/n as common as the first."""
        weights = list(accumulate(1 / rank for rank in range(1, len(values) + 1)))
        return self._random.choices(values, cum_weights=weights, k=_POOL)

    def _editor(self, city: int) -> str:
        """Only an anonymous one has a place."""
        shares = dict(zip(FLAGS, (0.1, 0.35, 0.05, 0.4, 0.05), strict=True))
        flags = {flag: self._random.random() < share for flag, share in shares.items()}
        place = {
            "cityName": self._titles[1000 + city],
            "regionName": self._titles[2000 + city % 400],
            "regionIsoCode": self._words[2000 + city % 400][:3].upper(),
            "countryName": self._titles[3000 + city % 100],
            "countryIsoCode": self._words[3000 + city % 100][:2].upper(),
            "metroCode": str(500 + city % 150),
        }
        fields = {**flags, **(place if flags["isAnonymous"] else dict.fromkeys(place))}
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)[1:-1]


def main(bootstrap: str, topic: str, rows: int) -> None:
    settings = {"compression.type": "lz4", "enable.idempotence": True, "linger.ms": 50}
    producer = Producer({"bootstrap.servers": bootstrap, **settings})
    producer.list_topics(topic, 60)
    edits = Edits()
    json_bytes = 0
    for first in range(0, rows, _BLOCK):
        numbers = range(first, min(first + _BLOCK, rows))
        block = edits.block([number * _DAY_MS // rows for number in numbers])
        json_bytes += sum(map(len, block))
        partition = first // _BLOCK % PARTITIONS
        for row in block:
            producer.produce(topic, row, None, partition)
        producer.poll(0)
        while len(producer) > 50_000:
            producer.poll(0.01)
    if producer.flush(60):
        sys.exit("the broker did not acknowledge every row")
    print(json.dumps({"totals": edits.totals, "bytes": json_bytes}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
