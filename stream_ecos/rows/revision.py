"""Changing a reading's fields: new ones, new kinds, and room that is given back."""

import logging
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from stream_ecos.rows.batches import Row
from stream_ecos.rows.fields import KIND_NAMES, Field, Fields, shared
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kernels.evidence import is_abandoned, is_overturned
from stream_ecos.rows.kernels.looks import kind_for
from stream_ecos.rows.kinds import IDENTIFIERS
from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.rows.notes import doubt_about, identifier_note, log

_NO_EVIDENCE = np.zeros((), at.EVIDENCE)


def _order(name: Hashable) -> tuple[int, Any]:
    """Fields that arrive together are sorted, so that the order of keys and columns changes nothing."""
    text = str(name)
    return (0, int(text)) if text.isdecimal() else (1, text)


class Revision:
    """The changes around one row. `finish` gives the new fields and evidence."""

    def __init__(self, fields: Fields, evidence: np.ndarray, tally: np.ndarray) -> None:
        self._fields, self._tally = fields, tally
        self._members: list[Field | None] = list(fields.members)
        self._evidence, self._added = evidence.copy(), list[tuple[int, ...]]()
        self._width, self._declared = fields.width, fields.declared
        self.cleared: list[int] = []

    def add(self, row: Row, mark: int) -> list[int]:
        """Give a field to each name of the row with that mark, while there is room. Returns their numbers."""
        names, marked = list(row.names), np.flatnonzero(row.values["slot"] == mark).tolist()
        new = dict(zip(row.values["name"][marked].tolist(), marked, strict=True)).values()
        room, first = self._tally[at.ROOM], len(self._members)
        for place in sorted(new, key=lambda place: _order(names[place])):
            name, value = names[place], row.values[place]
            field = self._new_field(name, int(value["look"]), name in row.codes)
            if field.origin == at.INFERRED and (doubt := doubt_about(field.name, value, row.text)):
                log.log(logging.INFO if field.kind == at.NUMBER else logging.WARNING, doubt)
            room -= field.kind != at.IGNORE
            if room < 0:
                log.warning("%r is left out, since the model has as many features as it may", name)
                break
            self._members.append(field)
            fits = at.PROVEN if mark == at.RECURRING and field.origin != at.DECLARED else 0
            self._added.append((fits, 0, 0, mark == at.NEWCOMER and field.kind == at.NUMBER, 0, 0, 0))
        return list(range(first, len(self._members)))

    def _new_field(self, name: Any, look: int, is_code: bool) -> Field:
        name = getattr(name, "original", str(name) if isinstance(name, str) else name)
        if self._fields.declared and (kind := self._fields.declared_kind(name)):
            return Field(name, kind, at.DECLARED)
        if type(name) is str and name.lower() in IDENTIFIERS:
            log.info(identifier_note(name))
            return Field(name, at.IGNORE)
        if is_code and look == at.NUMBER:
            return Field(name, at.CATEGORY, at.DECLARED)
        return Field(
            name, at.CATEGORY if look == at.TEXT and not self._tally[at.HAS_TERMS] else kind_for.py_func(look)
        )

    def give_columns(self, numbers: Iterable[int]) -> None:
        """To those of these fields that need one: free columns first, then new ones."""
        free = [column for column, field in enumerate(self._fields.by_column) if field is None][::-1]
        waiting = [
            (f, n) for n in set(numbers) if (f := self._members[n]) and f.column < 0 and f.kind < at.TEXT
        ]
        for field, number in sorted(waiting, key=lambda pair: _order(pair[0].name)):
            if free or self._width < MAX_COLUMNS:
                self._members[number] = field._replace(column=free.pop() if free else self._width)
                self._width = max(self._width, self._members[number].column + 1)  # type: ignore[union-attr]

    def follow_kinds(self) -> None:
        evidence = self._evidence
        for number in np.flatnonzero(evidence["doubt"]).tolist():
            field, record = self._fields.members[number], evidence[number]
            if is_overturned.py_func(record) and record["rival"] in KIND_NAMES:
                kind = int(record["rival"])
                level = logging.WARNING if record["fits"] >= at.PROVEN else logging.INFO
                message = "%r has changed its kind from %s to %s, and is learned afresh"
                log.log(level, message, field.name, KIND_NAMES[field.kind], KIND_NAMES[kind])
                self._tally[at.KIND_CHANGES] += 1
                self._replace(number, Field(field.name, kind))
                evidence[number] = (at.PROVEN, 0, 0, 0, 0, 0, 0)

    def free_room(self, turned_sparse: bool) -> None:
        """Drop the fields that have not recurred and, from a stream that has turned out sparse, its first names."""
        evidence = self._evidence
        unwanted = is_abandoned.py_func(evidence) | (turned_sparse & (evidence["sparse"] > 0))
        freed = np.flatnonzero(unwanted).tolist()
        self.restart(freed)
        if freed:
            field = self._fields.members[freed[-1]]
            self._tally[at.COLUMNS_FREED] += len(freed)
            log.info("%d rare names, such as %r, gave their room back", len(freed), field.name)

    def restart(self, numbers: Iterable[int]) -> None:
        """Drop what is known of these fields. One that was given its kind keeps it."""
        for number in numbers:
            field = self._fields.members[number]
            self._replace(number, field._replace(column=-1) if field.origin == at.DECLARED else None)
            self._evidence[number] = _NO_EVIDENCE

    def declare(self, new: Fields) -> None:
        """Take the kinds that `new` declares. Only a field whose kind changes starts afresh."""
        self._declared = new.declared
        for number, field in enumerate(self._fields.members):
            kind = new.declared_kind(field.name)
            if kind == self._fields.declared_kind(field.name):
                continue
            if kind != field.kind:
                self._replace(number, Field(field.name, kind, at.DECLARED) if kind else None)
                self._evidence[number] = _NO_EVIDENCE
            elif field.origin == at.INFERRED:
                self._members[number] = field._replace(origin=at.DECLARED)

    def _replace(self, number: int, field: Field | None) -> None:
        if (column := self._fields.members[number].column) >= 0 and column not in self.cleared:
            self.cleared.append(column)
        self._members[number] = field

    def finish(self) -> tuple[Fields, np.ndarray]:
        evidence = np.array([*self._evidence.tolist(), *self._added], at.EVIDENCE)
        members = tuple(field for field in self._members if field)
        if len(members) < len(evidence):
            evidence = evidence[[field is not None for field in self._members]]
        return shared(members, self._width, self._declared), evidence
