"""Every request to the transaction coordinator, in every state, from right and wrong senders."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from differential.connection import Request
from differential.producer import OLD_END, Producer, initialize, is_decided
from differential.requests import offsets
from differential.story import story
from differential.talk import Talk, Topic, succeeds

_STATES = "empty", "ongoing", "committed", "aborted", "committed before v5", "aborted before v5"
_SENDERS: dict[str, Callable[[Producer], Producer]] = {
    "the producer": lambda p: p,
    "an older epoch": lambda p: replace(p, epoch=p.epoch - 1),
    "a newer epoch": lambda p: replace(p, epoch=p.epoch + 1),
    "another producer id": lambda p: replace(p, id=p.id + (1 << 40)),
}


def _in_state(talk: Talk, name: str, topic: Topic, state: str) -> Producer:
    # Twice, so that there is an older epoch.
    Producer.start(talk, name)
    producer = Producer.start(talk, name)
    if state != "empty":
        talk.prepare(producer.add(topic), until=succeeds)
    if state in ("empty", "ongoing"):
        return producer
    version = OLD_END if state.endswith("before v5") else 5
    return producer.finish(commit=state.startswith("committed"), version=version)


def _situations(talk: Talk, topic: Topic, label: str) -> Iterator[tuple[str, Producer]]:
    for state in _STATES:
        for sender, disguise in _SENDERS.items():
            case = f"{label}, {state}, from {sender}"
            yield case, disguise(_in_state(talk, case, topic, state))
    yield f"{label}, an unknown id", Producer(talk, talk.name("unknown"), 1 << 41, 0)
    yield f"{label}, an empty id", Producer(talk, "", 1 << 41, 0)


def _everywhere(talk: Talk, topic: Topic, label: str, ask: Callable[[Producer], Request]) -> None:
    for case, producer in _situations(talk, topic, label):
        talk.ask(case, ask(producer), until=is_decided)
        producer.settle(f"after {case}")


@story("InitProducerId")
def initializing_in_every_state(talk: Talk) -> None:
    topic = talk.topic()
    if talk.versions["InitProducerId"] >= 3:
        _everywhere(talk, topic, "bumping", Producer.bump)
    for state in _STATES:
        producer = _in_state(talk, state, topic, state)
        talk.ask(f"a successor, {state}", initialize(producer.name, 800_000), until=is_decided)
        producer.settle(f"after a successor, {state}")


@story("AddPartitionsToTxn")
def adding_partitions_in_every_state(talk: Talk) -> None:
    topic = talk.topic(partitions=2)
    _everywhere(talk, topic, "adding", lambda p: p.add(topic, 0, 1))
    if talk.versions["AddPartitionsToTxn"] >= 4:
        _everywhere(talk, topic, "verifying", lambda p: p.add(topic, 0, 1, verify_only=True))


@story("AddOffsetsToTxn")
def adding_offsets_in_every_state(talk: Talk) -> None:
    _everywhere(talk, talk.topic(), "adding", lambda p: p.add_offsets("group"))


@story("EndTxn")
def ending_in_every_state(talk: Talk) -> None:
    topic = talk.topic()
    _everywhere(talk, topic, "committing", lambda p: p.end(commit=True))
    _everywhere(talk, topic, "aborting", lambda p: p.end(commit=False))


@story("Produce")
def writing_in_every_state(talk: Talk) -> None:
    # The coordinator sees only whether a version is before 11, at 11, or after it.
    if talk.versions["Produce"] >= 10:
        topic = talk.topic(partitions=2)
        _everywhere(talk, topic, "to the first partition", lambda p: p.write(topic))
        _everywhere(talk, topic, "to another partition", lambda p: p.write(topic, partition=1))


@story("TxnOffsetCommit")
def committing_offsets_in_every_state(talk: Talk) -> None:
    topic = talk.topic()
    _everywhere(talk, topic, "offsets", lambda p: p.commit_offsets("group", offsets(topic, 1)))
