"""Gathering rows and late labels that take turns, as on a live topic, so that they share the cost of a batch."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_ecos.service.labels.layout import Verdict
from stream_ecos.service.labels.packing import StoredRows
from stream_ecos.service.labels.store import WaitingStore
from stream_ecos.service.stages import Decoded, LateLabels, Matched, Message, Rows, Turns

SHORT_RUN = 12
"""A longer run of rows or of labels is a batch by itself."""
_MOST_RUNS = 512


class Interleaved(NamedTuple):
    """Consecutive records: unlabelled rows of one width, and late labels."""

    rows: Rows
    labels: LateLabels
    messages: list[Message]
    """Of both, in the order in which they came. It may have more, that were rejected."""

    def is_label(self) -> np.ndarray:
        kinds = dict.fromkeys(map(id, self.rows.messages), False) | dict.fromkeys(
            map(id, self.labels.messages), True
        )
        return np.array([kinds[id(message)] for message in self.messages if id(message) in kinds])


def interleave(values: Iterable[Decoded], suits: Callable[[Any], bool]) -> Iterator[Decoded | Interleaved]:
    """Merge the short runs that `suits` allows. It is asked only once all that came before their group is done."""
    group: list[Rows | LateLabels] = []
    shape = None
    for value in values:
        if not isinstance(value, Rows | LateLabels) or value.batch or len(value.ids) > SHORT_RUN:
            yield from _merged(group)
            yield value
            group, shape = [], None
            continue
        own = (value.width, type(value.values)) if isinstance(value, Rows) else shape
        if group and (len(group) >= _MOST_RUNS or shape not in (None, own) or not suits(value)):
            yield from _merged(group)
            group = []
        if group or suits(value):
            group.append(value)
        else:
            yield value
        shape = own
    yield from _merged(group)


def _merged(group: list[Rows | LateLabels]) -> Iterable[Decoded | Interleaved]:
    rows = [value for value in group if isinstance(value, Rows)]
    late = [value for value in group if isinstance(value, LateLabels)]
    if min(len(rows), len(late)) < 2:
        return group
    values = (
        _joined(rows, "values")
        if isinstance(rows[0].values, list)
        else np.concatenate([run.values for run in rows])
    )
    weights = None
    if any(run.weights for run in rows):
        weights = [weight for run in rows for weight in run.weights or [1.0] * len(run.ids)]
    all_rows = Rows(
        _joined(rows, "messages"),
        values,
        _joined(rows, "labels"),
        _joined(rows, "ids"),
        weights,
        width=rows[0].width,
    )
    labels = LateLabels(_joined(late, "messages"), _joined(late, "labels"), _joined(late, "ids"))
    return [Interleaved(all_rows, labels, _joined(group, "messages"))]


def _joined(runs: Iterable[Any], column: str) -> list[Any]:
    return list(chain.from_iterable(getattr(run, column) for run in runs))


def as_turns(
    store: WaitingStore, rows: Rows, late: LateLabels, events: np.ndarray, is_label: np.ndarray
) -> Turns:
    """What the decided events of these rows and labels call for. A row with an early label takes two turns."""
    verdicts, positions = events["verdict"], events["position"]
    matched = verdicts == Verdict.MATCHED.value
    row_events = events[~is_label]
    (kept,) = (row_events["verdict"] == Verdict.KEPT.value).nonzero()
    unstored = dict(zip(row_events["position"][kept].tolist(), kept.tolist(), strict=True))
    on_disk = np.array([p for p in positions[matched & is_label].tolist() if p not in unstored], np.int64)
    stored = zip(*store.rows(on_disk), strict=True) if len(on_disk) else iter(())
    early_labels = iter(store.labels(positions[matched & ~is_label]))
    found: list[tuple[Any, ...]] = []
    order, here, messages, labels, early = [], [], [], [], [False] * len(rows.ids)
    row = label = -1
    for of_label, match, position in zip(
        is_label.tolist(), matched.tolist(), positions.tolist(), strict=True
    ):
        if of_label:
            label += 1
        else:
            order.append(row := row + 1)
        if not match:
            continue
        if of_label:
            message, value, at = late.messages[label], late.labels[label], unstored.get(position, -1)
        else:
            waited, at, early[row] = next(early_labels), row, True
            message, value = waited.message, waited.label
        order.append(~len(found))
        found.append(next(stored) if at < 0 else _as_stored(rows, at))
        here.append(at)
        messages.append(message)
        labels.append(value)
    learnable = (
        _as_one(StoredRows(*zip(*found, strict=True)), messages, labels)
        if found
        else Matched([], [], [], [], [])
    )
    return Turns(replace(rows, early=early), learnable, order, here)


def _as_stored(rows: Rows, i: int) -> tuple[Any, ...]:
    row: Any = rows.values[i]
    weight = rows.weights[i] if rows.weights else None
    return row if type(row) is dict else row.tobytes(), rows.messages[i].key, rows.ids[i], weight, b""


def _as_one(stored: StoredRows, messages: list[Message], labels: list[Any]) -> Matched:
    """The rows with their labels. Should they differ in shape, each vector becomes a mapping."""
    if len(list(groupby(len(row) if type(row) is bytes else 0 for row in stored.values))) > 1:
        named = [
            dict(enumerate(np.frombuffer(row).tolist())) if type(row) is bytes else row
            for row in stored.values
        ]
        stored = stored._replace(values=named)
    return next(stored.matched(messages, labels))
