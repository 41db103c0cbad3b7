"""One pass of a poll through the stages: admit, join, serve and learn, answer."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.structs import replace

from stream_ecos.learners.contract import Learner
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.interleaving import Interleaved, interleave
from stream_ecos.service.labels.join import Join
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.reasons import Reason
from stream_ecos.service.records.answers import AnswerEncoder
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.settings import Accept, Settings
from stream_ecos.service.settings.label import with_type
from stream_ecos.service.shards.admission import Admission
from stream_ecos.service.shards.answered import Answered, Refused, tickets_in
from stream_ecos.service.shards.keys import KeyAdmission
from stream_ecos.service.shards.lookout import Lookout
from stream_ecos.service.shards.serving import Serving
from stream_ecos.service.shards.turns import TurnTaking
from stream_ecos.service.stages import (
    Counted,
    Joined,
    LateLabels,
    Matched,
    Message,
    Receipt,
    Rejected,
    Rows,
    Turns,
)
from stream_ecos.tuning.tickets import as_served

log = logging.getLogger(__name__)
_BREATH_ROWS = 50_000


class Output(Protocol):
    max_answer_bytes: int

    def answers(self, messages: list[Message], values: list[bytes]) -> None: ...

    def dead_letter(self, message: Message, reason: Reason, detail: str) -> None: ...


@dataclass(frozen=True)
class Context:
    """What all the shards of one instance share."""

    settings: Settings
    accepted: frozenset[Accept]
    monitor: Monitor
    store: ModelStore
    decoder: Decoder
    first_model: Learner
    output: Output
    labels: LabelAccount
    breathe: Callable[[], None] = lambda: None
    """Called now and then in a long pass, so that the heartbeat goes on and outputs drain."""


class Pipeline:
    """No stage decides by where a poll ends, so the models are the same however the records were batched."""

    def __init__(self, context: Context, admission: Admission, join: Join, models: ShardModels) -> None:
        settings = context.settings
        self.keys = KeyAdmission(models, settings.model, context.first_model)
        self._context = context
        self._monitor = context.monitor
        self._task = settings.model.task
        self._admission = admission
        self._join = join
        self._serving = Serving(models, settings)
        self._encoder = AnswerEncoder(settings, context.output.max_answer_bytes)
        self._models = models
        self._lookout = Lookout(context.monitor, context.store, models, context.first_model.reading.declared)
        self._rows_since_breath = 0

    def process(self, messages: list[Message], to_the_end: bool = False) -> None:
        """If decoding raises an error, nothing has been done."""
        admitted = self._admission.admit(messages, to_the_end)
        positive = with_type(self._context.settings.answers.positive, self._admission.settled["label_type"])
        self._serving.options = dataclasses.replace(self._serving.options, positive=positive)
        for shaped in interleave(admitted, self._join.may_interleave):
            if isinstance(shaped, Interleaved):
                self._interleaved(shaped)
                continue
            for value in self.keys.admit(shaped):
                self.take(self._join.meet(value) if isinstance(value, Rows | LateLabels) else [value])
        self._answer_held()
        self._lookout.report_drift()

    def _interleaved(self, mixed: Interleaved) -> None:
        admitted = [*self.keys.admit(mixed.rows), *self.keys.admit(mixed.labels)]
        self.take(value for value in admitted if isinstance(value, Rejected))
        rows = next((value for value in admitted if isinstance(value, Rows)), None)
        labels = next((value for value in admitted if isinstance(value, LateLabels)), None)
        if rows and labels:
            self.take(self._join.meet(Interleaved(rows, labels, mixed.messages)))
        elif alone := rows or labels:
            self.take(self._join.meet(alone))

    def take(self, steps: Iterable[Joined]) -> None:
        """Carry out what the join has decided. Each step is done before the next is asked for."""
        for step in steps:
            match step:
                case Rows():
                    self._serve(step)
                case Matched():
                    self._learn(step)
                case Turns():
                    self._take_turns(step)
                case Rejected():
                    self._dead_letter(step)
                case Counted():
                    self._monitor.count(step.outcome, step.records)
            self._rows_since_breath += len(step.ids) if isinstance(step, Rows | Matched) else 1
            if self._rows_since_breath >= _BREATH_ROWS:
                self._rows_since_breath = 0
                self._context.store.trim(self._models)
                self._context.breathe()

    def _serve(self, rows: Rows) -> None:
        receipts: list[Receipt | None] | None = [None] * len(rows.ids) if self._join.wants_receipts else None
        self._serve_into(rows, range(len(rows.ids)), receipts)
        if receipts is not None:
            self._join.wait(rows, receipts)

    def _serve_into(self, rows: Rows, places: Sequence[int], receipts: list[Receipt | None] | None) -> None:
        """Each row's receipt goes to its place in `receipts`."""
        with self._context.store.lock:
            results = list(self._serving.serve(rows, with_tickets=receipts is not None))
        for result in results:
            if isinstance(result, Refused):
                if again := self._refuse(result):
                    self._serve_into(again, [places[i] for i in result.positions], receipts)
                continue
            if result.batch.receipts:
                result = self._as_first_answered(result)
            else:
                self._publish(result)
            self._count(result.batch)
            if receipts is not None:
                for position, receipt in zip(result.positions, result.receipts, strict=True):
                    receipts[places[position]] = receipt

    def _learn(self, matched: Matched) -> None:
        with self._context.store.lock:
            results = list(self._serving.learn(matched))
        for result in results:
            if isinstance(result, Refused):
                self._dead_letter(self._join.refuse(result.batch, result.reason, result.detail))
            else:
                self._monitor.scored_late(result.keys, result.answers, result.batch.labels)

    def _take_turns(self, turns: Turns) -> None:
        work = TurnTaking(turns, self._serving, self._models, self._context.settings)
        with self._context.store.lock:
            results: list[Any] = list(work.run())
        receipts: list[Receipt | None] = [None] * len(turns.rows.ids)
        for result in results:
            if isinstance(result.batch, Matched):
                self._monitor.scored_late(result.keys, result.answers, result.batch.labels)
                continue
            self._publish(result)
            joined = sum(result.batch.early or ())
            self._monitor.count("joined", joined)
            self._monitor.count("predicted", len(result.keys) - joined)
            for position, receipt in zip(result.positions, result.receipts, strict=True):
                receipts[position] = receipt
        for refused in work.refused:
            if isinstance(refused.batch, Matched):
                self._dead_letter(self._join.refuse(refused.batch, refused.reason, refused.detail))
            else:
                self._dead_letter(Rejected(refused.batch.messages[0], refused.reason, refused.detail))
        if self._join.wants_receipts:
            self._join.wait(turns.rows, receipts)

    def _publish(self, answered: Answered[Rows]) -> None:
        self._context.output.answers(
            *self._encoder.encode(answered.batch, answered.answers, answered.versions)
        )
        self._monitor.served(answered.keys, answered.answers, answered.batch.labels)
        self._lookout.note(answered)

    def _count(self, rows: Rows) -> None:
        joined = sum(rows.early or ())
        learned = len(rows.labels) - (rows.labels.count(None) if self._task.supervised else 0) - joined
        if rows.batch:
            self._monitor.count("learned" if learned else "joined" if joined else "predicted")
        else:
            self._monitor.count("learned", learned)
            self._monitor.count("joined", joined)
            self._monitor.count("predicted", len(rows.labels) - learned - joined)

    def _refuse(self, refused: Refused[Rows]) -> Rows | None:
        """Labels that had waited for these rows are dead-lettered alone. Then the rows are to be tried without."""
        rows = refused.batch
        if not rows.early or not any(rows.early):
            self._dead_letter(Rejected(rows.messages[0], refused.reason, refused.detail))
            return None
        for position in (position for position, early in enumerate(rows.early) if early):
            self._dead_letter(self._join.refuse_early(rows, position, refused.reason, refused.detail))
        labels = [None if early else label for label, early in zip(rows.labels, rows.early, strict=True)]
        return replace(rows, labels=labels, early=None)

    def _answer_held(self) -> None:
        """Answer the rows that must wait for the topic's shape. One that is refused now is rejected later."""
        held = self._admission.held
        for i, rows in enumerate(held):
            if isinstance(rows, Rows) and rows.receipts is None:
                held[i] = replace(rows, receipts=[])
                if [type(value) for value in self.keys.admit(rows)] == [Rows]:
                    with self._context.store.lock:
                        result = self._serving.answer(
                            rows, [r for r in held[:i] if isinstance(r, Rows) and r.receipts]
                        )
                    if result:
                        self._publish(result)
                        held[i] = replace(rows, receipts=result.receipts)

    def _as_first_answered(self, answered: Answered[Rows]) -> Answered[Rows]:
        """Rows that were held have now been served like any others, but are judged by the answers that they got."""
        rows, tickets = answered.batch, tickets_in(answered.batch.receipts or [])
        if labelled := [position for position, label in enumerate(rows.labels) if label is not None]:
            labels = rows.take(labelled).labels
            answers = as_served([tickets[i] for i in labelled], labels if self._task.has_classes else None)
            self._monitor.scored_late([answered.keys[i] for i in labelled], answers, labels)
        pairs = zip(tickets, answered.tickets, strict=False)
        return replace(answered, tickets=[replace(first, learned=fresh.learned) for first, fresh in pairs])

    def _dead_letter(self, rejected: Rejected) -> None:
        message, reason, detail = rejected.message, rejected.reason, rejected.detail
        self._context.output.dead_letter(message, reason, detail)
        self._monitor.dead_letter(reason, detail, message.partition, message.offset, rejected.counted)
        where = {"topic": message.topic, "partition": message.partition, "offset": message.offset}
        log.warning("Dead letter: %s", detail, extra={"reason": reason.value, **where})
