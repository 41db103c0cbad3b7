"""A model's reading of its rows: which fields it knows, their kinds, and the evidence for changing them."""

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows import fields
from stream_ecos.rows.batches import Columns, Row, Values, count_rows, prepare, scan
from stream_ecos.rows.cells import Piece, Terms
from stream_ecos.rows.fields import KIND_NAMES, Field, Fields
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kernels.place import compiled
from stream_ecos.rows.kinds import check_kinds
from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.rows.mismatch import check_columns, check_names, mismatch
from stream_ecos.rows.nesting import flatten
from stream_ecos.rows.notes import identifier_note, log, misread_notes, unrepeated_notes
from stream_ecos.rows.revision import Revision

_VALUES_AT_ONCE = 1 << 14  # of a table, so that they stay in the processor's cache
_CELLS_AT_ONCE = 1 << 20
_NO_CANDIDATES = np.zeros(0, at.CANDIDATE)
_NO_HASHES, _NO_AMOUNTS = np.zeros(0, np.int64), np.zeros(0)
_LEARNED = (np.array([False]), np.array([True]))
_ONE_ROW = 1 << at.REASON_BITS
_REASONS = _ONE_ROW - 1


class _RowBuffers:
    """What one thread needs to read single rows, for any model."""

    def __init__(self) -> None:
        self.values, self.starts, self.text = (
            np.empty(4096, at.VALUE),
            np.zeros(2, np.int64),
            np.empty(1 << 14, np.uint8),
        )
        self.terms = Terms(np.zeros(2, np.int64), np.empty(1 << 15, np.int64), np.empty(1 << 15))
        self.place = compiled()[1]
        self._cells = np.empty(MAX_COLUMNS)
        self.pieces: dict[int, Piece] = {}

    def piece(self, width: int) -> Piece:
        return self.pieces.setdefault(width, Piece(0, 1, self._cells[None, :width], self.terms))


_thread = threading.local()


def _row_buffers() -> _RowBuffers:
    _thread.buffers = _RowBuffers()
    return _thread.buffers


class Reading:
    """Turns raw rows into cells and terms. Only rows that are learned change it, and batching changes nothing.

    `kinds` fixes the kinds of some fields. Names past `max_columns` are left out, and counted. For a network
    that takes no `terms`, text is a category, and sparse names get columns.

    >>> reading = Reading({"store": "category"})
    >>> piece = reading.one({"store": 270, "order": {"sum": "9.5"}, "at": "2026-01-19"}, learn=True)
    >>> reading.kinds
    {'store': 'category', 'at': 'time', 'order.sum': 'number'}
    """

    __slots__ = ("_candidates", "_evidence", "_fields", "_max_columns", "_tally", "texts")

    def __init__(
        self, kinds: Mapping[Any, str] | None = None, max_columns: int = MAX_COLUMNS, terms: bool = True
    ) -> None:
        first = fields.initial(tuple(check_kinds(kinds).items()))
        self._tally, self._candidates = np.zeros(at.TALLY, np.int64), _NO_CANDIDATES
        self._tally[at.HAS_TERMS], self._max_columns = terms, min(max_columns, MAX_COLUMNS)
        self.texts: dict[int, str] = {}
        """The text of the categories learned, by `cells.SHORT_CODE`. The model prunes it."""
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

    def one(self, x: Any, learn: bool = False) -> Piece:
        """Read a row. The piece is valid only until this thread reads another row in this way."""
        try:
            buffers = _thread.buffers
        except AttributeError:
            buffers = _row_buffers()
        known, terms = self._fields, buffers.terms
        piece = buffers.pieces.get(known.width) or buffers.piece(known.width)
        flattened = False
        while True:
            outcome = buffers.place(
                id(x), flattened, buffers.values, buffers.starts, buffers.text, _LEARNED[learn], False,
                known.table, self._evidence, self._tally, self._candidates, id(self.texts),
                piece[2], terms[0], terms[1], terms[2],
            )  # fmt: skip
            if outcome == _ONE_ROW:
                return piece
            if outcome != at.NOT_FLAT or flattened:
                break
            x, flattened = flatten(x, known.ignored), True
        if outcome & at.BEFORE_ROW:
            (piece,) = self._pieces(scan([x]), _LEARNED[learn], 0)
            return piece
        row = Row(buffers.values[: buffers.starts[1]], list(x), buffers.text)
        return piece._replace(clear=self._revise(outcome, row))

    def many(self, rows: Any, learned: np.ndarray | None = None) -> Iterator[Piece]:
        """Read a batch, in which `learned` marks the rows that will be learned.

        A batch that is refused is refused by this call. The reading then advances as the pieces are taken.
        """
        count = count_rows(rows)
        if learned is not None and len(learned) != count:
            raise InputError(f"got {count} rows and {len(learned)} labels")
        learned = np.zeros(count, bool) if learned is None else np.require(learned, bool, ["C", "W"])
        batch = prepare(rows, self._fields.ignored)
        return (
            self._table_pieces(batch, learned)
            if isinstance(batch, Columns)
            else self._pieces(batch, learned, 0)
        )

    def _table_pieces(self, table: Columns, learned: np.ndarray) -> Iterator[Piece]:
        start, count = 0, len(learned)
        while start < count:
            if table.only_numbers and (cells := self._as_they_are(table, start, learned)) is not None:
                self._tally[at.CLOCK] += np.count_nonzero(learned[start:])
                yield Piece(
                    start, count, cells, Terms(np.zeros(len(cells) + 1, np.int64), _NO_HASHES, _NO_AMOUNTS)
                )
                return
            stop = min(count, start + 1 + _VALUES_AT_ONCE // (len(table.names) or 1))
            yield from self._pieces(table.values(start, stop), learned[start:stop], start)
            start = stop

    def _as_they_are(self, table: Columns, start: int, learned: np.ndarray) -> np.ndarray | None:
        """The rest of a table of numbers as cells, if reading it would change nothing but the clock."""
        known = self._fields
        if not known.only_numbers or len(table.names) != known.width:
            return None
        if (self._evidence.tobytes() != known.settled or self._tally[at.CROWDING]) and learned.any():
            return None
        if table.names == known.names:
            return np.require(table.numbers[start:], requirements=["C", "W", "A"])
        positions = dict(zip(table.names, range(known.width), strict=True))
        if positions.keys() != set(known.names):
            return None
        return np.ascontiguousarray(
            table.numbers[start:].take([positions[name] for name in known.names], axis=1)
        )

    def _pieces(self, batch: Values, learned: np.ndarray, offset: int) -> Iterator[Piece]:
        values, starts, place = batch.values, batch.starts, compiled()[1]
        start, prepared, room = 0, False, min(len(values) + 2 * len(batch.text), 1 << 16)
        while start < len(learned):
            known = self._fields
            cells = np.empty(
                (min(len(learned) - start, 1 + _CELLS_AT_ONCE // (known.width or 1)), known.width)
            )
            terms = Terms(np.zeros(len(cells) + 1, np.int64), np.empty(room, np.int64), np.empty(room))
            outcome = place(
                0, True, values, starts[start:], batch.text, learned[start:], prepared,
                known.table, self._evidence, self._tally, self._candidates, id(self.texts),
                cells, *terms,
            )  # fmt: skip
            done, reasons = outcome >> at.REASON_BITS, outcome & _REASONS
            stop = start + done
            clear = (
                self._revise(reasons, batch.row(stop - 1)) if reasons and not reasons & at.BEFORE_ROW else ()
            )
            if done:
                terms = Terms(terms.starts[: done + 1], terms.hashes, terms.amounts)
                yield Piece(offset + start, offset + stop, cells[:done], terms, clear)
                start, prepared = stop, False
            if reasons & at.NO_ROOM:
                room *= 1 if done else 4
            elif reasons & at.BEFORE_ROW:
                self._prepare(reasons, batch.row(stop))
                prepared = True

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
            revision = Revision(self._fields, self._evidence, self._tally)
            added = revision.add(row, at.NEWCOMER)
            revision.give_columns([*self._fields.table["number"][slots[slots >= 0]].tolist(), *added])
            self._adopt(*revision.finish())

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
        self._candidates = _NO_CANDIDATES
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
