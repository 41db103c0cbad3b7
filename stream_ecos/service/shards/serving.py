"""The serve-and-learn stage: each row goes to its key's model, and the answers come back together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import Answers, joined
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Key, Matched, Receipt, Rows
from stream_ecos.tuning.tickets import Ticket

Batch = TypeVar("Batch", Rows, Matched)

_MAX_CELLS = 2**22
"""Of probabilities in one `Answered`. Keys may each have classes of their own."""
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
    reason: Reason
    detail: str


class _Part(NamedTuple):
    positions: range | list[int]
    answers: Answers
    version: int
    tickets: list[Ticket]


def tickets_in(receipts: list[Receipt]) -> list[Ticket]:
    return list(map(_decode_ticket, receipts))


class Serving:
    def __init__(self, models: ShardModels, settings: Settings) -> None:
        self._models = models
        self.options = settings.answers.options()
        self._task = settings.model.task
        self._per_key = settings.model.per == "key"
        self._grouped = settings.optimiser.split == "grouped"
        self._max_classes = settings.records.max_classes

    def keys_of(self, batch: Rows | Matched) -> list[Key]:
        return [message.key for message in batch.messages] if self._per_key else [None] * len(batch.ids)

    def serve(self, rows: Rows, with_tickets: bool) -> Iterator[Answered[Rows] | Refused[Rows]]:
        """Answer each row, and then learn it if it has a label."""
        return self._by_model(rows, lambda live, part: self._serve(live, part, with_tickets), not rows.batch)

    def answer(self, rows: Rows, earlier: list[Rows]) -> Iterator[Answered[Rows] | Refused[Rows]]:
        """Answer one record as if the `earlier` ones that agree with it had been learned, but change no model."""

        def step(live: LiveModel, _: Rows) -> tuple[Answers, list[Ticket]]:
            scratch = LiveModel(live.model.copy())
            for other in earlier:
                alike = other.width == rows.width and rows.label_type in (None, other.label_type)
                if alike and self.keys_of(other)[0] == self.keys_of(rows)[0]:
                    self._serve(scratch, other, with_tickets=False)
            return self._serve(scratch, rows, with_tickets=True)

        return self._by_model(rows, step, divisible=False)

    def learn(self, matched: Matched) -> Iterator[Answered[Matched] | Refused[Matched]]:
        """Learn rows that were answered earlier."""
        return self._by_model(matched, self._learn_late, divisible=True)

    def _groups(self, batch: Rows | Matched) -> list[Key] | None:
        return [message.key for message in batch.messages] if self._grouped else None

    def _by_model(
        self, batch: Batch, step: Callable[[LiveModel, Batch], tuple[Answers, list[Ticket]]], divisible: bool
    ) -> Iterator[Answered[Batch] | Refused[Batch]]:
        """Give each model its rows in one call. If it refuses them, halve them until the culprits are found."""
        keys, parts, rows = self.keys_of(batch), [], 0
        classes: set[object] = set()
        work = _positions(keys)[::-1] if self._per_key else [range(len(keys))]
        while work:
            positions = work.pop()
            part, key = batch if len(positions) == len(keys) else batch.take(positions), keys[positions[0]]
            live = self._models.get(key, to_change=self._changes(part))
            version = live.version
            try:
                self._check_classes(live, part)
                answers, tickets = step(live, part)
            except InputError as error:
                if divisible and (half := len(positions) // 2):
                    work += positions[half:], positions[:half]
                else:
                    yield Refused(
                        part,
                        positions,
                        error.reason if isinstance(error, Rejection) else Reason.REFUSED,
                        str(error),
                    )
                continue
            self._models.served(key, live, len(positions))
            parts.append(_Part(positions, answers, version, tickets))
            classes.update(answers.classes)
            if (rows := rows + len(positions)) * len(classes) > _MAX_CELLS:
                yield _gathered(batch, keys, parts)
                parts, rows, classes = [], 0, set()
        if parts:
            yield _gathered(batch, keys, parts)

    def _changes(self, batch: Rows | Matched) -> bool:
        return not self._task.supervised or batch.labels.count(None) < len(batch.labels)

    def _check_classes(self, live: LiveModel, batch: Rows | Matched) -> None:
        """Only the classes that the model holds count, so a label that was never learned takes no room."""
        known = live.model.classes
        if self._task.has_classes and len(known) + len(batch.labels) > self._max_classes:
            new = set(batch.labels).difference(known, [None])
            if new and len(known) + len(new) > self._max_classes:
                hint = ' (for quantities, set model.learner to "secos-regressor")' * (float in map(type, new))
                detail = f"a new class, but records.max_classes is {self._max_classes}{hint}"
                raise Rejection(Reason.TOO_MANY_CLASSES, detail)

    def _serve(self, live: LiveModel, rows: Rows, with_tickets: bool) -> tuple[Answers, list[Ticket]]:
        served = live.serve(rows.values, rows.labels, self._groups(rows), rows.weights, self.options)
        answers = Answers(served.predictions, served.probabilities, served.classes, extras=served.extras)
        return answers, served.tickets() if with_tickets else []

    def _learn_late(self, live: LiveModel, matched: Matched) -> tuple[Answers, list[Ticket]]:
        tickets, groups = tickets_in(matched.receipts), self._groups(matched)
        return live.learn_late(matched.values, matched.labels, tickets, groups, matched.weights), []


def _positions(keys: list[Key]) -> list[range | list[int]]:
    by_key: dict[Key, list[int]] = {}
    for position, key in enumerate(keys):
        by_key.setdefault(key, []).append(position)
    return list(by_key.values())


def _gathered(batch: Batch, keys: list[Key], parts: list[_Part]) -> Answered[Batch]:
    """The parts as one, in the order of the rows."""
    if len(parts) == 1 and len(parts[0].positions) == len(keys):
        return Answered(
            batch,
            parts[0].positions,
            keys,
            parts[0].answers,
            [parts[0].version] * len(keys),
            parts[0].tickets,
        )
    positions = [position for part in parts for position in part.positions]
    order = sorted(range(len(positions)), key=positions.__getitem__)
    versions = [part.version for part in parts for _ in part.positions]
    tickets = [ticket for part in parts for ticket in part.tickets]
    positions.sort()
    if len(positions) < len(keys):
        batch, keys = batch.take(positions), [keys[i] for i in positions]
    first = parts[0].answers
    plain = Answers(first.predictions, first.probabilities, first.classes, extras=first.extras)
    answers = joined([plain, *(part.answers for part in parts[1:])]).take(order)
    return Answered(
        batch, positions, keys, answers, [versions[i] for i in order], tickets and [tickets[i] for i in order]
    )
