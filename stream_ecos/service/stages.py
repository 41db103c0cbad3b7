"""The values that each stage of the daemon hands to the next.

    Message -> codec -> Rows | LateLabels | Rejected -> admit -> join -> serve and learn -> answers

Each value holds many records as columns, so that a stage does its work once for a poll and not once for a record.
No stage changes a value that it is given.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeVar

import msgspec
import numpy as np
from crc32c import crc32c

from stream_ecos.service.reasons import Reason

Partition = tuple[str, int]
Key = bytes | None
MAX_KEY_BYTES = 4096
Id = str | int
Label = str | int | float | bool
Outcome = Literal[
    "learned", "predicted", "joined", "waiting", "duplicate", "tombstone", "no_row", "skipped", "dead_letter"
]
Values = np.ndarray | list[dict[Any, Any]]
"""Rows as they came: a float64 matrix of vectors, or a mapping for each. The model reads what they mean."""
Receipt = bytes
"""The answer that a row was given, kept until its label comes. Only the serving stage looks inside."""

Column = TypeVar("Column", np.ndarray, list[Any], None)


class Message(msgspec.Struct, gc=False):
    """A Kafka record."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    epoch: int = -1
    """The epoch of the leader that wrote it, if the broker keeps one."""

    @classmethod
    def of(cls, message: "Message") -> "Message":
        """A copy that a checkpoint can hold."""
        return cls(*(getattr(message, name) for name in cls.__struct_fields__))


class LastRecord(msgspec.Struct, frozen=True):
    """The last record read from a partition: enough to tell whether the log still holds it."""

    offset: int
    epoch: int
    timestamp: int
    checksum: int

    @classmethod
    def of(cls, message: Message) -> "LastRecord":
        checksum = crc32c(message.value or b"", crc32c(message.key or b""))
        return cls(message.offset, message.epoch, message.timestamp, checksum)


class _Columns(msgspec.Struct):
    """Every list or array in it has one entry for each row."""

    def take(self, positions: Sequence[int] | slice) -> Self:
        """The same, with only these rows."""
        return type(self)(*(take(field, positions) for field in msgspec.structs.astuple(self)))


class Rows(_Columns):
    """The rows of consecutive records that hold one each, or else the rows of one batch record."""

    messages: list[Message]
    """The record that each row came in."""
    values: Values
    labels: list[Label | None]
    ids: list[Id | None]
    weights: list[float] | None = None
    """None if all are 1."""
    batch: bool = False
    width: int | None = None
    """The length of all these vectors, or None for named values."""
    label_type: str | None = None
    """The type of all these labels, or None if there is no label."""
    receipts: list[Receipt] | None = None
    """Set if the rows were answered already, while the topic's shape was unsettled."""
    early: list[bool] | None = None
    """Set by the join, for the rows that it gave a label which had come before them."""


class LateLabels(_Columns):
    """Labels without features: of consecutive records that hold one each, or else of one batch record."""

    messages: list[Message]
    labels: list[Label]
    ids: list[Id]
    batch: bool = False
    label_type: str | None = None


class Matched(_Columns):
    """Rows that were answered earlier, with the labels that the join has now found for them."""

    messages: list[Message]
    """The record that each label came in. Its key is the row's."""
    values: Values
    labels: list[Label]
    ids: list[Id]
    receipts: list[Receipt]
    weights: list[float] | None = None


class Turns(msgspec.Struct):
    """Unlabelled rows to answer and late labels to learn, which came too finely mixed to be a batch each."""

    rows: Rows
    matched: Matched
    order: list[int]
    """The position of a row, or the complement (`~`) of the position of a label."""
    answered_here: list[int]
    """For each label, the position of its row if that is one of `rows`, and so has no receipt yet. Or else -1."""


class Rejected(msgspec.Struct):
    """A record for the dead letters."""

    message: Message
    reason: Reason
    detail: str
    counted: bool = False
    """Whether the record that it came from has been counted under another outcome, as a label that waited has."""


class Counted(msgspec.Struct):
    """Records that need nothing more than to be counted, such as tombstones and labels that now wait."""

    outcome: Outcome
    records: int = 1


Decoded = Rows | LateLabels | Rejected | Counted
Joined = Rows | Matched | Turns | Rejected | Counted


def take(column: Column, positions: Sequence[int] | slice) -> Column:
    """Some entries of a list or an array. Anything else describes all the rows, and stays as it is."""
    if isinstance(column, np.ndarray):
        return column[positions]
    if isinstance(column, list):
        return column[positions] if isinstance(positions, slice) else [column[i] for i in positions]
    return column
