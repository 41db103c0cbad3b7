"""What a reading knows: its fields, the evidence for changing them, and how all that is copied and saved."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from stream_ecos.rows import fields
from stream_ecos.rows.batches import Row
from stream_ecos.rows.fields import KIND_NAMES, Field, Fields
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kinds import check_kinds
from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.rows.mismatch import check_columns, check_names, mismatch
from stream_ecos.rows.notes import identifier_note, log, misread_notes, unrepeated_notes
from stream_ecos.rows.revision import Revision

_NO_CANDIDATES = np.zeros(0, at.CANDIDATE)
_FIRST_ROWS_KEPT = 32


class ReadingState:
    """All of a `Reading` but its passes over rows."""

    __slots__ = ("_candidates", "_evidence", "_fields", "_first_rows", "_max_columns", "_tally", "texts")

    def __init__(
        self, kinds: Mapping[Any, str] | None = None, max_columns: int = MAX_COLUMNS, terms: bool = True
    ) -> None:
        first = fields.initial(tuple(check_kinds(kinds).items()))
        self._tally, self._candidates = np.zeros(at.TALLY, np.int64), _NO_CANDIDATES
        self._tally[at.HAS_TERMS], self._max_columns = terms, min(max_columns, MAX_COLUMNS)
        self.texts: dict[int, str] = {}
        """The text of the categories learned, by `cells.SHORT_CODE`. The model prunes it."""
        self._first_rows: dict[Hashable, tuple[Fields, bytes]] = {}
        """What each form of first row leads to. Copies share it, since thousands of keys' models start alike."""
        self._adopt(first, np.zeros(len(first.members), at.EVIDENCE))

    def _adopt(self, known: Fields, evidence: np.ndarray) -> None:
        self._fields, self._evidence = known, evidence
        self._tally[at.ROOM] = self._max_columns - known.in_use

    @property
    def max_columns(self) -> int:
        return self._max_columns

    @max_columns.setter
    def max_columns(self, most: int) -> None:
        self._max_columns = min(most, MAX_COLUMNS)
        self._adopt(self._fields, self._evidence)

    @property
    def names(self) -> list[Any]:
        """By column, with None for a free one."""
        return list(self._fields.names)

    @property
    def width(self) -> int:
        return self._fields.width

    @property
    def column_kinds(self) -> list[str | None]:
        return [KIND_NAMES[field.kind] if field else None for field in self._fields.by_column]

    @property
    def kinds(self) -> dict[Any, str]:
        """Of every field, whether it has a column or not."""
        return {field.name: KIND_NAMES[field.kind] for field in self._fields.members}

    @property
    def declared(self) -> dict[str, str]:
        return dict(self._fields.declared)

    @property
    def counts(self) -> dict[str, int]:
        """What has happened since this reading was made or loaded."""
        return dict(zip(at.COUNTS, self._tally[at.KIND_CHANGES :].tolist(), strict=True))

    @property
    def notes(self) -> list[str]:
        """What the user should know of the fields so far."""
        known = self._fields
        identifiers = [f.name for f in known.members if f.kind == at.IGNORE and f.origin == at.INFERRED]
        return [*map(identifier_note, identifiers), *unrepeated_notes(known, self._evidence)]

    @property
    def nbytes(self) -> int:
        """Of what is not shared with other models."""
        return 500 + self._evidence.nbytes + self._candidates.nbytes + 120 * len(self.texts)

    def _prepare(self, reasons: int, row: Row) -> None:
        """Make the changes that a row needs. They cannot alter its answer, since new columns hold nothing yet."""
        if reasons & at.UNKNOWN:
            if not self._tally[at.UNKNOWN_ROWS]:
                log.warning(mismatch(self._fields, row.names))
            self._tally[at.UNKNOWN_ROWS] += 1
        if reasons & at.UNPREPARED:
            slots = row.values["slot"][row.values["look"] != at.MISSING]
            if not len(self._candidates) and (slots == at.STRAY).any():
                self._candidates = np.zeros(at.CANDIDATES, at.CANDIDATE)
            row = row._replace(names=tuple(row.names))
            form = None if self._tally[at.CLOCK] else self._form(row)
            if known := self._first_rows.get(form):
                self._adopt(known[0], np.frombuffer(bytearray(known[1]), at.EVIDENCE))
                return
            revision = Revision(self._fields, self._evidence, self._tally)
            added = revision.add(row, at.NEWCOMER)
            revision.give_columns([*self._fields.table["number"][slots[slots >= 0]].tolist(), *added])
            self._adopt(*revision.finish())
            if form and len(self._first_rows) < _FIRST_ROWS_KEPT:
                self._first_rows[form] = self._fields, self._evidence.tobytes()

    def _form(self, row: Row) -> tuple[Any, ...]:
        """All on which the fields depend that a first row brings."""
        marks = row.values["look"].tobytes(), row.values["slot"].tobytes(), self._evidence.tobytes()
        return self._fields, self._max_columns, row.names, tuple(row.codes), marks

    def _revise(self, reasons: int, row: Row) -> tuple[int, ...]:
        """Make the changes that a row has given the last evidence for. Returns the columns to clear."""
        for note in unrepeated_notes(self._fields, self._evidence) if reasons & at.NEVER_REPEATS else ():
            log.warning(note)
        for note in misread_notes(row.values, row.names, row.text) if reasons & at.WARN else ():
            log.warning(note)
        revision = Revision(self._fields, self._evidence, self._tally)
        revision.follow_kinds()
        revision.free_room(bool(reasons & at.TURNED_SPARSE))
        revision.add(row, at.RECURRING)
        self._adopt(*revision.finish())
        return tuple(revision.cleared)

    def forget(self, name: Hashable) -> list[int] | None:
        """Drop a field, and all that is nested under it. Returns the columns to clear; None if none is known."""
        text, members = str(name), enumerate(self._fields.members)
        if not (numbers := [n for n, field in members if f"{field.name}.".startswith(f"{text}.")]):
            return None
        revision = Revision(self._fields, self._evidence, self._tally)
        revision.restart(numbers)
        self._adopt(*revision.finish())
        return revision.cleared

    def declare(self, kinds: Mapping[Any, str] | None) -> list[int]:
        """Put `kinds` in the place of those given before. Returns the columns to clear."""
        revision = Revision(self._fields, self._evidence, self._tally)
        revision.declare(fields.initial(tuple(check_kinds(kinds).items())))
        self._adopt(*revision.finish())
        return revision.cleared

    def _expects_names(self) -> bool:
        return self._tally[at.CROWDING] < at.SPARSE and bool(np.count_nonzero(self._evidence["fits"]))

    def check_known(self, x: Any) -> None:
        """Refuse a row that has names, but none that the model knows. A model of sparse names takes any."""
        if self._expects_names():
            check_names(self._fields, x)

    def check_fits(self, rows: Any) -> None:
        """Refuse an array or frame that cannot be meant for these features."""
        if type(rows) is not list and self._expects_names():
            check_columns(self._fields, rows)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin._fields, twin._max_columns, twin.texts = self._fields, self._max_columns, self.texts.copy()
        twin._evidence, twin._tally = (
            np.frombuffer(bytearray(self._evidence), at.EVIDENCE),
            self._tally.copy(),
        )
        twin._first_rows = self._first_rows
        twin._candidates = self._candidates.copy() if len(self._candidates) else _NO_CANDIDATES
        return twin

    def to_state(self) -> dict[str, Any]:
        clock, crowding, _, terms = self._tally[: at.KIND_CHANGES].tolist()
        evidence = np.frombuffer(bytearray(self._evidence), at.EVIDENCE)
        evidence["freshness"] = 0  # It only leads to a warning, and depends on when the texts were pruned.
        state = {"fields": self._fields.saved, "clock": clock, "crowding": crowding, "terms": bool(terms)}
        state |= {"max_columns": self._max_columns, "evidence": evidence.view(np.int64)}
        if len(self._candidates):
            state["candidates"] = self._candidates.view(np.int64).copy()
        if self.texts:
            state["texts"] = sorted(map(list, self.texts.items()))
        return state

    __getstate__ = to_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        known = fields.load(state["fields"])
        evidence = np.array(state["evidence"], np.int64).view(at.EVIDENCE)
        self._candidates, self._first_rows = _NO_CANDIDATES, {}
        if "candidates" in state:
            self._candidates = (
                np.array(state["candidates"], np.int64).view(at.CANDIDATE).reshape(at.CANDIDATES)
            )
        if evidence.shape != (len(known.members),):
            raise ValueError("its evidence does not match its fields")
        self._tally = np.array(
            [state["clock"], state["crowding"], 0, state["terms"], 0, 0, 0, 0, 0], np.int64
        )
        self._max_columns = min(int(state["max_columns"]), MAX_COLUMNS)
        self.texts = {int(code): str(text) for code, text in state.get("texts", ())}
        self._adopt(known, evidence)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        reading = object.__new__(cls)
        reading.__setstate__(state)
        return reading

    @classmethod
    def from_format_1(
        cls,
        names: Sequence[Hashable],
        categorical: Sequence[bool],
        texts: Mapping[int, str],
        terms: bool = True,
    ) -> Self:
        """The reading of a model from release 0.1, to which times were seconds and all text was a category."""
        reading = cls(terms=terms)
        members = tuple(
            Field(name, at.CATEGORY if is_category else at.NUMBER, at.FORMAT_1, column)
            for column, (name, is_category) in enumerate(zip(names, categorical, strict=True))
        )
        known = fields.shared(members, len(members), ())
        reading._adopt(known, np.frombuffer(bytearray(known.settled), at.EVIDENCE))
        reading.texts = dict(texts)
        return reading
