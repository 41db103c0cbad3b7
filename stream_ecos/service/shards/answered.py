"""What the serve-and-learn stage hands on, and how the answers of many models become one value."""

import dataclasses
from collections.abc import Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import ONE_CLASS, Answer, Answers, joined
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.stages import Key, Matched, Receipt, Rows
from stream_ecos.tuning.tickets import Ticket

Batch = TypeVar("Batch", Rows, Matched)

_encode = msgspec.msgpack.Encoder().encode
_decode_ticket = msgspec.msgpack.Decoder(Ticket).decode


class Answered(msgspec.Struct, Generic[Batch]):
    """Rows that their models took, with the answers that they were served."""

    batch: Batch
    positions: Sequence[int]
    """Of these rows, among all that were given."""
    keys: list[Key]
    answers: Answers
    versions: list[int]
    tickets: list[Ticket]
    """Empty unless some of the rows are to wait for a label."""

    @property
    def receipts(self) -> list[Receipt]:
        return list(map(_encode, self.tickets))


class Refused(msgspec.Struct, Generic[Batch]):
    """One record's rows, or one late label, that a model would not take. The model is unchanged."""

    batch: Batch
    positions: Sequence[int]
    error: InputError

    @property
    def reason(self) -> Reason:
        return self.error.reason if isinstance(self.error, Rejection) else Reason.REFUSED

    @property
    def detail(self) -> str:
        return str(self.error)


class Part(NamedTuple):
    """The answers to some rows of a batch, in the order of the rows."""

    positions: Sequence[int]
    answers: Answers
    version: int
    tickets: list[Ticket]


def tickets_in(receipts: Sequence[Receipt]) -> list[Ticket]:
    return list(map(_decode_ticket, receipts))


def stacked(singles: list[Answer]) -> Answers:
    """The answers to single rows as one, over all their classes."""
    predictions, classes, shares, extras = zip(*singles, strict=True)
    labels = list(chain.from_iterable(classes))
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    probabilities = np.zeros((len(singles), len(numbers)))
    rows = np.repeat(np.arange(len(singles)), list(map(len, classes)))
    columns = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    probabilities[rows, columns] = np.fromiter(chain.from_iterable(shares), np.float64, len(labels))
    names = dict.fromkeys(chain.from_iterable(filter(None, extras)))
    more = {name: np.array([(one or {}).get(name) for one in extras], np.float64) for name in names}
    return Answers(list(predictions), probabilities, list(numbers), extras=more or None)


def rows_of_one_class(classes: list[Any], rows: Rows) -> int:
    """How many of the rows a model with these classes will answer before it has learned a second."""
    known = set(classes[:2])
    for position, label in enumerate(rows.labels):
        if len(known) > 1:
            return position
        if label is not None and (rows.weights is None or rows.weights[position] > 0):
            known.add(label)
    return len(rows.labels)


def of_one_class(answers: Answers, positions: Sequence[int]) -> Answers:
    """The same, with these marked as given by a model that knew one class. They are published with no confidence."""
    if not positions or not answers.classes:
        return answers
    marks = np.zeros(len(answers.predictions))
    marks[positions] = 1
    return dataclasses.replace(answers, extras=(answers.extras or {}) | {ONE_CLASS: marks})


def gathered(batch: Batch, keys: list[Key], parts: list[Part]) -> Answered[Batch]:
    """The parts as one, in the order of the rows."""
    positions = list(chain.from_iterable(part.positions for part in parts))
    versions = list(chain.from_iterable([part.version] * len(part.positions) for part in parts))
    tickets = list(chain.from_iterable(part.tickets for part in parts))
    answers = joined([part.answers for part in parts])
    if len(parts) > 1 and positions != sorted(positions):
        order = sorted(range(len(positions)), key=positions.__getitem__)
        answers, versions = answers.take(order), [versions[i] for i in order]
        positions, tickets = sorted(positions), tickets and [tickets[i] for i in order]
    if len(positions) < len(keys):
        batch, keys = batch.take(positions), [keys[i] for i in positions]
    return Answered(batch, positions, keys, answers, versions, tickets)
