"""A network's changes of shape. The compiled loop stops for them just before it learns the row that needs them."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.rows.cells import CATEGORY_TAG, HUGE, PAYLOAD, TIME_TAG, present
from stream_ecos.secos.allocation import Block, Capacity, round_up
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels.columns import YOUTH
from stream_ecos.secos.kernels.search import FEW
from stream_ecos.secos.kernels.step import CROWDED, MOST_EFFECTS
from stream_ecos.secos.kernels.terms import SCATTER, WAYS

if TYPE_CHECKING:
    from stream_ecos.secos.network import Network

FIRST_NODES = 16
TERM_BYTES = 13_000_000
"""The most that the table of terms may take."""
EFFECT_REACH = 8.0
"""The least reach of an effect, so that those of a field that tells nothing are not scaled up into noise."""
MOST_CURVES = 256
"""A network of more inputs has neither curves nor a hidden layer, which would cost it too much."""

_FEW_COLUMNS, _FIRST_ROOMS_KEPT = 128, 64
_FIRST_ROOMS: dict[Hashable, tuple[Capacity, Block]] = {}

NewInput = tuple[int, int, int]  # its source, part and lane


def make_room(network: "Network", cells: np.ndarray, target: float, n_terms: int, delay: int) -> None:
    """Do all that the row needs. Each test is the kernel's own, so nothing happens sooner in a batch."""
    if network.n_learned or len(cells) > _FEW_COLUMNS or network.capacity.nodes > FEW:
        return _grow(network, cells, target, n_terms, delay)
    # The first row of thousands of keys' networks needs the same room.
    tags = np.where(np.abs(cells) < HUGE, 0, cells.view(np.int64) & ~PAYLOAD).tobytes()
    memory, (*_, start, end) = network.net.memory, network.net.plan.places["edition"]
    needs = tags, 0 if network.capacity.regression else target, n_terms, bool(delay)
    form = network.capacity, bytes(memory[:start]), bytes(memory[end:]), needs
    if known := _FIRST_ROOMS.get(form):
        network.capacity, network.net = known[0], known[1].copy()
    else:
        _grow(network, cells, target, n_terms, delay)
        if len(_FIRST_ROOMS) < _FIRST_ROOMS_KEPT:
            _FIRST_ROOMS[form] = network.capacity, network.net.copy()


def _grow(network: "Network", cells: np.ndarray, target: float, n_terms: int, delay: int) -> None:
    state, room = network.net.state, network.capacity
    n_outputs = int(state["n_outputs"]) if room.regression else max(int(state["n_outputs"]), int(target) + 1)
    new = new_inputs(network.net, cells, n_outputs)
    if state["n_nodes"] == room.nodes < state["max_nodes"]:
        more = (
            min(room.nodes + FIRST_NODES, FEW)
            if room.nodes < FEW
            else 256
            if room.nodes < 256
            else room.nodes * (4 if room.nodes < 4096 else 2)
        )
        room = room._replace(nodes=min(more, int(state["max_nodes"])))
    if n_outputs > room.outputs:
        roomy = round_up(max(n_outputs, room.outputs * 5 // 4), WIDTH)
        room = room._replace(outputs=roomy if n_outputs > 8 else 1 << (n_outputs - 1).bit_length())
    if (n_inputs := int(state["n_inputs"]) + len(new)) > room.inputs:
        room = room._replace(inputs=max(n_inputs, room.inputs * 9 // 8))
    if room.curves and n_inputs - state["n_directions"] > MOST_CURVES:
        room = room._replace(curves=False, units=0)
    n_terms += int(state["n_coded"]) + sum(L.SECONDS <= part <= L.CODE for _, part, _ in new)
    if state["adaptive"] and delay and not room.late:
        room, state["period_end"] = room._replace(late=True), 0
    limit = max(TERM_BYTES // (L.TERM.itemsize + 4 * room.outputs * (L.FORMER + room.late)) // WAYS, 8) * WAYS
    slots = room.terms
    while state["adaptive"] and n_terms and slots < limit and state["n_terms"] + n_terms > CROWDED * slots:
        slots = max(4 * slots if slots < 4096 else 2 * slots, 4 * WAYS)
    state["term_limit"] = limit
    old = network.net
    network.resize(room._replace(terms=min(slots, limit)))
    if len(old.terms) not in (0, network.capacity.terms):
        rehash(old, network.net)
    add_inputs(network.net, new)


def new_inputs(net: Block, cells: np.ndarray, n_outputs: int) -> list[NewInput]:
    """Those for the columns that have their first value, and the effects that new classes bring."""
    state = net.state
    if state["n_sources"] >= len(cells) and not state["n_coded"]:
        return []
    inputs = net.inputs[: state["n_inputs"]]
    known: list[NewInput] = list(
        zip(*(inputs[name].tolist() for name in ("source", "part", "lane")), strict=True)
    )
    fresh = present(cells)
    fresh[inputs["source"][inputs["part"] < L.EFFECT]] = False
    tags, new = (cells.view(np.int64) & ~PAYLOAD).tolist(), []
    parts = {CATEGORY_TAG: [L.CODE], TIME_TAG: [L.SECONDS, L.HOUR, L.WEEKDAY]} if state["adaptive"] else {}
    for column in np.flatnonzero(fresh).tolist():
        new += [(column, part, 0) for part in parts.get(tags[column], [L.NUMBER])]
    lanes = [0] if state["regression"] else range(1, n_outputs if n_outputs <= MOST_EFFECTS else 0)
    coded = [i for i, (_, part, _) in enumerate(known + new) if part in (L.SECONDS, L.CODE)]
    taken = set(known)
    return new + [effect for i in coded for lane in lanes if (effect := (i, L.EFFECT, lane)) not in taken]


def add_inputs(net: Block, new: Sequence[NewInput]) -> None:
    """Append inputs, for which there must be room. The nodes that exist know nothing of them."""
    if not new:
        return
    state = net.state
    first, n_nodes = int(state["n_inputs"]), int(state["n_nodes"])
    added = slice(first, first + len(new))
    inputs, table = net.inputs[added], net.input_table[:, added]
    inputs["source"], inputs["part"], inputs["lane"] = np.array(new).T
    inputs["sentinel"] = inputs["stray"] = math.nan
    table[L.CAP], table[L.RELEVANCE] = math.inf, 1.0
    net.incoming[:n_nodes, added] = math.nan
    if inputs["part"].any():
        codes, derived = inputs["part"] == L.CODE, inputs["part"] >= L.EFFECT
        inputs["kind"][codes], table[L.CAP, codes], table[L.INVERSE, codes] = L.CATEGORY, 1.0, 2.0
        inputs["kind"][derived], table[L.REACH, derived], table[L.INVERSE, derived] = (
            L.NUMERIC,
            EFFECT_REACH,
            10.0,
        )
        inputs["changes"][codes | derived] = YOUTH
        net.incoming[:n_nodes, added][:, derived] = 0.0
        state["ragged"] |= bool(codes.any())
    state["ragged"] |= n_nodes > 0 and new[0][1] < L.EFFECT
    state["n_inputs"], state["settled"] = added.stop, False
    count_inputs(net)
    seed_units(net, added)


def count_inputs(net: Block) -> None:
    state = net.state
    parts = net.inputs["part"][: state["n_inputs"]].tolist()
    sources = net.inputs["source"][: len(parts)].tolist()
    state["n_columns"] = max(
        (s + 1 for s, part in zip(sources, parts, strict=True) if part < L.EFFECT), default=0
    )
    state["n_sources"] = sum(map(parts.count, (L.NUMBER, L.SECONDS, L.CODE)))
    state["n_coded"] = sum(map(parts.count, (L.SECONDS, L.HOUR, L.WEEKDAY, L.CODE)))
    state["n_directions"] = parts.count(L.DIRECTION)
    state["first_direction"] = parts.index(L.DIRECTION) if state["n_directions"] else 0


def seed_units(net: Block, inputs: slice) -> None:
    """Give the hidden layer random weights from these inputs."""
    rows = net.hidden[:, inputs.start * L.CURVE_ROWS : inputs.stop * L.CURVE_ROWS]
    if rows.size:
        size = math.sqrt(1.2 / max(int(net.state["n_inputs"]), 1))
        rows[:] = (np.random.default_rng(inputs.start).random(rows.shape[1:], np.float32) - 0.5) * size


def rehash(old: Block, net: Block) -> None:
    """Put each term in its bucket of the new table. Where too many meet, the most used stay."""
    used = np.flatnonzero(old.terms["uses"] > 0)
    shares = (old.terms["key"][used].view(np.uint64) * SCATTER) >> np.uint64(32)
    buckets = ((shares * np.uint64(len(net.terms) // WAYS)) >> np.uint64(32)).astype(np.int64)
    order = np.lexsort((-old.terms["uses"][used], buckets))
    used, buckets = used[order], buckets[order]
    ways = np.arange(len(used)) - np.searchsorted(buckets, buckets)
    used, slots = used[ways < WAYS], (buckets * WAYS + ways)[ways < WAYS]
    net.terms[:], net.term_weights[:] = 0, 0.0
    net.terms[slots] = old.terms[used]
    rows, outputs = map(min, old.term_weights.shape[1:], net.term_weights.shape[1:])
    net.term_weights[slots, :rows, :outputs] = old.term_weights[used, :rows, :outputs]
    net.state["n_terms"] = len(slots)


def close_up(array: np.ndarray, axis: int, kept: np.ndarray, blank: float = 0) -> None:
    """Move the `kept` entries along an axis to its front, and blank the rest."""
    entries = np.moveaxis(array, axis, 0)
    if len(entries):
        entries[: len(kept)] = entries[kept]
        entries[len(kept) :] = blank


def drop_inputs(net: Block, dropped: np.ndarray) -> None:
    """Remove the inputs that the mask marks, with the effects that they feed, and number the rest down."""
    inputs = net.inputs[: net.state["n_inputs"]]
    effects = inputs["part"] == L.EFFECT
    dropped = dropped.copy()
    dropped[effects] |= dropped[inputs["source"][effects]]
    kept = np.flatnonzero(~dropped)
    inputs["source"][effects] = np.searchsorted(kept, inputs["source"][effects])
    rows = (kept[:, None] * L.CURVE_ROWS + np.arange(L.CURVE_ROWS)).ravel()
    for array, axis, entries in (
        (net.inputs, 0, kept),
        (net.input_table, 1, kept),
        (net.incoming, 1, kept),
        (net.directions[1:], 0, kept),
        (net.lines[1:], 0, kept),
        (net.curves, 0, rows),
        (net.hidden, 1, rows),
    ):
        close_up(array, axis, entries)
    net.state["n_inputs"] = len(kept)
    count_inputs(net)


def drop_column(net: Block, column: int) -> None:
    inputs = net.inputs[: net.state["n_inputs"]]
    dropped = (inputs["source"] == column) & (inputs["part"] < L.EFFECT)
    if dropped.any():
        if net.state["n_directions"] and net.directions[1:][np.flatnonzero(dropped)].any():
            dropped |= inputs["part"] == L.DIRECTION
            net.state["next_review"] = net.state["n_learned"]
        drop_inputs(net, dropped)


def drop_outputs(network: "Network", numbers: Sequence[int]) -> None:
    """Remove these classes and their nodes, number the rest down, and give the room back."""
    net, state = network.net, network.net.state
    kept = np.setdiff1d(np.arange(state["n_outputs"]), numbers)
    staying = np.flatnonzero(np.isin(net.nodes["label"][: state["n_nodes"]], kept))
    for array in (net.nodes, net.incoming, net.outgoing):
        close_up(array, 0, staying)
    labels = net.nodes["label"][: len(staying)]
    labels[:] = np.searchsorted(kept, labels)
    for array, axis in (
        (net.classes, 0),
        (net.outgoing, 1),
        (net.lines, 2),
        (net.curves, 2),
        (net.term_weights, 2),
        (net.readout, 1),
    ):
        close_up(array, axis, kept)
    state["period_end"] = 0
    state["n_nodes"], state["n_outputs"], state["last_label"] = len(staying), len(kept), 0
    inputs = net.inputs[: state["n_inputs"]]
    if min(numbers, default=MOST_EFFECTS) < MOST_EFFECTS:
        drop_inputs(net, inputs["part"] == L.EFFECT)
    room = round_up(len(kept), WIDTH) if len(kept) > 8 else 1 << max(len(kept) - 1, 1).bit_length()
    network.resize(network.capacity._replace(outputs=room))
    state = network.net.state
    state["next_review"] = state["n_learned"]
