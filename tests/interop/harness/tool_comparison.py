"""Runs each of Kafka's tools against two brokers, and keeps the differences in what they print."""

import re
import time
from dataclasses import replace
from difflib import unified_diff

from harness.brokers import Broker
from harness.tool_shell import ToolShell

# Kafka acknowledges a change a little before its broker shows it.
_CATCH_UP_S = 3

_INCIDENTAL = {
    r"(?<=TopicId: )[\w-]{22}\b": "TOPIC-ID",
    r"(?<=rdkafka-)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "UUID",
    r"(?<=console-consumer-)\d+(?=')": "NUMBER",
    r"(?<=clientId=adminclient-)\d+": "NUMBER",
    # A member id that the client chose itself, under the `consumer` protocol.
    r"(?<= )[\w+/-]{22}(?= +/127\.0\.0\.1 )": "MEMBER-ID",
    # In the tables of kafka-transactions: how long ago something was, and when.
    r"(?m)(?<=\t\d{13} {16}\t)\d+ *|(?<=\t\d{13}\t)[56]\d *(?=\t$)": "DURATION",
    r"(?<=\t)\d{13}\b": "TIME",
    # The frames of a stack trace depend on which thread came first. Its messages stay.
    r"(?m)^\t(at .*|\.\.\. \d+ more)\n": "",
    # Kafka words a denial in several ways, one of them a dump of its own objects.
    r"(?<=AuthorizationException: ).*|(?<=topic command : ).*(uthorization failed|denied)\.": "NO",
}


def _in_order(command: str, stdout: str) -> str:
    """Some lists come in the order of hash tables."""
    lines = stdout.splitlines(keepends=True)
    if command.startswith("kafka-transactions "):
        return "".join(lines[:1] + sorted(lines[1:]))
    if stdout.startswith(("Quota configs ", "SCRAM credential configs ")):
        rows = (line.split(" are ") for line in sorted(stdout.splitlines()))
        return "".join(f"{who} are {', '.join(sorted(what.split(', ')))}\n" for who, what in rows)
    if command.startswith("kafka-acls "):
        resources = (sorted(map(str.strip, one.splitlines())) for one in stdout.split("\n\n"))
        return "".join(sorted("\n".join(resource) + "\n\n" for resource in resources))
    return stdout


class ToolComparison:
    def __init__(self, shell: ToolShell, ours: Broker, kafka: Broker) -> None:
        self.differences: list[str] = []
        self._shell = shell
        self._brokers = ours, kafka

    def do(self, command: str, shows: str = "", stdin: str = "") -> None:
        """Runs once on each. `shows` is a pattern for Kafka's output, lest both fail alike."""
        self._compare(command, shows, *self._run(command, stdin))

    def look(self, command: str, shows: str) -> None:
        """For a command that changes nothing. It is repeated until Kafka has caught up."""
        ours, kafkas = self._run(command)
        deadline = time.monotonic() + _CATCH_UP_S
        while (ours != kafkas or not re.search(shows, kafkas)) and time.monotonic() < deadline:
            kafkas = self._transcript(self._brokers[1], command)
        self._compare(command, shows, ours, kafkas)

    def _run(self, command: str, stdin: str = "") -> list[str]:
        return [self._transcript(broker, command, stdin) for broker in self._brokers]

    def _transcript(self, broker: Broker, command: str, stdin: str = "") -> str:
        outcome = self._shell.run(broker.bootstrap, command, stdin)
        text = str(replace(outcome, stdout=_in_order(command, outcome.stdout)))
        text = text.replace(broker.bootstrap, "ADDRESS").replace(str(broker.data), "LOG-DIR")
        for pattern, replacement in _INCIDENTAL.items():
            text = re.sub(pattern, replacement, text)
        return text

    def _compare(self, command: str, shows: str, ours: str, kafkas: str) -> None:
        print(f"$ {command}\n{kafkas}")
        assert re.search(shows, kafkas), f"against Kafka, `{command}` printed\n{kafkas}"
        if ours != kafkas:
            lines = unified_diff(kafkas.splitlines(), ours.splitlines(), "Kafka", "ours", n=1)
            self.differences.append("\n".join([f"$ {command}", *map(str.rstrip, lines)]))
