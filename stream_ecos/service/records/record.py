"""A record on its way through the daemon."""

from collections.abc import Sequence
from typing import Any

import msgspec

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.values import Id, Label, Row


class Source(msgspec.Struct):
    """The parts of kafka-python's `ConsumerRecord` that we use, in a form that a checkpoint can hold."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None

    @classmethod
    def of(cls, source: "Source") -> "Source":
        return cls(*(getattr(source, name) for name in cls.__struct_fields__))


class Record(msgspec.Struct, gc=False):
    """A single record is a batch of one here. Without `rows`, it holds only late labels."""

    source: Source
    rows: Sequence[Row] = ()
    labels: Sequence[Label | None] = ()
    ids: Sequence[Id | None] = ()
    batch: bool = False
    width: int | None = None
    label_type: str | None = None
    outcome: str | None = None
    rejection: tuple[Reason, str] | None = None
    pending: Sequence[tuple[int, Any]] = ()
    """By row, the entries of the join that this record made or, if it holds late labels, matched."""
    answers: Sequence[bytes] = ()

    def reject(self, rejection: Rejection) -> None:
        self.outcome = "dead_letter"
        self.rejection = rejection.reason, str(rejection)
