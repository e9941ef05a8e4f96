"""Seeded records for the scenarios to write."""

import time
from random import Random

from harness.kcat import KEY_END, RECORD_END
from harness.records import Record

# Recent, or retention would delete the records and their producers would expire.
_AN_HOUR_AGO_MS = (int(time.time()) - 3600) * 1000
_WITHOUT_DELIMITERS = bytes.maketrans(KEY_END + RECORD_END, b"\x00\xff")


def timestamp(random: Random, step: int) -> int:
    """Rises with `step` on the whole, but often falls from one step to the next."""
    return _AN_HOUR_AGO_MS + 10 * step + random.randrange(200)


def payload(random: Random, size: int) -> bytes:
    """Binary data that every codec shrinks, to about half."""
    noise = random.randbytes(size // 2).translate(_WITHOUT_DELIMITERS)
    return noise.ljust(size, b".")


def ordinary(random: Random, count: int, first_step: int = 0) -> list[Record]:
    return [
        Record(
            timestamp(random, step), b"key-%d" % step, payload(random, random.randrange(2, 2000))
        )
        for step in range(first_step, first_step + count)
    ]


def large(random: Random) -> Record:
    """Large enough, even compressed, that a fetch of it is not copied."""
    return Record(timestamp(random, 0), b"large", payload(random, 150_000))


def awkward(random: Random) -> list[Record]:
    """Nulls, empties and headers: what a broker that rewrote records would get wrong."""
    headers = (
        ("repeated", b"first"),
        ("repeated", b"second"),
        ("empty", b""),
        ("größe", "naïve ☃".encode()),
    )
    return [
        Record(timestamp(random, 0), None, b"null key"),
        Record(timestamp(random, 0), b"", b"empty key"),
        Record(timestamp(random, 0), b"empty value", b""),
        Record(timestamp(random, 0), b"", b""),
        Record(timestamp(random, 0), b"null value", None),
        Record(timestamp(random, 0), None, None),
        Record(timestamp(random, 0), b"\x00\xff", b"headers", headers),
        Record(timestamp(random, 0), None, b"null header value", (("null", None),)),
    ]
