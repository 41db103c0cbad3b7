"""A stretch of records that is never to be learned."""

from datetime import UTC, datetime
from typing import Literal, Self

import msgspec

from stream_ecos.errors import InputError
from stream_ecos.service.stages import Message

_FIRST_MILLISECONDS = 10**11
"""A smaller number is an offset. As a time, this one is in 1973."""


class Span(msgspec.Struct, frozen=True):
    by: Literal["timestamp", "offset"]
    """The attribute of a record that it goes by."""
    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """`FROM..TO`, both included: two offsets, or two times in ISO 8601 or in milliseconds."""
        try:
            (by, first), (other, last) = map(_bound, text.split(".."))
        except ValueError:
            raise InputError(
                f"cannot read the span {text!r}: expected two times, as in 2030-01-31T08:00Z..2030-01-31T09:00Z, "
                "or two offsets, as in 5000..5999"
            ) from None
        if by != other:
            raise InputError(f"the span {text!r} mixes a time with an offset")
        if last < first:
            raise InputError(f"the span {text!r} ends before it begins")
        return cls(by, first, last)

    @classmethod
    def at(cls, text: str) -> Self:
        """One time or offset."""
        try:
            by, place = _bound(text)
        except ValueError:
            raise InputError(
                f"cannot read {text!r}: expected a time, such as 2030-01-31T08:00Z, or an offset"
            ) from None
        return cls(by, place, place)

    def without(self, messages: list[Message]) -> list[Message]:
        return [message for message in messages if not self.first <= getattr(message, self.by) <= self.last]

    def __str__(self) -> str:
        ends = self.first, self.last
        return "..".join(
            iso(end / 1000, "milliseconds") if self.by == "timestamp" else str(end) for end in ends
        )


def _bound(text: str) -> tuple[Literal["timestamp", "offset"], int]:
    if text.isdecimal():
        if int(text) >= 1000 * _FIRST_MILLISECONDS:
            raise ValueError(text)
        return "offset" if int(text) < _FIRST_MILLISECONDS else "timestamp", int(text)
    time = datetime.fromisoformat(text)
    return "timestamp", round(1000 * (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())


def iso(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision)
