"""Bytes to plain data."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings import Settings, SettingsError

if TYPE_CHECKING:
    from stream_ecos.service.records.registry.client import Registry

FRAME_BYTES = 5
"""A Schema Registry frame is a zero byte and a schema's id."""
MAX_CONTAINERS = 1_000_000
"""Lists and objects in one record. Each takes a byte or two there, and fifty times that in memory."""

_NOT_CONTAINERS = bytes([*range(0x80), *range(0xA0, 0xDC), *range(0xE0, 0x100)])
"""The bytes that start no MessagePack array or map."""


class RegistryUnavailable(StreamEcosError):
    """A schema cannot be had just now. The records that need it may be good, so they must wait."""

    def __init__(self, cause: str, cure: str, lasting: bool = False) -> None:
        super().__init__(f"{cause} {cure}")
        self.cause, self.cure = cause, cure
        self.lasting = lasting
        """Whether it will take a change of settings or of rights, and not just time."""


class _Packed(msgspec.Struct):
    features: memoryview


_decode_json = msgspec.json.Decoder().decode
_decode_msgpack = msgspec.msgpack.Decoder().decode


def parse_json(data: bytes) -> Any:
    """JSON, also as Python writes it (`NaN`, `Infinity`) and after a byte-order mark."""
    if len(data) > MAX_CONTAINERS and data.count(b"[") + data.count(b"{") > MAX_CONTAINERS:
        raise too_many_containers()
    try:
        try:
            return _decode_json(data)
        except msgspec.DecodeError:
            return json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _unreadable(data, "JSON", error) from None


def parse_msgpack(data: bytes) -> Any:
    try:
        if len(data) > MAX_CONTAINERS and _most_containers(data) > 2 * MAX_CONTAINERS:
            raise too_many_containers()
        return _decode_msgpack(data)
    except Rejection:
        raise
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _unreadable(data, "MessagePack", error) from None


def _most_containers(data: bytes) -> int:
    """An upper bound, since a tenth of the bytes of floats look like the start of one too."""
    count = len(data.translate(None, _NOT_CONTAINERS))
    with suppress(msgspec.DecodeError):
        packed = msgspec.msgpack.decode(data, type=_Packed).features
        count -= len(bytes(packed).translate(None, _NOT_CONTAINERS))
    return count


def too_many_containers() -> Rejection:
    return Rejection(Reason.TOO_LARGE, f"the record has more than {MAX_CONTAINERS} lists and objects")


def is_framed(data: bytes) -> bool:
    return len(data) >= FRAME_BYTES and data[0] == 0


def schema_id(data: bytes) -> int:
    return int.from_bytes(data[1:FRAME_BYTES])


def _unreadable(data: bytes, expected: str, error: Exception) -> Rejection:
    if is_framed(data):
        detail = f"a Schema Registry frame (schema {schema_id(data)}), not {expected}: set registry.url"
        return Rejection(Reason.SCHEMA_REGISTRY, detail)
    if isinstance(error, RecursionError):
        return Rejection(Reason.MALFORMED, "the record is nested too deeply")
    return Rejection(Reason.MALFORMED, f"not {expected} (see records.format): {error}")


def open_registry(settings: Settings) -> "Registry | None":
    """The one that the settings name. Nothing is asked of it yet."""
    if not settings.registry.url:
        return None
    try:
        from stream_ecos.service.records.registry.client import Registry
    except ImportError as error:
        raise SettingsError(f"registry.url needs: pip install 'stream-ecos[registry]' ({error})") from None
    return Registry(settings.registry)


def parser(format: str, registry: "Registry | None") -> Callable[[bytes], Any]:
    """It raises `Rejection` or `RegistryUnavailable`."""
    parse = parse_json if format == "json" else parse_msgpack
    if registry is None:
        return parse
    return lambda data: registry.read(data) if is_framed(data) else parse(data)


def encoder(format: str) -> Callable[[Any], bytes]:
    return (msgspec.json.Encoder() if format == "json" else msgspec.msgpack.Encoder()).encode
