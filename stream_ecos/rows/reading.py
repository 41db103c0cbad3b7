"""A model's reading of its rows: one at a time or in batches, with the same results."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows.batches import Columns, Row, Values, count_rows, prepare, scan
from stream_ecos.rows.cells import Piece, Terms
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kernels.place import compiled
from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.rows.nesting import flatten
from stream_ecos.rows.state import ReadingState

_VALUES_AT_ONCE = 1 << 14  # of a table, so that they stay in the processor's cache
_CELLS_AT_ONCE = 1 << 20
_NO_HASHES, _NO_AMOUNTS = np.zeros(0, np.int64), np.zeros(0)
_LEARNED = (np.array([False]), np.array([True]))
_ONE_ROW = 1 << at.REASON_BITS
_REASONS = _ONE_ROW - 1


class _RowBuffers(dict[int, Piece]):
    """What one thread needs to read single rows, for any model. It maps a width to the piece that shows them."""

    __slots__ = ("_cells", "place", "scanned", "starts", "terms", "text")

    def __init__(self) -> None:
        self.scanned, self.starts = np.empty(4096, at.VALUE), np.zeros(2, np.int64)
        self.text, self._cells = np.empty(1 << 14, np.uint8), np.empty(MAX_COLUMNS)
        self.terms = Terms(np.zeros(2, np.int64), np.empty(1 << 16, np.int64), np.empty(1 << 16))
        self.place = compiled()[1]

    def __missing__(self, width: int) -> Piece:
        return self.setdefault(width, Piece(0, 1, self._cells[None, :width], self.terms))


_thread = threading.local()


class Reading(ReadingState):
    """Turns raw rows into cells and terms. Only rows that are learned change it, and batching changes nothing.

    `kinds` fixes the kinds of some fields. Names past `max_columns` are left out, and counted. For a network
    that takes no `terms`, text is a category, and sparse names get columns.

    >>> reading = Reading({"store": "category"})
    >>> piece = reading.one({"store": 270, "order": {"sum": "9.5"}, "at": "2026-01-19"}, learn=True)
    >>> reading.kinds
    {'store': 'category', 'at': 'time', 'order.sum': 'number'}
    """

    __slots__ = ()

    def one(self, x: Any, learn: bool = False, flattened: bool = False) -> Piece:
        """Read a row. The piece is valid only until this thread reads another row in this way."""
        try:
            buffers = _thread.buffers
        except AttributeError:
            buffers = _thread.buffers = _RowBuffers()
        known, (term_starts, hashes, amounts) = self._fields, buffers.terms
        piece = buffers[known.width]
        outcome = buffers.place(
            id(x), flattened, buffers.scanned, buffers.starts, buffers.text, _LEARNED[learn], False,
            known.table, self._evidence, self._tally, self._candidates, id(self.texts),
            piece.cells, term_starts, hashes, amounts,
        )  # fmt: skip
        if outcome == _ONE_ROW:
            return piece
        if outcome == at.NOT_FLAT:
            return self.one(flatten(x, known.ignored), learn, True)
        if outcome & at.BEFORE_ROW:
            (piece,) = self._pieces(scan([x]), _LEARNED[learn], 0)
            return piece
        row = Row(buffers.scanned[: buffers.starts[1]], list(x), buffers.text)
        return piece._replace(clear=self._revise(outcome, row))

    def many(self, rows: Any, learned: np.ndarray | None = None) -> Iterator[Piece]:
        """Read a batch, in which `learned` marks the rows that will be learned.

        A batch that is refused is refused by this call. The reading then advances as the pieces are taken.
        """
        count = count_rows(rows)
        if learned is not None and len(learned) != count:
            raise InputError(f"got {count} rows and {len(learned)} labels")
        learned = np.zeros(count, bool) if learned is None else np.ascontiguousarray(learned, bool)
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
            cells = table.numbers[start:]
            return cells if cells.flags.carray else cells.copy()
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
