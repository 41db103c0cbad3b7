"""Fetching schemas by their ids, and decoding framed records by them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache, TTLCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.documents import FRAME_BYTES, RegistryUnavailable, schema_id
from stream_ecos.service.records.registry.avro import AvroReader
from stream_ecos.service.records.registry.json_schema import JsonReader
from stream_ecos.service.records.registry.protobuf import ProtobufReader
from stream_ecos.service.settings import RegistrySettings, SettingsError

T = TypeVar("T")

_MAX_SCHEMAS = 1000
_MAX_REFERENCES = 256
_FORGET_FAILURES_SECONDS = 5
_NOT_FOUND = {40401, 40402, 40403}
"""The registry's codes for no such subject, version and schema. Any other 404 comes from a wrong URL."""
_CURES = {
    401: "Check registry.username and registry.password.",
    403: "Let registry.username read schemas.",
    404: "Check the path in registry.url.",
}


class Reader(Protocol):
    def read(self, body: bytes) -> Any: ...


_READERS: dict[str, Callable[[str, dict[str, str]], Reader]] = {
    "AVRO": AvroReader,
    "JSON": JsonReader,
    "PROTOBUF": ProtobufReader,
}


class Registry:
    """A schema never changes, so the registry is needed only for an id that has not been seen."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._url = settings.url
        try:
            self._client = SchemaRegistryClient(_client_settings(settings))
        except (OSError, ValueError) as error:
            raise SettingsError(f"registry: {error}") from None
        self._readers: LRUCache[int, Reader] = LRUCache(_MAX_SCHEMAS)
        self._failures: TTLCache[int, str] = TTLCache(_MAX_SCHEMAS, _FORGET_FAILURES_SECONDS)
        self._wanted = 2**31 - 1
        self._latest: tuple[bytes, Reader] | None = None

    def probe(self) -> None:
        """Raise `RegistryUnavailable` unless it gives the schema last asked for, or says that there is none."""
        with suppress(Rejection):
            self._reader(self._wanted)

    def read(self, value: bytes) -> Any:
        """A framed record as plain data. Raises `Rejection`, or `RegistryUnavailable` if it may yet be good."""
        frame = value[:FRAME_BYTES]
        if self._latest is None or self._latest[0] != frame:
            self._latest = frame, self._reader(schema_id(value))
        try:
            return self._latest[1].read(value[FRAME_BYTES:])
        except Rejection:
            raise
        except Exception as error:  # the decoders raise errors of many kinds for bytes that do not fit
            cause = str(error) or "it ends too soon"
            raise Rejection(Reason.MALFORMED, f"it does not fit schema {schema_id(value)}: {cause}") from None

    def _reader(self, id_: int) -> Reader:
        if id_ not in self._readers:
            if (failure := self._failures.get(id_)) is None:
                self._wanted = id_
                try:
                    self._readers[id_] = self._fetch(id_)
                    return self._readers[id_]
                except RegistryUnavailable:
                    raise
                except OSError as error:
                    cure = "Give the daemon a temporary folder that it can write to."
                    raise RegistryUnavailable(f"Schema {id_} cannot be compiled ({error}).", cure) from None
                except Exception as error:  # likewise, for a schema that they cannot use
                    failure = self._failures[id_] = f"schema {id_} cannot be used: {error}"
            raise Rejection(Reason.SCHEMA_REGISTRY, failure)
        return self._readers[id_]

    def _fetch(self, id_: int) -> Reader:
        if id_ >= 2**31:
            raise LookupError("no registry has such an id")
        schema = self._ask(self._client.get_schema, id_, fmt="serialized")
        references: dict[str, str] = {}
        self._gather(schema, references, set())
        return _READERS[schema.schema_type or "AVRO"](schema.schema_str or "", references)

    def _gather(self, schema: Schema, references: dict[str, str], seen: set[str]) -> None:
        """Add all that `schema` refers to, each after what it refers to in turn."""
        for reference in schema.references or ():
            if (name := str(reference.name)) in seen:
                continue
            seen.add(name)
            if len(seen) > _MAX_REFERENCES:
                raise ValueError(f"it has more than {_MAX_REFERENCES} references")
            found = self._ask(
                self._client.get_version, reference.subject, reference.version, True, "serialized"
            )
            self._gather(found.schema, references, seen)
            references[name] = found.schema.schema_str or ""

    def _ask(self, request: Callable[..., T], *arguments: Any, **options: Any) -> T:
        try:
            return request(*arguments, **options)
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise LookupError(
                    f"the registry at {self._url} does not have it ({error.error_message})"
                ) from None
            cause = f"answers with HTTP status {error.http_status_code}"
            cure, lasting = (
                _CURES.get(error.http_status_code, "See its own log."),
                error.http_status_code in _CURES,
            )
        except Exception as error:  # no connection, a refused certificate, or an answer that is no registry's
            cause = f"cannot be asked ({str(error) or type(error).__name__})"
            cure = "Check that it is running, and check registry.url and registry.ca_file."
            lasting = "CERTIFICATE_VERIFY_FAILED" in cause
        raise RegistryUnavailable(f"The Schema Registry at {self._url} {cause}.", cure, lasting)


def _client_settings(settings: RegistrySettings) -> dict[str, Any]:
    password, key_password = (s and s.get_secret_value() for s in (settings.password, settings.key_password))
    given = {
        "url": settings.url,
        "timeout": settings.timeout_seconds,
        "max.retries": 0,  # the daemon tries again, and stays responsive meanwhile
        "basic.auth.user.info": settings.username and f"{settings.username}:{password}",
        "ssl.ca.location": settings.ca_file and str(settings.ca_file),
        "ssl.certificate.location": settings.certificate_file and str(settings.certificate_file),
        "ssl.key.location": settings.key_file and str(settings.key_file),
        "ssl.key.password": key_password,
    }
    return {name: value for name, value in given.items() if value is not None}
