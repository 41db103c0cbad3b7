"""The join stage: rows meet the labels that come in other records."""

from collections import Counter
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from stream_ecos.service.labels.joins import Joins, join_id
from stream_ecos.service.labels.ledger import Entry
from stream_ecos.service.reasons import Reason
from stream_ecos.service.records.values import for_learner
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Counted, Joined, LateLabels, Matched, Message, Receipt, Rejected, Rows

_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class Join(Joins):
    def __init__(self, settings: Settings, unjoined: Callable[[str], None]) -> None:
        super().__init__(settings.labels.horizon_seconds, unjoined)
        self._per_key = settings.model.per == "key"
        self._new: list[tuple[int, bytes, Entry]] = []

    @property
    def wants_receipts(self) -> bool:
        """Whether `wait` must follow the rows that were yielded last."""
        return bool(self._new)

    def meet(self, value: Rows | LateLabels) -> Iterator[Joined]:
        return self._rows(value) if isinstance(value, Rows) else self._labels(value)

    def idle(self) -> Iterator[Joined]:
        return iter(())

    def wait(self, rows: Rows, receipts: list[Receipt | None]) -> None:
        for position, name, entry in self._new:
            if (receipt := receipts[position]) is None:
                self.waiting.pop(name)
            else:
                entry.served = _encode((None, msgspec.Raw(receipt)))

    def refuse(self, matched: Matched, reason: Reason, detail: str) -> Rejected:
        return Rejected(matched.messages[0], reason, detail, counted=True)

    def refuse_early(self, rows: Rows, position: int, reason: Reason, detail: str) -> Rejected:
        label = msgspec.json.encode({"id": rows.ids[position], "label": rows.labels[position]})
        return Rejected(
            replace(Message.of(rows.messages[position]), value=label), reason, detail, counted=True
        )

    def _name(self, message: Message, id_: str | int) -> bytes:
        return join_id(message.key if self._per_key else None, id_)

    def _rows(self, rows: Rows) -> Iterator[Joined]:
        self._new = []
        if self.nbytes or None in rows.labels:
            labels, early = list(rows.labels), [False] * len(rows.ids)
            for i, (message, id_) in enumerate(zip(rows.messages, rows.ids, strict=True)):
                if not (rows.batch and i):
                    self.tick(message)
                if id_ is None:
                    continue
                name, row = self._name(message, id_), rows.values[i]
                if labels[i] is not None:
                    self.settle(name, message.timestamp)
                elif entry := self.offer_row(
                    name, message.timestamp, row if type(row) is dict else row.tobytes()
                ):
                    if entry.label is None:
                        self._new.append((i, name, entry))
                    else:
                        labels[i], early[i] = entry.label, True
            rows = replace(rows, labels=labels, early=early)
        yield rows

    def _labels(self, late: LateLabels) -> Iterator[Joined]:
        found, outcomes = [], []
        for i, (message, id_, label) in enumerate(zip(late.messages, late.ids, late.labels, strict=True)):
            if not (late.batch and i):
                self.tick(message)
            entry = self.offer_label(self._name(message, id_), message.timestamp, label)
            outcomes.append("duplicate" if entry is None else "waiting" if entry.row is None else "joined")
            if entry and entry.row and entry.served:
                found.append((message, _decode(entry.row), label, id_, _encode(_decode(entry.served)[1])))
        if late.batch:
            outcomes = [min(outcomes, key=["joined", "waiting", "duplicate"].index)]
        for outcome, count in Counter(outcomes).items():
            yield Counted(outcome, count)  # type: ignore[arg-type]
        if found:
            messages, values, labels, ids, receipts = map(list, zip(*found, strict=True))
            yield Matched(messages, for_learner(values), labels, ids, receipts)  # type: ignore[arg-type]
