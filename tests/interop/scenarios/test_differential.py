"""The same requests to Kafka and to the broker under test, at every version that it advertises."""

import re
from collections.abc import Iterator

import pytest

from differential.comparison import Comparison, advertised, report, start
from differential.deliberate import DELIBERATE, unexplained
from differential.stories import STORIES
from differential.story import LISTENERS, Story
from harness.brokers import Broker, Kafka
from harness.installation import SOURCES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def comparison(
    new_module_broker: Broker, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Comparison]:
    kafka = Kafka(tmp_path_factory.mktemp("oracle"))
    try:
        start(kafka, new_module_broker)
        yield Comparison(kafka, new_module_broker)
    finally:
        kafka.kill()


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.name)
def test_the_answers_are_kafkas(comparison: Comparison, story: Story) -> None:
    if differences := unexplained(comparison.differences(story)):
        pytest.fail(report(differences), pytrace=False)
