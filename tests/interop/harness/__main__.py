"""`run tool` and `run kafka`."""

import os
import signal
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import tools
from harness.brokers import Kafka


def tool(arguments: list[str]) -> None:
    if not arguments:
        print(*tools.MAIN_CLASSES, sep="\n")
        return
    script = arguments[0].removesuffix(".sh")
    if script not in tools.MAIN_CLASSES:
        print(f"error: Kafka has no tool {script}; `run tool` lists them", file=sys.stderr)
        sys.exit(2)
    command = tools.command(script, *arguments[1:])
    os.execvp(command[0], command)


def kafka(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="run kafka", description="Runs Kafka until interrupted.")
    parser.add_argument("--port", type=int, help="default: a free one")
    parser.add_argument("--dir", type=Path, help="default: a temporary one, deleted at the end")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args(arguments)
    if not all("=" in setting for setting in options.settings):
        parser.error("a setting is written KEY=VALUE")

    with TemporaryDirectory(prefix="kafka-") as temporary:
        broker = Kafka((options.dir or Path(temporary)).resolve(), options.port)
        broker.start(dict(setting.split("=", 1) for setting in options.settings))
        awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGCHLD}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        print(f"Kafka serves {broker.bootstrap} from {broker.directory}", flush=True)
        signal.sigwait(awaited)
        broker.stop()


if __name__ == "__main__":
    try:
        {"tool": tool, "kafka": kafka}[sys.argv[1]](sys.argv[2:])
    except AssertionError as failure:
        sys.exit(f"error: {failure}")
