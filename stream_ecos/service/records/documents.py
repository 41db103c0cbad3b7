"""Bytes to plain data."""

import json
from typing import Any

import msgspec

from stream_ecos.service.reasons import Reason, Rejection

_decode_json = msgspec.json.Decoder().decode
_decode_msgpack = msgspec.msgpack.Decoder().decode


def parse_json(data: bytes) -> Any:
    """JSON, also as Python writes it (`NaN`, `Infinity`) and after a byte-order mark."""
    try:
        try:
            return _decode_json(data)
        except msgspec.DecodeError:
            return json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _unreadable(data, "JSON", error) from None


def parse_msgpack(data: bytes) -> Any:
    try:
        return _decode_msgpack(data)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _unreadable(data, "MessagePack", error) from None


def _unreadable(data: bytes, expected: str, error: Exception) -> Rejection:
    if len(data) >= 5 and data[0] == 0:
        schema = int.from_bytes(data[1:5])
        return Rejection(Reason.SCHEMA_REGISTRY, f"a Schema Registry frame (schema {schema}), not {expected}")
    return Rejection(Reason.MALFORMED, f"not {expected} (see records.format): {error}")
