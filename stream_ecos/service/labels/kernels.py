"""The join's rules for one row or label after another, and the passes over its whole index.

`slots` is a hash table with linear probing. A slot holds the position of an entry plus one, or 0 if it is empty.
"""

import numpy as np

from stream_ecos.machine import cached_kernel
from stream_ecos.service.labels.layout import (
    ANY_DIGEST,
    CLOCK,
    COSTS,
    COUNT,
    REPLACED,
    REUSED,
    UNDATED,
    UNSAVED,
    Kind,
    State,
    Verdict,
)

Array = np.ndarray
LABEL_BIT = np.uint64(1)
RANKS = 2**16
_GONE, _WAITING, _EARLY, _HELD, _JOINED, _DEFAULTED, _EXPIRED, _DROPPED = map(int, State)
_NO_ID, _ROW, _LABEL, _LABELLED_ROW = map(int, Kind)
_PASSED, _KEPT, _MATCHED, _HOLDS, _REPEATED, _CONFLICTING, _TOO_LATE, _ROW_DROPPED, _UNDECIDED = map(
    int, Verdict
)


@cached_kernel
def _slot(entries: Array, slots: Array, hash_: np.uint64) -> int:
    """The slot that has this hash, or else the one that it would take."""
    slot = np.int64((hash_ >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
    while slots[slot] and entries[slots[slot] - 1]["hash"] != hash_:
        slot = slot + 1 if slot + 1 < len(slots) else np.int64(0)
    return int(slot)


@cached_kernel
def _find(entries: Array, slots: Array, hash_: np.uint64) -> int:
    position = np.int64(slots[_slot(entries, slots, hash_)]) - 1
    return int(position) if position >= 0 and entries[position]["state"] != _GONE else -1


@cached_kernel
def _change(entries: Array, tally: Array, position: int, state: int, cost: int) -> None:
    entry = entries[position]
    tally[entry["state"]] -= 1
    tally[COSTS + entry["state"]] -= entry["cost"]
    entry["state"], entry["cost"], entry["file"] = state, cost, UNSAVED
    tally[state] += 1
    tally[COSTS + state] += cost


@cached_kernel
def _add(
    entries: Array,
    slots: Array,
    tally: Array,
    hash_: np.uint64,
    time: int,
    state: int,
    cost: int,
    digest: int,
) -> int:
    position = tally[COUNT]
    slots[_slot(entries, slots, hash_)] = position + 1
    entry = entries[position]
    entry["hash"], entry["digest"], entry["time"] = hash_, digest, tally[CLOCK] if time >= 0 else UNDATED
    entry["place"], entry["length"], entry["state"], entry["cost"], entry["file"] = 0, 0, state, cost, UNSAVED
    tally[COUNT] += 1
    tally[state] += 1
    tally[COSTS + state] += cost
    return int(position)


@cached_kernel
def date(entries: Array, tally: Array, time: int) -> None:
    """Give `time` to the newest entries, as far back as they have none."""
    position = tally[COUNT] - 1
    while position >= 0 and entries[position]["time"] == UNDATED:
        entries[position]["time"], entries[position]["file"] = time, UNSAVED
        position -= 1


@cached_kernel
def offer(
    entries: Array,
    slots: Array,
    tally: Array,
    events: Array,
    start: int,
    due: int,
    limits: tuple[int, int, int, int],
    memory: int,
    holding: bool,
) -> int:
    """Decide the events from `start`. Returns the first that is left, because the caller must act before it.

    That is when its record's time is `due`, when one of the `limits` has been passed, or when it is UNDECIDED.
    A joined id is free again after `memory`. If `holding`, a label waits beside its row instead of ending it.
    """
    max_cost, max_stored, max_remembered, max_entries = limits
    for i in range(start, len(events)):
        event = events[i]
        stored = tally[_WAITING] + tally[_EARLY] + tally[_HELD]
        known = tally[COUNT] - tally[_GONE]
        cost = tally[COSTS + _WAITING] + tally[COSTS + _EARLY] + tally[COSTS + _HELD]
        full = (
            cost > max_cost or stored > max_stored or known - stored > max_remembered or known > max_entries
        )
        if i > start and not event["continues"] and (event["time"] >= due or full):
            return i
        kind, time, hash_ = event["kind"], event["time"], event["hash"]
        event["verdict"], event["position"], event["displaced"] = _PASSED, -1, -1
        if not known and kind != _ROW and kind != _LABEL:
            continue
        if time >= 0:
            tally[CLOCK] = max(tally[CLOCK], time)
            date(entries, tally, tally[CLOCK])
        if kind == _NO_ID:
            continue

        row = _find(entries, slots, hash_)
        label = _find(entries, slots, hash_ | LABEL_BIT) if tally[_EARLY] + tally[_HELD] else -1
        state = entries[row]["state"] if row >= 0 else _GONE
        learned = state in (_JOINED, _DEFAULTED) and tally[CLOCK] - entries[row]["time"] <= memory

        if event["unsure"] and (state == _WAITING or learned):
            event["verdict"], event["position"] = _UNDECIDED, row
            return i
        if kind == _ROW:
            differs = row >= 0 and entries[row]["digest"] not in (event["row"], np.uint16(ANY_DIGEST))
            if learned and not differs:
                continue
            tally[REPLACED] += differs and state == _WAITING
            tally[REUSED] += learned
            if row >= 0:
                _change(entries, tally, row, _GONE, 0)
            if label >= 0 and not holding:
                _change(entries, tally, label, _GONE, 0)
                _add(entries, slots, tally, hash_, time, _JOINED, entries[label]["digest"], event["row"])
                event["verdict"], event["position"] = _MATCHED, label
            else:
                if label >= 0:
                    _change(entries, tally, label, _HELD, entries[label]["cost"])
                added = _add(entries, slots, tally, hash_, time, _WAITING, event["cost"], event["row"])
                event["verdict"], event["position"] = _KEPT, added
        elif kind != _LABEL:  # a row with its own label, which nothing that waits may repeat
            if state == _WAITING:
                _change(entries, tally, row, _JOINED, event["label"])
            elif label >= 0:
                if row >= 0:
                    _change(entries, tally, row, _GONE, 0)
                _add(entries, slots, tally, hash_, time, _JOINED, event["label"], ANY_DIGEST)
            event["displaced"] = label
        elif state == _WAITING and not holding:
            _change(entries, tally, row, _JOINED, event["label"])
            event["verdict"], event["position"], event["displaced"] = _MATCHED, row, label
        elif state == _DROPPED:
            event["verdict"], event["position"] = _ROW_DROPPED, row
        elif state == _EXPIRED or (learned and state == _DEFAULTED):
            event["verdict"], event["position"] = _TOO_LATE, row
        elif learned:
            event["verdict"] = _REPEATED if entries[row]["cost"] == event["label"] else _CONFLICTING
            # This label may be for a new row of the same id. That row must not wait for the next one's label.
            entries[row]["digest"], entries[row]["file"] = ANY_DIGEST, UNSAVED
        elif label >= 0 and not holding:
            event["verdict"] = _REPEATED if entries[label]["digest"] == event["label"] else _CONFLICTING
        else:
            waits = _HELD if state == _WAITING else _EARLY
            added = _add(entries, slots, tally, hash_ | LABEL_BIT, time, waits, event["cost"], event["label"])
            event["verdict"] = _HOLDS if state == _WAITING else _KEPT
            event["position"], event["displaced"] = added, label
        if event["displaced"] >= 0:
            _change(entries, tally, label, _GONE, 0)
    return len(events)


@cached_kernel
def retire(entries: Array, tally: Array, positions: Array, state: int, digests: Array) -> None:
    for i in range(len(positions)):
        _change(entries, tally, positions[i], state, digests[i])


@cached_kernel
def labels_of(entries: Array, slots: Array, rows: Array) -> Array:
    """The position of the label that is held for each of these rows, or -1."""
    found = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        found[i] = _find(entries, slots, entries[rows[i]]["hash"] | LABEL_BIT)
    return found


@cached_kernel
def fill(entries: Array, slots: Array) -> None:
    """Enter the entries into an empty table."""
    for position in range(len(entries)):
        if entries[position]["state"] != _GONE:
            slots[_slot(entries, slots, entries[position]["hash"])] = position + 1


@cached_kernel
def thin(entries: Array, state: int, cost: int, count: int) -> Array:
    """The entries in `state` of the highest rank: enough of them to free both `cost` and `count`.

    An entry's rank is some bits of its hash, so those that remain are a uniform sample.
    """
    costs, counts = np.zeros(RANKS, np.int64), np.zeros(RANKS, np.int64)
    for entry in entries:
        if entry["state"] == state:
            rank = np.int64(entry["hash"] >> np.uint64(1)) & (RANKS - 1)
            costs[rank] += entry["cost"]
            counts[rank] += 1
    lowest, chosen = RANKS, 0
    while lowest > 0 and (cost > 0 or chosen < count):
        lowest -= 1
        cost -= costs[lowest]
        chosen += counts[lowest]
    positions, at = np.empty(chosen, np.int64), 0
    for position in range(len(entries)):
        entry = entries[position]
        if entry["state"] == state and np.int64(entry["hash"] >> np.uint64(1)) & (RANKS - 1) >= lowest:
            positions[at] = position
            at += 1
    return positions


@cached_kernel
def stored_bytes(entries: Array, starts: Array) -> Array:
    """How much is still needed of each part of the log, given where the parts start."""
    needed, part = np.zeros(len(starts) - 1, np.int64), 0
    for entry in entries:
        if _WAITING <= entry["state"] <= _HELD:
            if not starts[part] <= entry["place"] < starts[part + 1]:
                part = int(np.searchsorted(starts, entry["place"], side="right")) - 1
            needed[part] += entry["length"]
    return needed
