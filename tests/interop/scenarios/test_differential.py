"""The same requests to Kafka and to the broker under test, at every version that it advertises."""

from collections.abc import Iterator

import pytest

from differential.codec import oldest_version
from differential.comparison import Comparison, advertised, report, start
from differential.deliberate import DELIBERATE, WHEN_SECURED, unexplained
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


def test_every_advertised_version_is_compared(
    comparison: Comparison, new_module_broker: Broker
) -> None:
    for story in STORIES:
        comparison.differences(story)
    wanted = {
        (listener, api, version)
        for listener in LISTENERS
        for api, versions in advertised(new_module_broker, listener).items()
        for version in versions
        if version >= oldest_version(api)
    }
    assert wanted - comparison.covered == set()


@pytest.mark.ringmill_only
def test_every_deliberate_difference_shows(comparison: Comparison) -> None:
    found = [difference for story in STORIES for difference in comparison.differences(story)]
    assert [rule for rule in DELIBERATE if not any(map(rule.explains, found))] == []


def test_every_deliberate_difference_is_documented() -> None:
    page = " ".join((SOURCES / "../../docs/compatibility.md").read_text().split())
    quoted = [rule.documented_as for rule in [*DELIBERATE, *WHEN_SECURED]]
    assert [words for words in quoted if words not in page] == []
