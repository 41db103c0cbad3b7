"""Rows and labels as the events that the index decides."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from stream_ecos.service.labels import packing
from stream_ecos.service.labels.layout import EVENT, Kind
from stream_ecos.service.labels.packing import StoredLabel
from stream_ecos.service.stages import Key, LateLabels, Rows

_LABEL_BYTES = 40
"""A stored label is charged so much, besides its id and its record."""
_key, _timestamp = attrgetter("key"), attrgetter("timestamp")


def keys_of(value: Rows | LateLabels) -> list[Key]:
    return [value.messages[0].key] * len(value.ids) if value.batch else list(map(_key, value.messages))


def stored_label(value: Rows | LateLabels, i: int) -> StoredLabel:
    label: Any = value.labels[i]
    return StoredLabel.of(value.messages[i], value.ids[i], label, value.batch)


def label_events(late: LateLabels, per_key: bool) -> np.ndarray:
    events = _events(late, late.ids, per_key)
    events["kind"], events["label"], events["cost"] = (
        Kind.LABEL.value,
        packing.label_digests(late.labels),
        _label_costs(late),
    )
    return events


def row_events(rows: Rows, packed: Sequence[bytes], per_key: bool, holding: bool, unsure: bool) -> np.ndarray:
    """An event for each row. `packed` is empty if none is to wait, and `unsure` says that some may be labels.

    If `holding`, every row waits, and each event is followed by one for the row's own label, if any row has one.
    """
    ids = _with_stand_ins(rows) if holding and None in rows.ids else rows.ids
    events = _events(rows, ids, per_key)
    events["kind"] = Kind.ROW.value
    if packed:
        events["row"] = packing.digests(packed, len(packed))
        events["cost"] = packing.row_costs(packed, keys_of(rows), rows.ids)
    if unsure:
        events["unsure"] = [
            label is not None or len(row) == 1 for label, row in zip(rows.labels, rows.values, strict=True)
        ]
    if rows.labels.count(None) < len(ids):
        has_label = [label is not None for label in rows.labels]
        events["label"] = packing.label_digests(rows.labels)
        if holding:
            events = events.repeat(2)
            own = events[1::2]
            own["kind"], own["cost"] = np.where(has_label, Kind.LABEL, Kind.NO_ID), _label_costs(rows)
            own["continues"], own["unsure"] = True, False
        else:
            events["kind"][has_label] = Kind.LABELLED_ROW.value
    if None in ids:
        events["kind"][[id_ is None for id_ in ids]] = Kind.NO_ID.value
    return events


def _with_stand_ins(rows: Rows) -> Sequence[Any]:
    """A row without an id goes by its place in the log."""
    return [
        (message.topic, message.partition, message.offset, i * rows.batch) if id_ is None else id_
        for i, (id_, message) in enumerate(zip(rows.ids, rows.messages, strict=True))
    ]


def _events(value: Rows | LateLabels, ids: Sequence[Any], per_key: bool) -> np.ndarray:
    events = np.zeros(len(ids), EVENT)
    events["hash"] = packing.id_hashes(ids, keys_of(value) if per_key else None)
    if value.batch:
        events["time"], events["continues"][1:] = value.messages[0].timestamp, True
    else:
        events["time"] = list(map(_timestamp, value.messages))
    return events


def _label_costs(value: Rows | LateLabels) -> np.ndarray:
    if value.batch:
        sizes = packing.lengths(
            list(map(packing.encode, zip(value.ids, value.labels, keys_of(value), strict=True)))
        )
    else:
        sizes = np.array([len(message.value or b"") + len(message.key or b"") for message in value.messages])
    return packing.costs(sizes + _LABEL_BYTES)
