"""Each key's recent scores, in one table that is apart from the models and updated a batch at a time.

A key's labelled rows are counted in blocks of `BLOCK_ROWS`. Its scores cover the present block and the one before,
so they need two sets of sums and no rows. A detector's keys count every row, and an anomaly as an error.
"""

import math
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from stream_ecos.learners.tasks import CLASSIFY, DETECT, REGRESS, Task
from stream_ecos.service.metrics.text import key_query, key_text
from stream_ecos.service.stages import Key

BLOCK_ROWS = 100
JUDGED_ROWS = 20
"""With fewer scored rows, a key is not said to be doing badly."""
_STANDARD_ERRORS = 2

_ROWS, _ERROR, _SQUARED_ERROR, _REPEAT_ERROR, _OFFSET, _SQUARED_OFFSET = range(6)
"""The sums. `_REPEAT_ERROR` is that of repeating the last label. Offsets are of labels from the latest one."""
_ENTRY = np.dtype([("labelled", "<i8"), ("last_label", "<f8"), ("sums", "<f8", (2, 6))])
_EMPTY = np.array((0, np.nan, np.zeros((2, 6))), _ENTRY)


class _Judgement(NamedTuple):
    """Each array has one entry for each key."""

    scores: dict[str, np.ndarray]
    badness: np.ndarray
    """From 0 to 1, and comparable between keys."""
    bad: np.ndarray


def _judge_classes(sums: np.ndarray) -> _Judgement:
    """Doing badly is being wrong in a quarter of the rows, and little better than repeating the last label."""
    error, repeat_error = sums[_ERROR] / sums[_ROWS], sums[_REPEAT_ERROR] / sums[_ROWS]
    scores = {"accuracy": 1 - error, "last_label": 1 - repeat_error}
    return _Judgement(scores, error, (error >= 0.25) & (error >= 0.75 * repeat_error))


def _judge_targets(sums: np.ndarray) -> _Judgement:
    """Doing badly is an R² below 0.1. Unlike an error, it does not depend on the key's units."""
    rows, squared = sums[_ROWS], sums[_SQUARED_ERROR]
    spread = sums[_SQUARED_OFFSET] - sums[_OFFSET] ** 2 / rows
    r2 = np.where(spread > 0, 1 - squared / spread, np.nan)
    scores = {"mae": sums[_ERROR] / rows, "rmse": np.sqrt(squared / rows), "r2": r2}
    return _Judgement(scores, 1 - 1 / (2 - r2), r2 < 0.1)


def _judge_flags(sums: np.ndarray) -> _Judgement:
    """Doing badly is having a tenth of the rows flagged, and at least five."""
    share = sums[_ERROR] / sums[_ROWS]
    return _Judgement({"anomaly_share": share}, share, (share >= 0.1) & (sums[_ERROR] >= 5))


_JUDGES: dict[Task, Callable[[np.ndarray], _Judgement]] = {
    CLASSIFY: _judge_classes,
    REGRESS: _judge_targets,
    DETECT: _judge_flags,
}


@dataclass(frozen=True, slots=True)
class KeyCounts:
    total: int
    judged: int
    bad: int


class KeyScores:
    """Any thread may use it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._places: dict[Key, int] = {}
        self._keys: list[Key] = []
        self._table = np.zeros(0, _ENTRY)
        self._lock = threading.Lock()

    def enrol(self, keys: Iterable[Key]) -> None:
        """List these keys, though they may have no label yet."""
        with self._lock:
            self._enrol(keys)

    def add(self, keys: Sequence[Key], errors: np.ndarray, labels: Sequence[Any]) -> np.ndarray:
        """Score labelled rows. Returns the error that repeating its key's last label makes on each."""
        with self._lock, np.errstate(all="ignore"):
            places = self._find(keys)
            order = np.argsort(places, kind="stable")
            firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
            counts, touched = np.diff(firsts, append=len(order)), places[order[firsts]]
            entries = self._table[touched]
            values = _as_numbers(labels)[order]
            previous = np.roll(values, 1)
            previous[firsts] = entries["last_label"]
            repeat_errors = 1.0 * (previous != values) if self._task.has_classes else abs(previous - values)
            _move_origin(entries, values[firsts + counts - 1])
            offsets, errors = values - np.repeat(entries["last_label"], counts), errors[order]
            terms = np.ones(len(order)), errors, errors**2, np.nan_to_num(repeat_errors), offsets, offsets**2
            _add_to_blocks(entries, firsts, counts, terms, known=~np.isnan(errors))
            self._table[touched] = entries
        in_order = np.empty_like(repeat_errors)
        in_order[order] = repeat_errors
        return in_order

    def counts(self) -> KeyCounts:
        with self._lock:
            rows, judgement = self._judge(self._table[: len(self._keys)])
        return KeyCounts(len(rows), int((rows >= JUDGED_ROWS).sum()), int(judgement.bad.sum()))

    def worst(self, limit: int, offset: int = 0) -> list[dict[str, Any]]:
        """Judged keys come first. A key ranks by the badness that its rows prove, so that luck counts little."""
        with self._lock:
            rows, judgement = self._judge(self._table[: len(self._keys)])
            proven = _wilson_lower_bound(np.nan_to_num(judgement.badness), rows)
            return self._summaries(
                np.argsort(-proven - (rows >= JUDGED_ROWS), kind="stable")[offset:][:limit]
            )

    def summary(self, key: Key) -> dict[str, Any] | None:
        with self._lock:
            return self._summaries(np.array([self._places[key]]))[0] if key in self._places else None

    def pack(self, keys: Iterable[Key]) -> list[bytes]:
        """What a checkpoint saves with each key."""
        with self._lock:
            places = self._find(list(keys))
            return self._table[places].view(f"V{_ENTRY.itemsize}").tolist()

    def restore(self, keys: Iterable[Key], packed: Iterable[bytes]) -> None:
        """The inverse of `pack`. A key that was saved without scores starts with none."""
        empty = _EMPTY.tobytes()
        entries = b"".join(entry if len(entry) == len(empty) else empty for entry in packed)
        with self._lock:
            places = self._find(list(keys))
            self._table[places] = np.frombuffer(entries, _ENTRY)

    def forget(self, keys: Iterable[Key]) -> None:
        with self._lock:
            for key in keys:
                if (place := self._places.pop(key, None)) is not None:
                    last = self._keys.pop()
                    if last != key:
                        self._keys[place], self._places[last] = last, place
                        self._table[place] = self._table[len(self._keys)]

    def _enrol(self, keys: Iterable[Key]) -> None:
        if new := dict.fromkeys(filterfalse(self._places.__contains__, keys)):
            start, stop = len(self._keys), len(self._keys) + len(new)
            self._keys += new
            self._places.update(zip(new, range(start, stop), strict=True))
            if stop > len(self._table):
                self._table = np.concatenate([self._table[:start], np.zeros(2 * stop - start, _ENTRY)])
            self._table[start:stop] = _EMPTY

    def _find(self, keys: Sequence[Key]) -> np.ndarray:
        try:
            return np.fromiter(map(self._places.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            self._enrol(keys)
            return self._find(keys)

    def _judge(self, entries: np.ndarray) -> tuple[np.ndarray, _Judgement]:
        with np.errstate(all="ignore"):
            sums = (entries["sums"][:, 0] + entries["sums"][:, 1]).T
            judgement = _JUDGES[self._task](sums)
        return sums[_ROWS], judgement._replace(bad=judgement.bad & (sums[_ROWS] >= JUDGED_ROWS))

    def _summaries(self, places: np.ndarray) -> list[dict[str, Any]]:
        entries = self._table[places]
        rows, judgement = self._judge(entries)
        keys = [self._keys[place] for place in places]
        columns = {
            "key": map(key_text, keys),
            "query": map(key_query, keys),
            "labelled" if self._task.supervised else "answered": entries["labelled"].tolist(),
            "rows": rows.astype(int).tolist(),
            **{name: map(_finite, scores.tolist()) for name, scores in judgement.scores.items()},
            "bad": judgement.bad.tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _finite(score: float) -> float | None:
    return score if math.isfinite(score) else None


def _as_numbers(labels: Sequence[Any]) -> np.ndarray:
    """A label that is text stands as its checksum, which is all that comparing it needs."""
    if str not in set(map(type, labels)):
        return np.array(labels, float)
    numbers = {
        label: zlib.crc32(label.encode()) + 0.5 if type(label) is str else label for label in set(labels)
    }
    return np.fromiter(map(numbers.__getitem__, labels), float, len(labels))


def _move_origin(entries: np.ndarray, last_labels: np.ndarray) -> None:
    """Offsets from a nearby label keep a variance precise, however far the labels lie from zero."""
    step = np.nan_to_num(last_labels - entries["last_label"])[:, None]
    rows, offset, squared = (entries["sums"][..., which] for which in (_ROWS, _OFFSET, _SQUARED_OFFSET))
    squared += step * (rows * step - 2 * offset)
    offset -= rows * step
    entries["last_label"] = last_labels


def _add_to_blocks(
    entries: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    terms: Sequence[np.ndarray],
    known: np.ndarray,
) -> None:
    """The rows come grouped by entry. Each entry's block 0 is the present one, and block 1 the one before."""
    before, sums = entries["labelled"], entries["sums"]
    present = (before + counts - 1) // BLOCK_ROWS
    passed = present - np.maximum(before - 1, 0) // BLOCK_ROWS
    sums[passed == 1, 1] = sums[passed == 1, 0]
    sums[passed > 1, 1] = sums[passed > 0, 0] = 0
    owners = np.repeat(np.arange(len(entries)), counts)
    blocks = present[owners] - (np.arange(len(owners)) + (before - firsts)[owners]) // BLOCK_ROWS
    kept = np.flatnonzero(known & (blocks < 2))
    cells = (2 * owners + blocks)[kept]
    for which, term in enumerate(terms):
        sums[..., which] += np.bincount(cells, term[kept], 2 * len(entries)).reshape(-1, 2)
    before += counts


def _wilson_lower_bound(share: np.ndarray, rows: np.ndarray) -> np.ndarray:
    z = _STANDARD_ERRORS
    return (share * rows + z**2 / 2 - z * np.sqrt(share * (1 - share) * rows + z**2 / 4)) / (rows + z**2)
