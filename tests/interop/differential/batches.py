"""Record batches with any header, right or wrong, and the fields of fetched ones."""

import gzip
import struct
from collections.abc import Sequence

import zstandard
from crc32c import crc32c

from differential.codec import Fields, varint

GZIP, ZSTD, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 1, 4, 0x08, 0x10, 0x20
TIME = 1_700_000_000_000

_CODEC_BITS = 0x07
_START = struct.Struct(">qiibI")
_CHECKED = struct.Struct(">hiqqqhii")
_BEFORE_LENGTH_COUNTS = 12
_CHECKED_NAMES = (
    "attributes",
    "last_offset_delta",
    "base_timestamp",
    "max_timestamp",
    "producer_id",
    "producer_epoch",
    "base_sequence",
    "count",
)


def record(delta: int, key: bytes | None = b"key", value: bytes | None = b"value") -> bytes:
    """`delta` is both its offset's and its timestamp's."""
    no_attributes = no_headers = b"\0"
    body = no_attributes + _signed(delta) * 2 + _sized(key) + _sized(value) + no_headers
    return _sized(body)


def batch(records: int | Sequence[bytes] = 1, /, **header: int) -> bytes:
    if isinstance(records, int):
        records = [record(delta) for delta in range(records)]
    last, time = len(records) - 1, header.get("base_timestamp", TIME)
    usual = (0, last, time, time + last, -1, -1, -1, len(records))
    checked = _CHECKED.pack(*map(header.get, _CHECKED_NAMES, usual))
    body = b"".join(records)
    if (codec := header.get("attributes", 0) & _CODEC_BITS) == GZIP:
        body = gzip.compress(body, mtime=0)
    elif codec == ZSTD:
        body = zstandard.compress(body)
    length = _START.size + _CHECKED.size + len(body) - _BEFORE_LENGTH_COUNTS
    crc = header.get("crc", crc32c(checked + body))
    start = _START.pack(header.get("base_offset", 0), length, -1, header.get("magic", 2), crc)
    return start + checked + body


def whole_batches(data: bytes) -> list[Fields]:
    """Like any client, it passes over a last batch that the byte limit has cut short."""
    found = []
    while len(data) >= _START.size:
        base_offset, length, leader_epoch, magic, crc = _START.unpack_from(data)
        if (end := _BEFORE_LENGTH_COUNTS + length) > len(data):
            break
        checked, data = data[_START.size : end], data[end:]
        assert (magic, crc) == (2, crc32c(checked)), f"the batch at {base_offset} is damaged"
        header = dict(zip(_CHECKED_NAMES, _CHECKED.unpack_from(checked), strict=True))
        body = checked[_CHECKED.size :]
        found.append(header | {"offset": base_offset, "leader_epoch": leader_epoch, "body": body})
    return found


def _signed(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def _sized(data: bytes | None) -> bytes:
    return _signed(-1) if data is None else _signed(len(data)) + data
