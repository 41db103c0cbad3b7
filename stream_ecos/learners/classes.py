"""The classes that a model knows, and how a burst of labels that never recur gives its room back."""

import functools
import itertools
import math
import zlib
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.labels import from_json, is_label, to_json

MAX_CLASSES = 10_000
SPARE = 48
"""A model holds so many classes of a single row, and two more for each class that has recurred."""
DROPPED_AT_ONCE = 32
BURST_ROWS = 500
"""A class of a single row belongs to a burst if it came within so many rows of its overflow."""
MOST_REMEMBERED = 16_384

_NO_MARKS = np.zeros(0, np.uint32)


class Span(NamedTuple):
    """The rows of a batch before `stop`, through which no class changes its number."""

    stop: int
    labels: list[Any]
    """The classes by number."""
    dropped: list[int]
    """The numbers of the classes that the network must drop after these rows."""


class Numbering(NamedTuple):
    """What learning a batch of labels will do."""

    targets: np.ndarray
    """Each row's number in its span; NaN for no label."""
    spans: list[Span]
    classes: "Classes"
    """As they will be afterwards."""


def _mark(label: Hashable) -> int:
    return zlib.crc32(ascii(label).encode())


class Classes:
    """Labels, numbered in order of arrival. A model never changes its `Classes`: it takes a changed copy.

    A class is on probation until its second row. When a model that has mostly seen recurring labels holds too
    many on probation, some are dropped, and the rest of that burst follows once it is over. Only a hash of each
    is kept, so that one which does return is accepted at once.
    """

    __slots__ = ("_first_rows", "_marks", "burst_ends", "labels", "settled")

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.labels: list[Any] = list(labels)
        self._first_rows: dict[Hashable, int] = {}
        """For each class on probation, the count of learned rows at its row."""
        self._marks = _NO_MARKS
        self.burst_ends = 0
        """The count of learned rows at which a burst's classes go, or 0."""
        self.settled: dict[Hashable, float]
        """The numbers of the classes that have recurred."""
        self._renumber()

    def _renumber(self) -> None:
        self.settled = {label: n for label, n in self.index.items() if label not in self._first_rows}

    @property
    def index(self) -> dict[Hashable, float]:
        return {label: float(number) for number, label in enumerate(self.labels)}

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.labels, twin.settled, twin._first_rows = (
            self.labels[:],
            dict(self.settled),
            dict(self._first_rows),
        )
        twin._marks, twin.burst_ends = self._marks, self.burst_ends
        return twin

    def without(self, label: Hashable) -> Self:
        twin = self._copy()
        twin._remove({label})
        return twin

    def _remove(self, labels: set[Hashable]) -> None:
        self.labels = [label for label in self.labels if label not in labels]
        self._first_rows = {label: row for label, row in self._first_rows.items() if label not in labels}
        self._renumber()

    def numbering(self, labels: list[Any], learned: int, most: int) -> Numbering:
        """The effect of learning `labels` after so many rows. Raises `InputError`, and changes nothing."""
        try:
            distinct = dict.fromkeys(labels, math.nan)
        except TypeError as error:
            raise InputError(f"a label must be a string, number or bool ({error})") from None
        unsettled = [label for label in distinct if label not in self.settled]
        if any(isinstance(label, float | np.floating) and math.isinf(label) for label in unsettled):
            raise InputError("a label cannot be infinite")
        if not any(map(is_label, unsettled)) and not 0 < self.burst_ends <= learned + len(labels):
            return Numbering(_numbers(labels, self.settled), [Span(len(labels), self.labels, [])], self)

        after, spans, parts, start = self._copy(), [], [], 0
        for stop, label in enumerate(labels, 1):
            if label in after.settled:
                learned += 1
                unwanted = after._burst(learned) if learned == after.burst_ends else None
            elif is_label(label):
                learned += 1
                after._meet(label, learned, most)
                unwanted = after._burst(learned) if learned == after.burst_ends else after._overflow(learned)
            else:
                continue
            if unwanted:
                index = after.index
                parts.append(_numbers(labels[start:stop], index))
                spans.append(Span(stop, after.labels, sorted(int(index[one]) for one in unwanted)))
                after._marks = np.append(after._marks, np.array([*map(_mark, unwanted)], np.uint32))[
                    -MOST_REMEMBERED:
                ]
                after._remove(set(unwanted))
                start = stop
        targets = np.concatenate([*parts, _numbers(labels[start:], after.index)])
        return Numbering(targets, [*spans, Span(len(labels), after.labels, [])], after)

    def meeting(self, label: Hashable, learned: int, most: int) -> "Classes | None":
        """The classes after one row with a label that is not settled. None if that might drop some."""
        if self.burst_ends or len(self._first_rows) >= SPARE:
            return None
        after = self._copy()
        after._meet(label, learned + 1, most)
        return after if after._first_rows or len(after._marks) else _all_settled(*after.labels)

    def _meet(self, label: Any, learned: int, most: int) -> None:
        label = label.item() if isinstance(label, np.generic) else label
        if self._first_rows.pop(label, None):
            self.settled[label] = float(self.labels.index(label))
            return
        if len(self.labels) >= most:
            raise InputError(f"label {label!r} would be one more than the limit of {most:,} classes")
        if len(self._marks) and _mark(label) in self._marks:
            self.settled[label] = float(len(self.labels))
        else:
            self._first_rows[label] = learned
        self.labels.append(label)

    def _overflow(self, learned: int) -> list[Hashable]:
        """The oldest of those on probation, if there are too many. Those from before a burst go last."""
        count = len(self._first_rows)
        excess = count - SPARE - 2 * len(self.settled)
        if excess <= 0 or learned < 3 * count:
            return []
        self.burst_ends = learned + 2 * BURST_ROWS
        recent = [label for label, row in self._first_rows.items() if row > learned - BURST_ROWS]
        wanted = excess + DROPPED_AT_ONCE - 1
        return (recent if len(recent) >= wanted else list(self._first_rows))[:wanted]

    def _burst(self, learned: int) -> list[Hashable]:
        self.burst_ends, overflow = 0, learned - 2 * BURST_ROWS
        return [label for label, row in self._first_rows.items() if abs(row - overflow) < BURST_ROWS]

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        return decoded(self.labels, numbers)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "first_rows": [self._first_rows.get(label, 0) for label in self.labels],
            "burst_ends": self.burst_ends,
            "marks": self._marks,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.labels = list(state["labels"])
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("it names a class twice")
        self._first_rows = {
            label: int(n) for label, n in zip(self.labels, state["first_rows"], strict=True) if n
        }
        self._marks, self.burst_ends = (
            np.array(state["marks"], np.uint32).reshape(-1),
            int(state["burst_ends"]),
        )
        self._renumber()

    def to_state(self) -> dict[str, Any]:
        return self.__getstate__() | {"labels": list(map(to_json, self.labels))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        classes = object.__new__(cls)
        classes.__setstate__(state | {"labels": map(from_json, state["labels"])})
        return classes


NO_CLASSES = Classes()


@functools.lru_cache(maxsize=128, typed=True)
def _all_settled(*labels: Hashable) -> Classes:
    """Thousands of keys' models share one."""
    return Classes(labels)


def _numbers(labels: list[Any], index: dict[Hashable, float]) -> np.ndarray:
    return np.fromiter(map(index.get, labels, itertools.repeat(math.nan)), np.float64, len(labels))


def decoded(labels: list[Any], numbers: np.ndarray) -> np.ndarray:
    """An object array of labels, with None for -1."""
    return np.fromiter([*labels, None], object)[numbers.astype(np.int64)]
