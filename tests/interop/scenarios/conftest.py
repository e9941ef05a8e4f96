"""The `--broker` option, and fixtures that start brokers and leave none running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TypeVar
from uuid import uuid4

import pytest

pytest.register_assert_rewrite("harness")

from harness.brokers import BROKERS, Broker, Kafka  # noqa: E402
from harness.cluster import Cluster  # noqa: E402
from harness.events import EventTopic  # noqa: E402
from harness.indexer import Indexer  # noqa: E402
from harness.ingestion import Ingestion  # noqa: E402
from harness.secured_cluster import SecuredCluster  # noqa: E402
from harness.table_reader import TableReader  # noqa: E402

# So that a busy machine causes no election. A killed Ringmill is noticed at once all the same.
PATIENT_DETECTION = {"broker.session.timeout.ms": 9000, "ringmill.hang.timeout.ms": 60_000}

AnyCluster = TypeVar("AnyCluster", bound=Cluster)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--broker", choices=list(BROKERS), default="ringmill")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("ringmill_only") and item.config.getoption("broker") != "ringmill":
        pytest.skip("only Ringmill has this")


@contextmanager
def _supervised(broker: Broker) -> Iterator[Broker]:
    try:
        yield broker
    finally:
        # pytest shows this only beside a failure.
        print(f"--- end of {broker.output}\n{broker.end_of_output()}")
        broker.kill()


def _under_test(config: pytest.Config, directories: pytest.TempPathFactory) -> Broker:
    name: str = config.getoption("broker")
    return BROKERS[name](directories.mktemp(name))


def _cluster_under_test(
    kind: type[AnyCluster], config: pytest.Config, directories: pytest.TempPathFactory
) -> Iterator[AnyCluster]:
    name: str = config.getoption("broker")
    with kind(BROKERS[name], directories.mktemp(name), PATIENT_DETECTION) as cluster:
        yield cluster
        for node in cluster.nodes.values():
            print(f"--- end of {node.output}\n{node.end_of_output()}")


@pytest.fixture
def new_broker(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Broker]:
    """The broker under test, not yet started, for this scenario alone."""
    with _supervised(_under_test(pytestconfig, tmp_path_factory)) as broker:
        yield broker


@pytest.fixture(scope="module")
def new_module_broker(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Broker]:
    """The broker under test, not yet started, shared by a file's scenarios."""
    with _supervised(_under_test(pytestconfig, tmp_path_factory)) as broker:
        yield broker


@pytest.fixture(scope="module")
def module_broker(new_module_broker: Broker) -> Broker:
    """The same, running with default settings."""
    new_module_broker.start()
    return new_module_broker


@pytest.fixture
def new_cluster(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Cluster]:
    """A cluster of the broker under test, not yet started, for this scenario alone."""
    yield from _cluster_under_test(Cluster, pytestconfig, tmp_path_factory)


@pytest.fixture(scope="module")
def new_module_cluster(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Cluster]:
    """The same, shared by a file's scenarios."""
    yield from _cluster_under_test(Cluster, pytestconfig, tmp_path_factory)


@pytest.fixture(scope="module")
def new_secured_cluster(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[SecuredCluster]:
    """The same, secured. Whatever the file's scenarios do, no node may log a secret."""
    for cluster in _cluster_under_test(SecuredCluster, pytestconfig, tmp_path_factory):
        yield cluster
        assert cluster.logged_secrets() == []


@pytest.fixture
def new_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """A real Kafka to compare with, not yet started."""
    with _supervised(Kafka(tmp_path_factory.mktemp("oracle"))) as broker:
        yield broker


@pytest.fixture(scope="session")
def table_reader() -> Iterator[TableReader]:
    with closing(TableReader()) as reader:
        yield reader


@pytest.fixture
def indexer(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Indexer]:
    """A running indexer with no supervisor. Only a file named `test_indexer*` may ask for it."""
    indexer = Indexer(tmp_path_factory.mktemp("indexer"))
    try:
        indexer.start()
        yield indexer
    finally:
        print(f"--- end of {indexer.output}\n{indexer.end_of_output()}")
        indexer.kill()
    assert "panicked" not in indexer.output.read_text(errors="replace")


@pytest.fixture
def ingestion(module_broker: Broker, indexer: Indexer, table_reader: TableReader) -> Ingestion:
    """With an empty topic of three partitions on the file's broker. Its spec is not submitted."""
    topic = EventTopic(f"events-{uuid4().hex[:8]}", module_broker.bootstrap)
    topic.create(3)
    return Ingestion(indexer, topic, table_reader)
