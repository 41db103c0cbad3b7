"""A request and its reply, as the routes see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl

import msgspec

from stream_ecos.errors import InputError, StreamEcosError

_TRUTH = {"": True, "true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


class HttpError(StreamEcosError):
    """A request that gets an HTTP error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Request:
    def __init__(self, query: str, headers: Mapping[str, str], body: bytes) -> None:
        self._parameters = dict(parse_qsl(query, keep_blank_values=True, encoding="latin-1"))
        self.accept = headers.get("Accept", "")
        self.content_type = headers.get("Content-Type", "")
        self.body = body

    def raw(self, name: str) -> bytes | None:
        """A parameter's own bytes, which need not be UTF-8."""
        value = self._parameters.get(name)
        return None if value is None else value.encode("latin-1")

    def flag(self, name: str) -> bool:
        if (value := _TRUTH.get(self._parameters.get(name, "false").lower())) is None:
            raise InputError(f"expected true or false for {name!r}")
        return value

    def count(self, name: str, default: int, most: int) -> int:
        value = self._parameters.get(name, str(default))
        if not (value.isdecimal() and len(value) < 20 and int(value) <= most):
            raise InputError(f"expected a whole number from 0 to {most} for {name!r}")
        return int(value)


@dataclass(frozen=True, slots=True)
class Reply:
    body: bytes
    content_type: str
    status: int = 200

    @classmethod
    def json(cls, document: Any, status: int = 200) -> Self:
        return cls(msgspec.json.encode(document), "application/json", status)
