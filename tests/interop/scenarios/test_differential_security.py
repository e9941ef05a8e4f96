"""The same requests to Kafka and to the broker under test, by users with and without the rights."""

from collections.abc import Iterator

import pytest

from differential.comparison import Comparison, advertised, report
from differential.deliberate import WHEN_SECURED, unexplained
from differential.secured import start
from differential.secured_stories import STORIES, USERS
from differential.secured_stories.needs import NEEDS
from differential.story import LISTENERS, Story
from harness.brokers import Broker, Kafka

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def comparison(
    new_module_broker: Broker, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Comparison]:
    kafka = Kafka(tmp_path_factory.mktemp("oracle"))
    try:
        start(kafka, new_module_broker, users=USERS)
        yield Comparison(kafka, new_module_broker)
    finally:
        kafka.kill()


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.name)
def test_the_answers_are_kafkas(comparison: Comparison, story: Story) -> None:
    if differences := unexplained(comparison.differences(story), WHEN_SECURED):
        pytest.fail(report(differences), pytrace=False)


@pytest.mark.ringmill_only
@pytest.mark.usefixtures("comparison")
def test_the_rights_to_every_advertised_api_are_compared(new_module_broker: Broker) -> None:
    served = {(it, api) for it in LISTENERS for api in advertised(new_module_broker, it)}
    assert served == {(need.listener, need.api) for need in NEEDS}


@pytest.mark.ringmill_only
def test_every_deliberate_difference_shows(comparison: Comparison) -> None:
    found = [difference for story in STORIES for difference in comparison.differences(story)]
    assert [rule for rule in WHEN_SECURED if not any(map(rule.explains, found))] == []
