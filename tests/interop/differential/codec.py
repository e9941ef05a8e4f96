"""Any request or response as a dictionary, by the schemas inside Kafka's own client jar."""

import json
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any, TypeAlias
from uuid import UUID
from zipfile import ZipFile

from harness.installation import CACHE

Fields: TypeAlias = dict[str, Any]
"""The schema's names, in snake case."""

NO_ID = UUID(int=0)

_NUMBERS = {
    "bool": struct.Struct(">?"),
    "int8": struct.Struct(">b"),
    "int16": struct.Struct(">h"),
    "uint16": struct.Struct(">H"),
    "int32": struct.Struct(">i"),
    "int64": struct.Struct(">q"),
    "float64": struct.Struct(">d"),
}
_EMPTY = {"string": "", "bytes": b"", "records": None, "uuid": NO_ID}


@dataclass(frozen=True)
class _Field:
    name: str
    kind: "str | Layout"
    is_array: bool
    is_nullable: bool
    tag: int | None
    default: Any


class Layout:
    """One structure at one version."""

    def __init__(self, schema: Fields, declared: list[Fields], version: int) -> None:
        self.is_flexible = _includes(schema["flexibleVersions"], version)
        self._names = {_snake_case(field["name"]) for field in declared}
        self._fields = [
            _field(schema, field, version)
            for field in declared
            if _includes(field["versions"], version)
        ]
        self._tagged = {field.tag: field for field in self._fields if field.tag is not None}

    def encode(self, values: Mapping[str, Any]) -> bytes:
        """Leaves out what only other versions have, so that one request serves for all."""
        assert self._names.issuperset(values), f"no version has {set(values) - self._names}"
        parts = [
            self._encode(field, values.get(field.name, field.default))
            for field in self._fields
            if field.tag is None
        ]
        if self.is_flexible:
            tags = sorted(tag for tag, field in self._tagged.items() if field.name in values)
            parts.append(varint(len(tags)))
            for tag in tags:
                value = self._encode(self._tagged[tag], values[self._tagged[tag].name])
                parts += varint(tag), varint(len(value)), value
        return b"".join(parts)

    def decode(self, source: BytesIO) -> Fields:
        """A tagged field is in the result only if it was sent."""
        values = {f.name: self._decode(f, source) for f in self._fields if f.tag is None}
        for _ in range(_read_varint(source) if self.is_flexible else 0):
            field = self._tagged[_read_varint(source)]
            value = BytesIO(source.read(_read_varint(source)))
            values[field.name] = self._decode(field, value)
            assert not value.read(), f"the tag of {field.name} has the wrong size"
        return values

    def _encode(self, field: _Field, value: Any) -> bytes:
        if field.is_array:
            items = (self._encode_one(field.kind, item) for item in value or ())
            return self._length(value, "int32") + b"".join(items)
        if isinstance(field.kind, Layout) and field.is_nullable:
            return b"\xff" if value is None else b"\x01" + field.kind.encode(value)
        return self._encode_one(field.kind, value)

    def _encode_one(self, kind: "str | Layout", value: Any) -> bytes:
        if isinstance(kind, Layout):
            return kind.encode(value)
        if kind in _NUMBERS:
            return _NUMBERS[kind].pack(value)
        if isinstance(value, UUID):
            return value.bytes
        data: bytes | None = value.encode() if isinstance(value, str) else value
        return self._length(data, "int16" if kind == "string" else "int32") + (data or b"")

    def _length(self, value: Any, kind: str) -> bytes:
        length = -1 if value is None else len(value)
        return varint(length + 1) if self.is_flexible else _NUMBERS[kind].pack(length)

    def _decode(self, field: _Field, source: BytesIO) -> Any:
        value: Any
        if field.is_array:
            count = self._read_length(source, "int32")
            items = (self._decode_one(field.kind, source) for _ in range(count))
            value = None if count < 0 else list(items)
        elif isinstance(field.kind, Layout) and field.is_nullable:
            value = None if _read_number(source, "int8") < 0 else field.kind.decode(source)
        else:
            value = self._decode_one(field.kind, source)
        assert value is not None or field.is_nullable, f"{field.name} may not be null"
        return value

    def _decode_one(self, kind: "str | Layout", source: BytesIO) -> Any:
        if isinstance(kind, Layout):
            return kind.decode(source)
        if kind in _NUMBERS:
            return _read_number(source, kind)
        if kind == "uuid":
            return UUID(bytes=source.read(16))
        length = self._read_length(source, "int16" if kind == "string" else "int32")
        if length < 0:
            return None
        data = source.read(length)
        assert len(data) == length, "the answer is cut short"
        return data.decode() if kind == "string" else data

    def _read_length(self, source: BytesIO, kind: str) -> int:
        return _read_varint(source) - 1 if self.is_flexible else _read_number(source, kind)


@cache
def layout(message: str, version: int) -> Layout:
    """`message` is a schema's name, such as `FetchRequest`."""
    schema = _schemas()[message]
    return Layout(schema, schema["fields"], version)


@cache
def api_keys() -> Mapping[str, int]:
    requests = (schema for schema in _schemas().values() if schema["type"] == "request")
    return {schema["name"].removesuffix("Request"): schema["apiKey"] for schema in requests}


def oldest_version(api: str) -> int:
    """That Kafka serves. It advertises older ones of Produce."""
    return int(_schemas()[f"{api}Request"]["validVersions"].partition("-")[0])


def varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def _read_varint(source: BytesIO) -> int:
    (byte,) = source.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(source) << 7


def _read_number(source: BytesIO, kind: str) -> int:
    number: int = _NUMBERS[kind].unpack(source.read(_NUMBERS[kind].size))[0]
    return number


@cache
def _schemas() -> Mapping[str, Fields]:
    (jar,) = (CACHE / "kafka/libs").glob("kafka-clients-*[0-9].jar")
    with ZipFile(jar) as archive:
        names = filter(re.compile(r"common/message/\w+\.json").fullmatch, archive.namelist())
        texts = [re.sub(rb"(?m)^\s*//.*", b"", archive.read(name)) for name in names]
    return {schema["name"]: schema for schema in map(json.loads, texts)}


def _field(schema: Fields, declared: Fields, version: int) -> _Field:
    type_name = declared["type"].removeprefix("[]")
    shared = {common["name"]: common["fields"] for common in schema.get("commonStructs", ())}
    members = declared.get("fields", shared.get(type_name))
    return _Field(
        name=_snake_case(declared["name"]),
        kind=type_name if members is None else Layout(schema, members, version),
        is_array=type_name != declared["type"],
        is_nullable=_includes(declared.get("nullableVersions", "none"), version),
        tag=int(declared["tag"]) if "tag" in declared else None,
        default=_default(declared["type"], declared.get("default")),
    )


def _default(type_name: str, declared: object) -> Any:
    if declared == "null":
        return None
    if type_name == "bool":
        return str(declared).lower() == "true"
    if type_name in _NUMBERS:
        return int(str(declared or 0), 0)
    return [] if type_name.startswith("[]") else declared or _EMPTY.get(type_name, {})


def _includes(versions: str, version: int) -> bool:
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    first, _, last = versions.partition("-")
    return versions != "none" and int(first) <= version <= int(last or first)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
