"""Where `run` put things."""

import os
from pathlib import Path

SOURCES = Path(__file__).parent.parent
CACHE = Path(os.environ["RINGMILL_INTEROP_CACHE"])
DELTA_PYTHON = str(CACHE / "delta" / "bin" / "python")
"""The one that has deltalake, polars and pyarrow."""


def ringmill() -> str:
    return os.environ["RINGMILL_BIN"]


def indexer() -> str:
    return os.environ["RINGMILL_INDEXER_BIN"]


def java(main_class: str, *jvm_options: str, jars: str = "kafka") -> list[str]:
    """A JVM with Kafka's jars and our driver, tuned to start quickly rather than to run fast."""
    return [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *jvm_options,
        "-cp",
        f"{CACHE}/{jars}/libs/*:{CACHE}/java",
        main_class,
    ]
