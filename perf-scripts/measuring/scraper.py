"""Fetches a broker's `/metrics` on a schedule, over one connection, as Prometheus does."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from itertools import cycle
from statistics import median
from threading import Event

from harness.brokers import Broker
from harness.processes import LIMIT_S
from measuring import tables
from measuring.programs import ScriptError


@dataclass(frozen=True)
class Scrape:
    start_unix_s: float
    end_unix_s: float
    size_bytes: int


@contextmanager
def scraping(broker: Broker, first_in_s: float, gaps_s: Sequence[float]) -> Iterator[list[Scrape]]:
    """The list is whole once the block has ended. A scrape that failed is raised then."""
    scrapes: list[Scrape] = []
    done = Event()
    connection = HTTPConnection("127.0.0.1", broker.http_port, timeout=LIMIT_S)

    def keep_scraping() -> None:
        due, gaps = time.monotonic() + first_in_s, cycle(gaps_s)
        while not done.wait(max(0, due - time.monotonic())):
            scrapes.append(_scrape(connection))
            due += next(gaps)

    with closing(connection), ThreadPoolExecutor(1) as pool:
        # Connects, and finds a broker with no metrics before any load is spent on it.
        _scrape(connection)
        scraper = pool.submit(keep_scraping)
        try:
            yield scrapes
        finally:
            done.set()
        scraper.result()


def described(scrapes: Sequence[Scrape]) -> str:
    took_ms = tables.spread([(one.end_unix_s - one.start_unix_s) * 1000 for one in scrapes])
    kilobytes = tables.rounded(median(one.size_bytes for one in scrapes) / 1000)
    return f"{len(scrapes)} scrapes of {kilobytes} kB took {took_ms} ms each"


def _scrape(connection: HTTPConnection) -> Scrape:
    start = time.time()
    try:
        connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        body = response.read()
    except (OSError, HTTPException) as failure:
        raise ScriptError(f"/metrics could not be scraped: {failure!r}") from None
    if response.status != 200:
        raise ScriptError(f"/metrics answered {response.status} {response.reason}")
    return Scrape(start, time.time(), len(body))
