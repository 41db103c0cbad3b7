"""Join, predict, learn, answer: what happens to the records of one poll."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from reprlib import repr as brief
from typing import Any, Protocol

import msgspec

from stream_ecos.errors import InputError
from stream_ecos.learners.contract import Learner
from stream_ecos.service.checkpoints.catalogue import Key
from stream_ecos.service.labels.joins import Joins, join_id
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.models import Models
from stream_ecos.service.models.slot import Slot
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.answers import AnswerEncoder
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.records.record import Record, Source
from stream_ecos.service.records.values import Label, for_learner
from stream_ecos.service.settings import Accept, Settings

log = logging.getLogger(__name__)
_SUSPICIOUS_ROWS = 100


class Output(Protocol):
    max_answer_bytes: int

    def answer(self, source: Source, value: bytes) -> None: ...

    def dead_letter(self, source: Source, reason: Reason, detail: str) -> None: ...


@dataclass(frozen=True)
class Context:
    """What all the shards of one instance share."""

    settings: Settings
    accepted: frozenset[Accept]
    monitor: Monitor
    decoder: Decoder
    first_model: Learner
    output: Output
    meanwhile: Callable[[float], AbstractContextManager[Any]] = nullcontext
    """Entered while models learn, with the rows that each has to learn."""


class Pipeline:
    """First decides each record's fate in order, then gives each model all its rows in as few calls as it
    can. No decision depends on a prediction, so the result is the same however the records were batched.
    """

    def __init__(self, context: Context, models: Models, joins: Joins) -> None:
        self.home_elsewhere: Callable[[bytes], str | None] = lambda key: None
        """The name of another shard that has this key's model."""
        self._settings = context.settings
        self._per_key = context.settings.model.per == "key"
        self._regression = context.settings.model.regression
        self._grouped = context.settings.optimiser.split == "grouped"
        self._monitor = context.monitor
        self._output = context.output
        self._meanwhile = context.meanwhile
        self._encoder = AnswerEncoder(context.settings.records.format, context.output.max_answer_bytes)
        self._models = models
        self._joins = joins
        self._flat = context.settings.records.layout == "flat"
        self._base_kinds = set(map(type, getattr(context.first_model, "feature_names", ())))
        self._seen_a_label, self._unlabelled = bool(models.keys or context.settings.kafka.labels_topic), 0

    def process(self, records: list[Record]) -> None:
        work = self._plan(records)
        rows_each = sum(len(record.ids) for record in records) / max(len(work), 1)
        with self._meanwhile(rows_each), self._monitor.models_lock:
            for key, queue in work.items():
                slot = self._models.resident[key]
                for late, run in groupby(queue, _is_late):
                    self._run(self._learn_late if late else self._serve, key, slot, list(run))
        self._deliver(records)
        if not self._seen_a_label:
            self._look_for_labels(records)

    def _plan(self, records: list[Record]) -> dict[Key, list[Record]]:
        work: dict[Key, list[Record]] = {}
        learning: dict[Key, Slot] = {}  # while nothing waits to be joined, one more vector needs no planning
        for record in records:
            if record.outcome is not None:
                continue
            key = record.source.key if self._per_key else None
            if key in learning and record.width and record.label_type and not record.batch:  # noqa: SIM102
                if self._regression or record.labels[0] in learning[key].classes:
                    record.outcome = "learned"
                    work[key].append(record)
                    continue
            try:
                if key not in self._models.keys:
                    self._check_new(key, record)
                elif self._flat and self._joins.nbytes and self._is_only_a_label(key, record):
                    record.rows = ()
                if self._plan_rows(key, record) if record.rows else self._plan_labels(key, record):
                    work.setdefault(key, []).append(record)
            except Rejection as rejection:
                record.reject(rejection)
            if self._joins.nbytes:
                learning.clear()
            elif record.outcome == "learned":
                learning[key] = self._models.resident[key]
        return work

    def overrule(self, records: list[Record]) -> None:
        """Undo records that were taken on trust, and dead-letter them after all."""
        learned: Counter[Key] = Counter()
        for record in records:
            key = record.source.key if self._per_key else None
            learned[key] += sum(label is not None for label in record.labels) if record.rows else 0
            self._withdraw(key, record)
            if record.rejection:
                self._dead_letter(record.source, *record.rejection)
        with self._monitor.models_lock:
            for key, rows in learned.items():
                self._models.unlearn(key, rows)

    def _look_for_labels(self, records: list[Record]) -> None:
        self._unlabelled += sum(len(record.rows) for record in records)
        self._seen_a_label = any(record.label_type for record in records)
        if not self._seen_a_label and self._unlabelled >= _SUSPICIOUS_ROWS:
            field = self._settings.records.label_field
            log.warning(
                "No label in the first %d rows: is %r the right records.label_field?", self._unlabelled, field
            )
            self._seen_a_label = True

    def _is_only_a_label(self, key: Key, record: Record) -> bool:
        """Whether a flat record is a late label, whose other fields (such as a time) are no features."""
        if not record.rows or record.label_type is None or (id_ := record.ids[0]) is None:
            return False
        names, name = set(record.rows[0]), join_id(key, id_)
        if (waiting := self._joins.waiting_row(name)) is not None:
            only = 2 * len(names.intersection(waiting)) <= len(waiting)
        else:
            only = self._joins.has_joined(name) and names.isdisjoint(
                self._models.get(key, to_change=False).names
            )
        if only:
            log.warning("Passing over %s in a late label: list such fields in records.ignore", brief(names))
        return only

    def _check_new(self, key: Key, record: Record) -> None:
        if len(self._models.keys) >= (limit := self._settings.model.max_keys):
            raise Rejection(Reason.TOO_MANY_KEYS, f"a new key, but model.max_keys is {limit}")
        if key is not None and (home := self.home_elsewhere(key)):
            raise Rejection(
                Reason.WRONG_PARTITION, f"this key's model is in {home}: partition all alike, by key"
            )
        if record.rows and self._base_kinds == {int if record.width is None else str}:
            ours, theirs = ("named features", "vectors")[:: 1 if record.width is None else -1]
            raise Rejection(
                Reason.BAD_FEATURE, f"this record has {ours}, but model.base has learned {theirs}"
            )
        if key is None and self._per_key and record.rows:
            log.warning(
                "model.per is key, but records have none: each partition learns those in a model apart"
            )

    def _plan_rows(self, key: Key, record: Record) -> bool:
        labelled = record.label_type is not None
        joining = any(id_ is not None for id_ in record.ids) if None in record.labels else False
        slot = self._models.get(key, to_change=labelled or joining)
        if labelled or joining:
            classes = () if self._regression else record.labels
            if record.width is None or record.batch or (classes and classes[0] not in slot.classes):
                slot.admit(record.rows if record.width is None else (), classes, self._settings.records)
        record.outcome = "learned" if labelled else "predicted"
        if joining or self._joins.nbytes:
            self._join_rows(key, slot, record)
        return True

    def _join_rows(self, key: Key, slot: Slot, record: Record) -> None:
        self._joins.tick(record.source)
        stamp, labels, pending = record.source.timestamp, list(record.labels), []
        for i, id_ in enumerate(record.ids):
            if id_ is None:
                continue
            if labels[i] is not None:
                self._joins.settle(join_id(key, id_), stamp)
            elif entry := self._joins.offer_row(join_id(key, id_), stamp, record.rows[i]):
                if entry.label is None:
                    pending.append((i, entry))
                elif self._admits(slot, entry.label):
                    labels[i] = entry.label
                    record.outcome = "learned" if record.label_type else "joined"
        record.labels, record.pending = labels, pending

    def _admits(self, slot: Slot, early_label: Label) -> bool:
        try:
            slot.admit((), () if self._regression else (early_label,), self._settings.records)
        except Rejection as rejection:
            log.warning("Dropped a label that came early: %s", rejection)
            self._monitor.unjoined("dropped")
            return False
        return True

    def _plan_labels(self, key: Key, record: Record) -> bool:
        if key in self._models.keys:
            self._models.get(key).admit((), () if self._regression else record.labels, self._settings.records)
        self._joins.tick(record.source)
        matched, waiting = [], False
        for i, (id_, label) in enumerate(zip(record.ids, record.labels, strict=True)):
            if id_ is None or label is None:
                continue
            if entry := self._joins.offer_label(join_id(key, id_), record.source.timestamp, label):
                if entry.row is None:
                    waiting = True
                else:
                    matched.append((i, entry))
        record.pending = matched
        record.outcome = "joined" if matched else "waiting" if waiting else "duplicate"
        return bool(matched)

    def _run(
        self, step: Callable[[Key, Slot, list[Record]], None], key: Key, slot: Slot, run: list[Record]
    ) -> None:
        try:
            step(key, slot, run)
        except InputError as error:  # the model is unchanged, so the others can have another go
            if len(run) > 1:
                for record in run:
                    self._run(step, key, slot, [record])
            else:
                self._withdraw(key, run[0])
                run[0].reject(Rejection(Reason.REFUSED, str(error)))

    def _withdraw(self, key: Key, record: Record) -> None:
        for id_ in record.ids:
            if id_ is not None:
                self._joins.waiting.pop(join_id(key, id_))

    def _serve(self, key: Key, slot: Slot, run: list[Record]) -> None:
        rows: list[Any] = []
        labels: list[Any] = []
        for record in run:
            rows += record.rows
            labels += record.labels
        groups = [record.source.key for record in run for _ in record.rows] if self._grouped else None
        guessing = self._regression and not slot.tuner.model.n_learned
        served = slot.tuner.serve(for_learner(rows), labels, groups)
        predictions = _without_guesses(served.predictions, labels) if guessing else served.predictions
        confidences = [p or None for p in served.probabilities.max(axis=1, initial=0).tolist()]
        self._encoder.answer(run, predictions, confidences, served.version)
        at = 0
        for record in run:
            for i, entry in record.pending:
                entry.served = msgspec.msgpack.encode((served.predictions[at + i], served.ticket(at + i)))
            at += len(record.rows)
        self._monitor.served(key, served, labels)
        self._models.learned(key, slot, len(rows))

    def _learn_late(self, key: Key, slot: Slot, run: list[Record]) -> None:
        pairs = [(entry, record.labels[i]) for record in run for i, entry in record.pending if entry.served]
        if pairs:
            rows = [msgspec.msgpack.decode(entry.row) for entry, _ in pairs]
            predictions, tickets = zip(
                *(msgspec.msgpack.decode(entry.served) for entry, _ in pairs), strict=True
            )
            labels = [label for _, label in pairs]
            groups = (
                [r.source.key for r in run for _, entry in r.pending if entry.served]
                if self._grouped
                else None
            )
            slot.tuner.learn_late(for_learner(rows), labels, tickets, groups)
            self._monitor.scored_late(key, list(predictions), labels)
            self._models.learned(key, slot, len(rows))

    def _deliver(self, records: list[Record]) -> None:
        for record in records:
            for value in record.answers:
                self._output.answer(record.source, value)
            if record.rejection:
                reason, detail = record.rejection
                self._dead_letter(record.source, reason, detail)
                self._monitor.dead_letter(reason, detail, record.source.partition, record.source.offset)
        for outcome, count in Counter(record.outcome for record in records).items():
            if outcome is not None and outcome != "dead_letter":
                self._monitor.count(outcome, count)

    def _dead_letter(self, source: Source, reason: Reason, detail: str) -> None:
        self._output.dead_letter(source, reason, detail)
        where = {"topic": source.topic, "partition": source.partition, "offset": source.offset}
        log.warning("Dead letter: %s", detail, extra={"reason": reason.value, **where})


def _without_guesses(predictions: list[Any], labels: list[Any]) -> list[Any]:
    """An empty regressor says 0, as river wants. On the topic it is null until the first label is learned."""
    count = next((i + 1 for i, label in enumerate(labels) if label is not None), len(labels))
    return [None] * count + predictions[count:]


def _is_late(record: Record) -> bool:
    return not record.rows
