"""After the same transactions, Kafka's tools print the same for Ringmill as for Kafka."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from difflib import unified_diff
from pathlib import Path
from random import Random

import pytest

from harness import admin, batches, dump_log, samples
from harness.brokers import Broker
from harness.clients import JAVA
from harness.copier import Copier
from harness.driver_lines import Route
from harness.reader import read_all, values
from harness.records import Codec, Partition
from harness.tool_comparison import ToolComparison
from harness.tool_shell import ToolShell
from harness.tools import run_tool
from harness.victims import OFFSETS, ONE_COORDINATOR, TRANSACTIONS
from harness.wire import Connection
from harness.writer import TransactionalWriter

TOOL = "kafka-transactions"
SUCCESS = "exit status 0"
LEDGER = Partition("ledger", 0)
STUCK = Partition("stuck", 0)
ROUTE = Route("modern", LEDGER.topic, "copies", 2)
TOPICS = LEDGER.topic, STUCK.topic, ROUTE.target
STRANGER = batches.PRODUCERS[0]
# Only so can a transaction be made to hang.
SETTINGS = {**ONE_COORDINATOR, "transaction.partition.verification.enable": "false"}


def transact(broker: Broker, stack: ExitStack) -> None:
    """Commits and aborts by both protocols, and leaves a transaction of each open."""
    admin.create_topics(broker.bootstrap, [LEDGER.topic, STUCK.topic])
    admin.create_topics(broker.bootstrap, [ROUTE.target], ROUTE.partitions)
    classic = TransactionalWriter(broker.bootstrap, "classic")
    aborted = TransactionalWriter(broker.bootstrap, "aborted")
    TransactionalWriter(broker.bootstrap, "idle")
    classic.write(LEDGER, [b"1", b"2", b"3"])
    aborted.write(LEDGER, [b"void"])
    classic.write(LEDGER, [b"4", b"5", b"6"])
    aborted.abort()
    # A transaction is ended before its markers are written, and these must come in one order.
    admin.wait_until_complete(broker.bootstrap, "aborted")
    classic.commit()
    classic.write(LEDGER, [b"open"])

    copier = stack.enter_context(Copier(JAVA, broker, ROUTE, "only"))
    copier.do("copy 2", "commit", "copy 2", "abort", "copy 2")


def open_transactions(tools: ToolComparison) -> None:
    tools.look(f"{TOOL} list", r"aborted\s+1\s+1\s+CompleteAbort")
    tools.look(f"{TOOL} list --duration-filter 0", r"modern\s+1\s+3\s+Ongoing")
    tools.look(f"{TOOL} list --transactional-id-pattern (cl|mo).*", r"classic\s+1\s+0\s+Ongoing")
    states = {
        "classic": "Ongoing",
        "aborted": "CompleteAbort",
        "idle": "Empty",
        "modern": "Ongoing",
    }
    for name, state in states.items():
        tools.look(f"{TOOL} describe --transactional-id {name}", state)
    producers = f"{TOOL} describe-producers"
    tools.look(f"{producers} --topic ledger --partition 0", r"TIME\s+9\s")
    tools.look(f"{producers} --topic copies --partition 1 --broker-id 1", r"TIME\s+4\s")
    tools.look(f"{producers} --topic stuck --partition 0", SUCCESS)
    tools.look(f"{TOOL} find-hanging --broker-id 1 --max-transaction-timeout 0", r"min\)\s+---")

    tools.do(f"{TOOL} describe --transactional-id absent", "could not be found")
    tools.do(f"{TOOL} list --transactional-id-pattern (", "Failed to list")
    tools.do(f"{TOOL} abort --topic ledger --partition 0 --start-offset 3", "Could not find any")


def a_hanging_transaction(tools: ToolComparison, brokers: list[Broker]) -> None:
    batch = batches.encode(samples.ordinary(Random(0), 2), Codec.NONE, STRANGER, transactional=True)
    for broker in brokers:
        with Connection(broker.port) as connection:
            connection.produce(STUCK, batch, transactional_id="unknown")
    tools.look(f"{TOOL} find-hanging --topic stuck", rf"stuck\s+0\s+{STRANGER}\s")
    tools.do(f"{TOOL} abort --topic stuck --partition 0 --start-offset 0", SUCCESS)
    tools.look(f"{TOOL} find-hanging --broker-id 1", r"min\)\s+---")
    tools.look(f"{TOOL} describe-producers --topic stuck --partition 0", rf"{STRANGER}\s.*None")
    for broker in brokers:
        assert values(read_all(broker.bootstrap, STUCK.topic)) == []


def forced_endings(tools: ToolComparison, brokers: list[Broker]) -> None:
    """The tool takes the id over, as a new producer would."""
    for name in ("classic", "modern"):
        tools.do(f"{TOOL} forceTerminateTransaction --transactionalId {name}", SUCCESS)
        tools.look(f"{TOOL} describe --transactional-id {name}", "Empty")
    for broker in brokers:
        assert values(read_all(broker.bootstrap, ROUTE.target)) == [b"1", b"2"]


def finalized_features(shell: ToolShell, broker: Broker) -> dict[str, str]:
    described = shell.output(broker.bootstrap, "kafka-features describe")
    return dict(re.findall(r"Feature: (\S+) .* FinalizedVersionLevel: (\S+)", described))


def files_of(broker: Broker, topics: Iterable[str], *suffixes: str) -> list[Path]:
    files = (file for topic in topics for file in broker.data.glob(f"{topic}-*/*"))
    return sorted(file for file in files if not suffixes or file.suffix in suffixes)


def dump(option: str, files: Iterable[Path]) -> str:
    return run_tool("kafka-dump-log", option, "--files", ",".join(map(str, files)))


def partitions(broker: Broker) -> list[str]:
    """Every batch, marker, aborted transaction and producer, but for times and checksums."""
    text = dump("--deep-iteration", files_of(broker, TOPICS, ".log", ".txnindex", ".snapshot"))
    text = re.sub(r"\b\d{13}\b|(?<=crc: )\d+", "_", text.replace(str(broker.data), ""))
    assert text.count("lastStableOffset") == 7
    return text.splitlines()


def offsets_topic(broker: Broker) -> list[str]:
    text = dump("--offsets-decoder", files_of(broker, [OFFSETS], ".log", ".txnindex"))
    return re.findall(r'"offset":\d+|endTxnMarker: .*|version: 0 producerId: \d+', text)


def transaction_state(broker: Broker) -> Iterator[str]:
    records = dump_log.decode_transaction_state(files_of(broker, [TRANSACTIONS], ".log"))
    for _, key, value in records:
        assert value is not None
        for time in ("transactionStartTimestampMs", "transactionLastUpdateTimestampMs"):
            value[time] = value[time] > 0
        if topics := value["transactionPartitions"]:
            in_order = sorted((one["topic"], sorted(one["partitionIds"])) for one in topics)
            value["transactionPartitions"] = in_order
        yield f"{key} {value}"


def differences_in_files(ours: Broker, kafka: Broker) -> Iterator[str]:
    for view in (partitions, offsets_topic, transaction_state):
        expected = list(view(kafka))
        assert expected, f"Kafka's {view.__name__} show nothing"
        yield from unified_diff(expected, list(view(ours)), "Kafka", "ours", n=0, lineterm="")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_transactions_look_to_the_tools_as_they_do_in_kafka(
    new_broker: Broker, new_kafka: Broker
) -> None:
    brokers = [new_broker, new_kafka]
    for broker in brokers:
        broker.start(SETTINGS)
    with ToolShell() as shell, ExitStack() as stack:
        for broker in brokers:
            transact(broker, stack)
        tools = ToolComparison(shell, *brokers)
        try:
            open_transactions(tools)
            a_hanging_transaction(tools, brokers)
            forced_endings(tools, brokers)
        finally:
            # Also when a step fails, since an earlier difference may be the cause.
            if tools.differences:
                pytest.fail("\n\n".join(tools.differences), pytrace=False)

        ours, kafkas = (finalized_features(shell, broker) for broker in brokers)
        assert ours["transaction.version"] == "2"
        # This Kafka's voters are fixed, and Ringmill's never are.
        assert ours.items() <= (kafkas | {"kraft.version": "1"}).items()

    for broker in brokers:
        broker.stop()
    assert dump_log.inspect(files_of(new_broker, [*TOPICS, OFFSETS, TRANSACTIONS])).complaints == []
    differences = list(differences_in_files(*brokers))
    assert not differences, "\n".join(differences)
