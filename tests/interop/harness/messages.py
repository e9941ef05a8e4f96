"""confluent-kafka's messages, in the form in which the remote drivers report records."""

from typing import Any

from confluent_kafka import Message


def record_fields(message: Message) -> dict[str, Any]:
    return {
        "offset": message.offset(),
        "timestamp": message.timestamp()[1],
        "key": _text(message.key()),
        "value": _text(message.value()),
        "headers": [[key, _text(value)] for key, value in message.headers() or ()],
    }


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="replace")
