"""Whatever happens to the indexer while it publishes, each committed event is in its table once."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest

from harness.ingestion import Ingestion, totals
from harness.processes import LIMIT_S, wait_until

pytestmark = pytest.mark.slow

BEFORE_THE_COMMIT = ("merging", "written", "staged")
AFTER_THE_COMMIT = ("linked", "committed", "swapped", "cleared")
SPILLING = {"maxRowsInMemory": 100}
RESTLESS = {"maxRowsInMemory": 50, "maxRowsPerSegment": 150, "intermediateHandoffPeriod": "PT1S"}


@pytest.mark.parametrize("step", ["spilled", *BEFORE_THE_COMMIT, *AFTER_THE_COMMIT])
def test_kill_9_at_a_step_publishes_all_or_nothing(ingestion: Ingestion, step: str) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    topic.write(250)
    ingestion.submit(tuning=SPILLING)
    ingestion.publish()
    ingestion.suspend()
    earlier = [*topic.committed]

    indexer.pause_at(step)
    indexer.post(ingestion.name, "resume")
    topic.write(450)
    if step != "spilled":
        ingestion.wait_until_read()
        ingestion.hand_off()
    indexer.wait_until_paused_at(step)
    indexer.kill()
    ingestion.assert_table_holds(topic.committed if step in AFTER_THE_COMMIT else earlier)

    topic.write(50)
    indexer.start()
    ingestion.assert_exactly_once()


def test_kill_9_during_a_checkpoint_loses_nothing(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    indexer.pause_at("checkpointing")
    ingestion.submit(tuning={"intermediateHandoffPeriod": "PT0.1S"})
    with topic.under_load():
        indexer.wait_until_paused_at("checkpointing")
        indexer.kill()
    ids = ingestion.rows("id")
    assert len(ids) == len(set(ids)) > 0

    indexer.start()
    ingestion.assert_exactly_once()


def test_kill_9_while_files_are_merged_changes_no_row(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    ingestion.submit()
    for _ in range(3):
        topic.write(100)
        ingestion.publish()

    indexer.pause_at("compacted")
    with ThreadPoolExecutor(1) as thread:
        request = thread.submit(indexer.post, ingestion.name, "compact")
        indexer.wait_until_paused_at("compacted")
        indexer.kill()
        assert isinstance(request.exception(LIMIT_S), ConnectionError)
    ingestion.assert_table_holds(topic.committed)

    indexer.start()
    merged = indexer.post(ingestion.name, "compact")
    assert merged["filesAfter"] == len(totals(topic.committed))
    ingestion.assert_exactly_once()


def test_kill_9_at_random_moments_under_load(ingestion: Ingestion) -> None:
    random = Random()
    ingestion.submit(groups=2, replicas=2, tuning=RESTLESS)
    with ingestion.topic.under_load():
        for kill in range(12):
            # Every other life is not waited for, and may end while it is still recovering.
            if kill % 2 == 0:
                ingestion.wait_for_more_rows()
            time.sleep(random.uniform(0, 0.4))
            ingestion.indexer.kill()
            ingestion.indexer.start()
    ingestion.assert_exactly_once()


def test_sigterm_publishes_what_was_read(ingestion: Ingestion) -> None:
    ingestion.topic.write(500)
    ingestion.submit(groups=2, replicas=2, tuning=SPILLING)
    ingestion.wait_until_read()
    ingestion.indexer.stop()
    ingestion.assert_table_holds(ingestion.topic.committed)


def test_two_replicas_race_for_every_publish_and_tasks_succeed_each_other(
    ingestion: Ingestion,
) -> None:
    tasks: set[str] = set()
    ingestion.submit(groups=2, replicas=2, io={"taskDuration": "PT1S"}, tuning=RESTLESS)

    def three_generations_have_run() -> bool:
        tasks.update(task["id"] for task in ingestion.status()["activeTasks"])
        return len(tasks) >= 3 * 4

    with ingestion.topic.under_load():
        wait_until("three generations of tasks have run", three_generations_have_run)
    ingestion.wait_until_published()
    ingestion.suspend()
    ingestion.assert_table_holds(ingestion.topic.committed)


def test_a_replica_that_wakes_late_publishes_nothing(ingestion: Ingestion) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    topic.write(300)
    ingestion.submit(replicas=2)
    ingestion.wait_until_read()
    indexer.pause_at("written")
    ingestion.hand_off()
    indexer.wait_until_paused_at("written")
    ingestion.wait_until_published()

    indexer.release("written")
    topic.write(100)
    ingestion.assert_exactly_once()
    ingestion.suspend()
    ingestion.assert_table_holds(topic.committed)
    live = {ingestion.table / one["path"] for one in indexer.get(ingestion.name, "files")["files"]}
    assert set(ingestion.table.glob("segment_date=*/*/*.parquet")) == live


def test_a_task_that_wakes_after_its_successor_has_published_adds_nothing(
    ingestion: Ingestion,
) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    topic.write(300)
    indexer.pause_at("written")
    ingestion.submit(io={"taskDuration": "PT1S", "completionTimeout": "PT2S"})
    indexer.wait_until_paused_at("written")
    sleepers = set(ingestion.table.glob("segment_date=*/*/*.parquet"))
    assert sleepers

    topic.write(100)
    ingestion.wait_until_published()
    indexer.release("written")
    wait_until("the late task has given up", lambda: not any(map(Path.exists, sleepers)))
    ingestion.assert_table_holds(topic.committed)


def test_timeseries_is_exact_before_during_and_after_a_publish_by_two_replicas(
    ingestion: Ingestion,
) -> None:
    topic, indexer = ingestion.topic, ingestion.indexer
    ingestion.submit(replicas=2, rollup=True, tuning={"maxRowsInMemory": 40})
    for step in (*BEFORE_THE_COMMIT, *AFTER_THE_COMMIT):
        topic.write(300)
        expected = totals(topic.committed)
        ingestion.wait_until_read()
        assert ingestion.timeseries() == expected, f"before {step}"

        indexer.pause_at(step)
        ingestion.hand_off()
        indexer.wait_until_paused_at(step)
        assert ingestion.timeseries() == expected, f"at {step}"

        indexer.release(step)
        assert ingestion.timeseries() == expected, f"just after {step}"
        ingestion.wait_until_published()
        ingestion.wait_for("no task publishes", lambda status: not status["publishingTasks"])
        assert ingestion.timeseries() == ingestion.table_totals() == expected, f"after {step}"
    assert len(ingestion.rows("page")) < len(topic.committed)


def test_timeseries_under_load_always_counts_a_start_of_the_log(ingestion: Ingestion) -> None:
    topic = ingestion.topic
    topic.delete()
    topic.create(1)
    ingestion.submit(replicas=2, tuning=RESTLESS)
    answers = []

    def has_published_often() -> bool:
        published = sum(ingestion.status()["publishedOffsets"].values())
        answers.append((published, ingestion.timeseries()))
        return published >= 2500

    with topic.under_load():
        wait_until("many publishes are done", has_published_often, interval_s=0.005)
    for published, answer in answers:
        counted = sum(events for events, *_ in answer.values())
        assert counted >= published
        assert answer == totals(topic.committed[:counted])
