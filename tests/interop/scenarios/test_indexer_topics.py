"""Whatever a topic holds and however it changes, the indexer's table has what was committed."""

import re
import time

import pytest

from harness.admin import committed_offsets
from harness.brokers import Broker
from harness.events import HOUR_MS
from harness.indexer import SUPERVISORS
from harness.ingestion import Ingestion, totals
from harness.processes import LIMIT_S, wait_until
from harness.records import Codec, Partition
from harness.segments import stored_batches

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def module_broker(new_module_broker: Broker) -> Broker:
    few = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}
    new_module_broker.start({"log.cleaner.backoff.ms": 100, **few})
    return new_module_broker


def lost_offsets(ingestion: Ingestion) -> str:
    """Waits for the supervisor to turn unhealthy, and returns what it says is lost."""
    ingestion.wait_for("it is unhealthy", lambda status: status["state"] == "UNHEALTHY_SUPERVISOR")
    health = ingestion.indexer.call("GET", f"{SUPERVISORS}/{ingestion.name}/health")
    assert health == (503, {"healthy": False})
    errors = ingestion.status()["recentErrors"]
    return "\n".join(one["message"] for one in errors if one["exceptionClass"] == "OffsetsLost")


def test_batches_of_every_codec_are_read(module_broker: Broker, ingestion: Ingestion) -> None:
    topic = ingestion.topic
    for codec in Codec:
        events = topic.new_events(600)
        topic.send(events, topic.new_producer({"compression.type": codec, "linger.ms": "1000"}))
        topic.committed += events
    batches = stored_batches(module_broker.partition_directory(Partition(topic.name, 0)))
    assert {batch.codec for batch in batches} == set(Codec)

    ingestion.submit()
    ingestion.assert_exactly_once()


def test_aborted_and_open_transactions_are_left_out(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    first, second = map(topic.transactional_producer, ("first", "second"))
    for commit in (False, True, False, True):
        topic.transact(first, 60, commit=commit)
    ingestion.submit(replicas=2)
    ingestion.assert_exactly_once()

    for commit in (False, True):
        stable = [*topic.committed]
        undecided = topic.new_events(60)
        first.begin_transaction()
        topic.send(undecided[:30], first)
        topic.transact(second, 60, commit=not commit)
        topic.write(60)
        topic.send(undecided[30:], first)

        # SIGTERM publishes all that may be read, which ends where the open transaction begins.
        assert ingestion.timeseries() == totals(stable)
        ingestion.indexer.stop()
        ingestion.assert_table_holds(stable)
        ingestion.indexer.start()

        if commit:
            first.commit_transaction(LIMIT_S)
            topic.committed += undecided
        else:
            first.abort_transaction(LIMIT_S)
        ingestion.assert_exactly_once()


def test_gaps_and_tombstones_in_a_compacted_topic_are_passed_over(
    module_broker: Broker, ingestion: Ingestion
) -> None:
    topic = ingestion.topic
    topic.delete()
    cleaning = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    topic.create(1, {**cleaning, "segment.ms": str(HOUR_MS // 2)})
    producer = topic.new_producer({"batch.num.messages": "50"})
    an_hour_ago_ms = time.time_ns() // 1_000_000 - HOUR_MS
    *updates, last = topic.new_events(2000)
    newest = {}
    for event in updates:
        key = b"%d" % (event.amount % 300)
        newest[key] = None if event.id % 10 == 0 else event
        value = event.as_json() if newest[key] else None
        producer.produce(topic.name, value, key, timestamp=an_hour_ago_ms)
    assert producer.flush(LIMIT_S) == 0
    # An hour later than the others, so it closes their segment.
    producer.produce(topic.name, last.as_json(), b"last")
    assert producer.flush(LIMIT_S) == 0
    topic.committed = [*filter(None, newest.values()), last]

    def is_compacted() -> bool:
        try:
            batches = stored_batches(module_broker.partition_directory(Partition(topic.name, 0)))
        except FileNotFoundError:  # A segment was replaced meanwhile.
            return False
        return sum(batch.count for batch in batches) == len(newest) + 1

    wait_until("the log is compacted", is_compacted)
    ingestion.submit(tuning={"maxRowsPerSegment": 40, "maxParseExceptions": 0})
    ingestion.assert_exactly_once()


def test_week_old_events_reach_their_own_segments_which_are_merged(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    ingestion.submit()
    log = ingestion.table / "_delta_log"

    def publish_until_checkpoint() -> bool:
        topic.write(30, hours_ago=(0, 24, 7 * 24, 7 * 24 + 1))
        ingestion.publish()
        return (log / "_last_checkpoint").exists()

    wait_until("the log has a checkpoint", publish_until_checkpoint, interval_s=0)
    ingestion.assert_table_holds(topic.committed)

    merged = indexer.post(ingestion.name, "compact")
    assert merged["filesBefore"] >= merged["filesAfter"] == len(totals(topic.committed))
    ingestion.assert_exactly_once()

    # The offsets and the files must now come from the checkpoint.
    indexer.stop()
    checkpoint = max(log.glob("*.checkpoint*.parquet")).name.partition(".")[0]
    for entry in log.glob("*.json"):
        if entry.stem < checkpoint:
            entry.unlink()
    indexer.start()
    topic.write(30, hours_ago=(0, 7 * 24))
    ingestion.assert_exactly_once()


def test_added_partitions_are_read_from_their_start(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    ingestion.submit(groups=4, replicas=2, io={"useEarliestOffset": False})
    ingestion.wait_until_read()
    topic.write(300)
    ingestion.wait_until_read()

    topic.grow_to(5)
    topic.write(300)
    ingestion.assert_exactly_once()

    ingestion.indexer.kill()
    topic.grow_to(7)
    topic.write(300)
    ingestion.indexer.start()
    ingestion.assert_exactly_once()


def test_a_spec_that_is_replaced_under_load_takes_over_where_the_last_ended(
    ingestion: Ingestion,
) -> None:
    often = {"maxRowsPerSegment": 100}
    ingestion.submit(tuning=often)
    with ingestion.topic.under_load():
        ingestion.wait_for_more_rows()
        ingestion.submit(groups=3, replicas=2, tuning=often)
        ingestion.wait_for_more_rows()
        # The first of these has no time to start.
        ingestion.submit(groups=1, tuning=often)
        ingestion.submit(groups=2, more_dimensions=["amount"], tuning=often)
        ingestion.wait_for_more_rows()
    ingestion.topic.write(30)
    ingestion.assert_exactly_once()

    amounts = {row[0]: row[1] for row in ingestion.rows("id", "amount")}
    first, *_, last = ingestion.topic.committed
    assert (amounts[first.id], amounts[last.id]) == (None, str(last.amount))


def test_a_new_spec_waits_for_the_tasks_of_the_old_one(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    topic.write(300)
    ingestion.submit()
    ingestion.wait_until_read()
    indexer.pause_at("written")
    ingestion.submit(groups=3)
    indexer.wait_until_paused_at("written")
    assert ingestion.status()["state"] == "PENDING"
    assert ingestion.timeseries() == totals(topic.committed)

    topic.write(300)
    indexer.release("written")
    ingestion.assert_exactly_once()


def test_the_consumer_group_has_the_published_offsets(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    ingestion.submit(groups=2, properties={"group.id": topic.name})

    def of_the_group() -> dict[str, int]:
        offsets = committed_offsets(topic.bootstrap, topic.name)
        return {str(partition.number): offset for partition, offset in offsets.items()}

    topic.write(100)
    ingestion.publish()
    published = topic.end_offsets()
    wait_until("the group has the table's offsets", lambda: of_the_group() == published)

    topic.write(100)
    ingestion.wait_until_read()
    assert of_the_group() == published
    ingestion.assert_exactly_once()
    wait_until("the group has the new offsets", lambda: of_the_group() == topic.end_offsets())


def test_offsets_lost_to_retention_are_named_and_can_be_skipped(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    topic.write(3 * 117)
    ingestion.submit()
    ingestion.publish()
    ingestion.suspend()
    topic.write(3 * 100)
    topic.delete_records(partition=1, before=163)
    ingestion.indexer.post(ingestion.name, "resume")

    message = lost_offsets(ingestion)
    assert topic.name in message
    assert re.search(r"\b117\b.*\b16[23]\b", message), message

    offsets = {"type": "end", "stream": topic.name, "partitionOffsetMap": {"1": 163}}
    ingestion.indexer.post(ingestion.name, "resetOffsets", {"type": "kafka", "partitions": offsets})
    lost = range(3 * 117 + 1, 3 * 163 + 1, 3)
    topic.committed = [event for event in topic.committed if event.id not in lost]
    ingestion.assert_exactly_once()
    ingestion.wait_for("it is healthy", lambda status: bool(status["healthy"]))


def test_a_recreated_topic_is_noticed_even_if_it_is_longer(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    topic.write(90)
    ingestion.submit()
    ingestion.publish()
    old = [*topic.committed]

    indexer.kill()
    topic.delete()
    topic.create(3)
    topic.write(300)
    indexer.start()
    assert topic.name in lost_offsets(ingestion)
    ingestion.assert_table_holds(old)

    indexer.post(ingestion.name, "reset")
    ingestion.assert_exactly_once()


def test_a_topic_that_is_recreated_under_a_task_is_noticed(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    topic.write(90)
    ingestion.submit()
    ingestion.wait_until_read()
    old = [*topic.committed]

    topic.delete()
    topic.create(3)
    topic.write(300)
    ingestion.wait_for(
        "the loss is reported",
        lambda status: any(
            one["exceptionClass"] == "OffsetsLost" for one in status["recentErrors"]
        ),
    )
    assert topic.name in lost_offsets(ingestion)
    ingestion.wait_for(
        "the tasks have ended", lambda status: not status["activeTasks"] + status["publishingTasks"]
    )
    ingestion.assert_table_holds(old)

    ingestion.indexer.post(ingestion.name, "reset")
    ingestion.assert_exactly_once()
