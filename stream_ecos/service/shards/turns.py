"""Serving rows and learning late labels that take turns, one by one, but with the bookkeeping of one batch."""

from collections.abc import Iterator
from typing import Any

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import Answer
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.answered import (
    Answered,
    Part,
    Refused,
    gathered,
    of_one_class,
    stacked,
    tickets_in,
)
from stream_ecos.service.shards.serving import Serving
from stream_ecos.service.stages import Key, Matched, Rows, Turns
from stream_ecos.tuning.journal import LabelledRows
from stream_ecos.tuning.tickets import Served, Ticket, as_served
from stream_ecos.tuning.tuner import Tuner


class TurnTaking:
    """The work on one `Turns`. The models end as they would if each run of rows or labels had come alone."""

    def __init__(self, turns: Turns, serving: Serving, models: ShardModels, settings: Settings) -> None:
        self.refused: list[Refused[Rows] | Refused[Matched]] = []
        self._turns, self._rows, self._matched = turns, turns.rows, turns.matched
        self._serving, self._models = serving, models
        self._has_classes = settings.model.task.has_classes
        self._grouped = settings.optimiser.split == "grouped"
        self._row_keys, self._label_keys = serving.keys_of(turns.rows), serving.keys_of(turns.matched)
        stored = [i for i, row in enumerate(turns.answered_here) if row < 0]
        receipts = [turns.matched.receipts[i] for i in stored]
        self._tickets: dict[int, Ticket] = dict(zip(stored, tickets_in(receipts), strict=True))
        self._served: list[Part] = []
        self._scored: list[Part] = []

    def run(self) -> Iterator[Answered[Rows] | Answered[Matched]]:
        """Each tuner takes its own model's turns, and the models without one take theirs together."""
        order = self._turns.order
        keys = [self._row_keys[turn] if turn >= 0 else self._label_keys[~turn] for turn in order]
        tuned: dict[Key, list[int]] = {key: [] for key in self._models.tuned(dict.fromkeys(keys))}
        untuned: list[int] = []
        for turn, key in zip(order, keys, strict=True):
            tuned.get(key, untuned).append(turn)
        self._take(untuned, None)
        for key, own in tuned.items():
            self._take(own, self._models.get(key, to_change=min(own) < 0).tuner)
        if self._served:
            yield gathered(self._rows, self._row_keys, self._served)
        if self._scored:
            yield gathered(self._matched, self._label_keys, self._scored)

    def _take(self, order: list[int], tuner: Tuner | None) -> None:
        rival, options = tuner.rival if tuner else None, self._serving.options
        rows, matched, here = self._rows, self._matched, self._turns.answered_here
        ours: list[Answer] = []
        theirs: list[Answer] = []
        learned_before: dict[int, int] = {}
        delays: dict[int, int] = {}
        unsure: list[int] = []
        for turn in order:
            key = self._row_keys[turn] if turn >= 0 else self._label_keys[~turn]
            live = self._models.get(key, turn < 0)
            model, i = live.model, turn if turn >= 0 else ~turn
            try:
                if turn >= 0:
                    ours.append(model.serve_one(rows.values[i], None, 1.0, options))
                    if rival:
                        theirs.append(rival.serve_one(rows.values[i], None, 1.0, options))
                    if len(ours[-1][1]) < 2:
                        unsure.append(len(learned_before))
                    learned_before[i] = model.n_learned
                else:
                    if here[i] >= 0 and here[i] not in learned_before:
                        raise InputError("its row was refused")
                    self._serving.check_classes(model, matched.labels[i : i + 1])
                    answered_at = learned_before[here[i]] if here[i] >= 0 else self._tickets[i].learned
                    row: Any = matched.values[i]
                    example = row if type(row) is dict else dict(enumerate(row.tolist())), matched.labels[i]
                    weight, delay = (
                        matched.weights[i] if matched.weights else 1.0,
                        model.n_learned - answered_at,
                    )
                    for learner in (model, rival) if rival else (model,):
                        learner.learn_one(*example, weight, delay=max(delay, 0))
                    delays[i] = max(delay, 0)
            except InputError as error:
                batch: Any = rows if turn >= 0 else matched
                self.refused.append(Refused(batch.take([i]), [i], error))
            else:
                if not tuner:
                    self._models.served(key, live, 1)
        fresh = self._answer(learned_before, ours, theirs, unsure, tuner) if ours else {}
        if delays:
            self._score(delays, [fresh[here[i]] if here[i] >= 0 else self._tickets[i] for i in delays], tuner)
        if tuner:
            self._models.served(key, live, len(order))

    def _answer(
        self,
        learned_before: dict[int, int],
        ours: list[Answer],
        theirs: list[Answer],
        unsure: list[int],
        tuner: Tuner | None,
    ) -> dict[int, Ticket]:
        answers = stacked(ours)
        tickets = Served(
            *(answers.predictions, answers.probabilities, answers.classes),
            extras=answers.extras,
            learned=list(learned_before.values()),
            contest=tuner.contest if tuner else 0,
            rival=stacked(theirs) if theirs else None,
            positive=self._serving.options.positive,
        ).tickets()
        version = tuner.version if tuner else 0
        self._served.append(Part(list(learned_before), of_one_class(answers, unsure), version, tickets))
        return dict(zip(learned_before, tickets, strict=True))

    def _score(self, delays: dict[int, int], tickets: list[Ticket], tuner: Tuner | None) -> None:
        late = self._matched.take(list(delays))
        if tuner:
            groups = [message.key for message in late.messages] if self._grouped else None
            batch = LabelledRows.of(late.values, late.labels, late.weights, list(delays.values()), groups)
            answers = tuner.review(batch, tickets)
        else:
            answers = as_served(tickets, late.labels if self._has_classes else None)
        self._scored.append(Part(list(delays), answers, 0, []))
