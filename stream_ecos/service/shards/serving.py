"""The serve-and-learn stage: each row goes to its key's model, and the answers come back together."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import Answer, Answers
from stream_ecos.learners.contract import Learner
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.answered import (
    Answered,
    Batch,
    Part,
    Refused,
    gathered,
    of_one_class,
    rows_of_one_class,
    stacked,
    tickets_in,
)
from stream_ecos.service.stages import Key, Matched, Rows, take
from stream_ecos.tuning.tickets import Served, Ticket, as_served

_Step = Callable[[LiveModel, Batch], tuple[Answers, list[Ticket]]]

_FEW_ROWS = 12
"""A model takes up to this many rows sooner one by one than in a batch."""
_SINGLES_AT_ONCE = 1024
_MAX_CELLS = 2**22
"""Of probabilities in one `Answered`. Keys may each have classes of their own."""


class Serving:
    def __init__(self, models: ShardModels, settings: Settings) -> None:
        self.options = settings.answers.options()
        self._models = models
        self._task = settings.model.task
        self._per_key = settings.model.per == "key"
        self._grouped = settings.optimiser.split == "grouped"
        self._max_classes = settings.records.max_classes

    def keys_of(self, batch: Rows | Matched) -> list[Key]:
        return [message.key for message in batch.messages] if self._per_key else [None] * len(batch.ids)

    def serve(self, rows: Rows, with_tickets: bool) -> Iterator[Answered[Rows] | Refused[Rows]]:
        """Answer each row, and then learn it if it has a label."""
        keys = self.keys_of(rows)
        singles, groups = self._divide(keys)
        if rows.batch:
            singles, groups = [], [range(len(keys))]
        return _together(
            rows,
            keys,
            chain(
                *(self._serve_singly(rows, keys, positions, with_tickets) for positions in singles),
                self._by_model(
                    rows, keys, groups, partial(self._serve, with_tickets=with_tickets), not rows.batch
                ),
            ),
        )

    def learn(self, matched: Matched) -> Iterator[Answered[Matched] | Refused[Matched]]:
        """Learn rows that were answered earlier."""
        keys = self.keys_of(matched)
        singles, groups = self._divide(keys)
        return _together(
            matched,
            keys,
            chain(
                *(self._learn_singly(matched, keys, positions) for positions in singles),
                self._by_model(matched, keys, groups, self._learn_late, divisible=True),
            ),
        )

    def answer(self, rows: Rows, earlier: list[Rows]) -> Answered[Rows] | None:
        """Answer one record as if the `earlier` ones that agree with it had been learned, but change no model."""
        keys = self.keys_of(rows)
        live = self._models.get(keys[0], to_change=False)
        scratch = LiveModel(live.model.copy())
        try:
            for other in earlier:
                alike = other.width == rows.width and rows.label_type in (None, other.label_type)
                if alike and self.keys_of(other)[0] == keys[0]:
                    self._serve(scratch, other, with_tickets=False)
            answers, tickets = self._serve(scratch, rows, with_tickets=True)
        except InputError:
            return None
        unlabelled = msgspec.structs.replace(rows, labels=[None] * len(keys))
        return gathered(unlabelled, keys, [Part(range(len(keys)), answers, live.version, tickets)])

    def _divide(self, keys: list[Key]) -> tuple[list[Sequence[int]], list[Sequence[int]]]:
        """The positions of the rows that go to their models one by one, and those of each other model's rows."""
        if not self._per_key:
            return [], [range(len(keys))]
        counts = Counter(keys)
        groups: dict[Key, list[int]] = {key: [] for key in self._models.tuned(counts)}
        if max(counts.values()) > _FEW_ROWS:
            groups |= {key: [] for key, count in counts.items() if count > _FEW_ROWS}
        singles: Sequence[int] = range(len(keys))
        if groups:
            singles = rest = list[int]()
            for position, key in enumerate(keys):
                groups.get(key, rest).append(position)
        runs = [singles[at : at + _SINGLES_AT_ONCE] for at in range(0, len(singles), _SINGLES_AT_ONCE)]
        return runs, list(groups.values())

    def _by_model(
        self, batch: Batch, keys: list[Key], groups: list[Sequence[int]], step: _Step[Batch], divisible: bool
    ) -> Iterator[Part | Refused[Batch]]:
        """Give each model its rows in one call. If it refuses them, halve them until the culprits are found."""
        work = groups[::-1]
        while work:
            positions = work.pop()
            part, key = batch if len(positions) == len(keys) else batch.take(positions), keys[positions[0]]
            learning = not self._task.supervised or any(label is not None for label in part.labels)
            live = self._models.get(key, to_change=learning)
            version = live.version
            try:
                self.check_classes(live.model, part.labels)
                answers, tickets = step(live, part)
            except InputError as error:
                if divisible and (half := len(positions) // 2):
                    work += positions[half:], positions[:half]
                else:
                    yield Refused(part, positions, error)
            else:
                self._models.served(key, live, len(positions))
                yield Part(positions, answers, version, tickets)

    def _serve(self, live: LiveModel, rows: Rows, with_tickets: bool) -> tuple[Answers, list[Ticket]]:
        unsure = rows_of_one_class(live.model.classes, rows) if self._task.has_classes else 0
        served = live.serve(rows.values, rows.labels, self._groups(rows), rows.weights, self.options)
        answers = Answers(served.predictions, served.probabilities, served.classes, extras=served.extras)
        return of_one_class(answers, range(unsure)), served.tickets() if with_tickets else []

    def _learn_late(self, live: LiveModel, matched: Matched) -> tuple[Answers, list[Ticket]]:
        tickets, groups = tickets_in(matched.receipts), self._groups(matched)
        return live.learn_late(matched.values, matched.labels, tickets, groups, matched.weights), []

    def _groups(self, batch: Rows | Matched) -> list[Key] | None:
        return [message.key for message in batch.messages] if self._grouped else None

    def _serve_singly(
        self, rows: Rows, keys: list[Key], positions: Sequence[int], with_tickets: bool
    ) -> Iterator[Part | Refused[Rows]]:
        singles: list[Answer] = []
        learned: list[int] = []
        unsure: list[int] = []

        def step(model: Learner, position: int, label: Any, weight: float) -> None:
            before, one_class = model.n_learned if with_tickets else 0, len(model.classes) < 2
            singles.append(model.serve_one(rows.values[position], label, weight, self.options))
            if one_class:
                unsure.append(len(learned))
            learned.append(before)

        if taken := (yield from self._singly(rows, keys, positions, step)):
            answers = stacked(singles)
            served = Served(
                *(answers.predictions, answers.probabilities, answers.classes),
                extras=answers.extras,
                learned=learned,
                positive=self.options.positive,
            )
            yield Part(taken, of_one_class(answers, unsure), 0, served.tickets() if with_tickets else [])

    def _learn_singly(
        self, matched: Matched, keys: list[Key], positions: Sequence[int]
    ) -> Iterator[Part | Refused[Matched]]:
        tickets = dict(zip(positions, tickets_in(take(matched.receipts, positions)), strict=True))

        def step(model: Learner, position: int, label: Any, weight: float) -> None:
            row, delay = matched.values[position], max(0, model.n_learned - tickets[position].learned)
            model.learn_one(
                row if isinstance(row, dict) else dict(enumerate(row.tolist())), label, weight, delay=delay
            )

        if taken := (yield from self._singly(matched, keys, positions, step)):
            labels = take(matched.labels, taken) if self._task.has_classes else None
            yield Part(taken, as_served([tickets[position] for position in taken], labels), 0, [])

    def _singly(
        self,
        batch: Batch,
        keys: list[Key],
        positions: Sequence[int],
        step: Callable[[Learner, int, Any, float], None],
    ) -> Generator[Refused[Batch], None, list[int]]:
        """Take a step for each row, with a model that has no tuner. Returns the positions that were not refused."""
        models, labels, weights, supervised = self._models, batch.labels, batch.weights, self._task.supervised
        taken = []
        for position in positions:
            key, label = keys[position], labels[position]
            live = models.get(key, label is not None or not supervised)
            model = live.model
            try:
                if len(model.classes) >= self._max_classes:
                    self.check_classes(model, [label])
                step(model, position, label, 1.0 if weights is None else weights[position])
            except InputError as error:
                yield Refused(batch.take([position]), [position], error)
            else:
                models.served(key, live, 1)
                taken.append(position)
        return taken

    def check_classes(self, model: Learner, labels: Sequence[Any]) -> None:
        """Only the classes that the model holds count, so a label that was never learned takes no room."""
        known = model.classes
        if self._task.has_classes and len(known) + len(labels) > self._max_classes:
            new = set(labels).difference(known, [None])
            if new and len(known) + len(new) > self._max_classes:
                hint = ' (for quantities, set model.learner to "secos-regressor")' * (float in map(type, new))
                detail = f"a new class, but records.max_classes is {self._max_classes}{hint}"
                raise Rejection(Reason.TOO_MANY_CLASSES, detail)


def _together(
    batch: Batch, keys: list[Key], results: Iterator[Part | Refused[Batch]]
) -> Iterator[Answered[Batch] | Refused[Batch]]:
    parts: list[Part] = []
    rows, classes = 0, set()
    for result in results:
        if isinstance(result, Refused):
            yield result
            continue
        parts.append(result)
        classes.update(result.answers.classes)
        if (rows := rows + len(result.positions)) * len(classes) > _MAX_CELLS:
            yield gathered(batch, keys, parts)
            parts, rows, classes = [], 0, set()
    if parts:
        yield gathered(batch, keys, parts)
