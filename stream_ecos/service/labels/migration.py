"""Taking over what waited in a checkpoint of format 1, which held it all in a journal of MessagePack tables."""

import time
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.service.labels import packing
from stream_ecos.service.labels.layout import ANY_DIGEST, ENTRY, UNDATED, UNSAVED, State
from stream_ecos.service.labels.store import WaitingStore
from stream_ecos.service.stages import Key, Label, Partition


class _Entry(msgspec.Struct, array_like=True, gc=False):
    """A row, an early label or, with neither, the memory of a join."""

    time: int
    row: bytes | None = None
    label: Label | None = None
    served: bytes | None = None


def migrate(store: WaitingStore, journal: Iterable[bytes], source: Partition) -> int:
    """Fill an empty store, and return how many labels it knows of.

    An early label's record is not known, so its dead letter would name `source` and the offset -1.
    """
    now = time.time() * 1000
    tables: list[dict[bytes, _Entry | None]] = [{}, {}]
    try:
        for data in journal:
            for joined, changes in msgspec.msgpack.decode(
                data, type=list[tuple[bool, dict[bytes, _Entry | None]]]
            ):
                tables[joined].update(changes)
        waiting, joined_ids = ({name: entry for name, entry in table.items() if entry} for table in tables)
        found = [(*_split(name), entry) for name, entry in (joined_ids | waiting).items()]
        found.sort(key=lambda one: one[2].time if 0 <= one[2].time <= now else UNDATED)
        stored = [_stored(source, *one) for one in found]
    except (msgspec.DecodeError, ValueError, TypeError, LookupError) as error:
        raise Damaged(f"its pending labels are unusable: {error}") from error
    if not found:
        return 0
    keys, ids, old = zip(*found, strict=True)
    states, digests, payloads = zip(*stored, strict=True)
    entries = np.zeros(len(found), ENTRY)
    entries["state"], entries["digest"], entries["file"] = states, digests, UNSAVED
    entries["hash"] = packing.id_hashes(ids, keys) | (entries["state"] == State.EARLY)
    entries["time"] = times = [entry.time if 0 <= entry.time <= now else UNDATED for entry in old]
    positions = np.flatnonzero(entries["state"] != State.JOINED)
    entries["cost"][positions] = packing.costs(packing.lengths(payloads))[positions]
    store.index.adopt(entries, max(set(times) - {UNDATED}, default=-1))
    store.write(positions, [payload for payload in payloads if payload])
    return len(found) - states.count(State.WAITING)


def _split(name: bytes) -> tuple[Key, str]:
    """A name was the key's length or -1, a colon, the key and the id."""
    length, _, rest = name.partition(b":")
    size = max(int(length), 0)
    return None if length == b"-1" else rest[:size], rest[size:].decode()


def _stored(source: Partition, key: Key, id_: str, entry: _Entry) -> tuple[State, Any, bytes]:
    if entry.label is not None:
        label = packing.StoredLabel(*source, -1, key, None, id_, entry.label)
        return State.EARLY, packing.label_digests([entry.label])[0], packing.encode(label)
    if entry.row is None or entry.served is None:
        return State.JOINED, ANY_DIGEST, b""
    row = msgspec.msgpack.decode(entry.row)
    packed = [packing.encode(dict(enumerate(row))) if isinstance(row, list) else entry.row]
    receipt = packing.encode(msgspec.msgpack.decode(entry.served)[1])
    return (
        State.WAITING,
        packing.digests(packed, 1)[0],
        packing.pack_rows(packed, [key], [id_], None, [receipt])[0],
    )
