"""Distances from a row to every node, and the nearest few."""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import grid
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    BY_NODE,
    BY_SLOT,
    CAP,
    DENOMINATOR,
    DISTANCE,
    SCALE,
    SPARE,
    TILE,
    VALUE,
    Net,
    Work,
)

FEW = 48
"""So few nodes are measured one by one, and need no tiles."""


@kernel
def gap(weight: Any, value: Any, cap: Any, absent: Any) -> Any:
    """|weight - value|, at most `cap` (1 for categories), and `absent` where either is missing."""
    difference = v.magnitude(weight - value)
    return v.if_nan(difference, absent, v.minimum(difference, cap))


@kernel
def true_distance(net: Net, work: Work, node: int) -> float:
    row, parts = work.per_input, v.splat(0.0)
    for i in range(0, net.state.n_inputs, WIDTH):
        cap, absent = v.load(net.input_table, (CAP, i)), v.load(row, (ABSENT, i))
        gaps = gap(v.load(net.incoming, (node, i)), v.load(row, (VALUE, i)), cap, absent)
        parts = v.fma(gaps, v.load(row, (SCALE, i)), parts)
    return v.total(parts)


@kernel
def place(net: Net, node: int) -> None:
    """Copy a new or changed node to where the search reads it."""
    net.births[0, node] = v.stamp(net.nodes[node].born)
    if not len(net.tiles):
        return
    if grid.in_use(net):
        grid.place(net, node)
        return
    slot = node
    if len(net.slot_of):
        if net.slot_of[node] < 0:
            net.slot_of[node] = net.node_of[0]
            net.node_of[0] += 1
            net.node_of[net.node_of[0]] = node
        slot = net.slot_of[node]
    tile, lane = slot >> 6, slot & (TILE - 1)
    node_total = 0.0
    for i in range(net.state.n_inputs):
        weight = net.incoming[node, i]
        net.tiles[tile, i + 1, lane] = weight
        node_total += weight
    net.tiles[tile, 0, lane] = node_total


@kernel
def _scan(net: Net, work: Work, n_tiles: int, sign: float, out: int) -> None:
    """distances[out, slot] = sum over the row's features of scale * |weight - sign * value|."""
    recall, tiles, row = work.recall, net.tiles, work.per_input
    backwards, ragged, n_present = recall.backwards, net.state.ragged or sign < 0, recall.n_present
    n_present = net.state.n_inputs if net.state.adaptive else n_present
    for step in range(n_tiles):
        tile = n_tiles - 1 - step if backwards else step
        a = b = c = d = v.splat(0.0)
        if ragged:
            for position in range(n_present):
                i = work.present[position]
                x, scale = v.splat(row[VALUE, i] * np.float32(sign)), row[SCALE, i]
                cap, absent = net.input_table[CAP, i], row[ABSENT, i]
                a = v.fma(gap(v.load(tiles, (tile, i + 1, 0)), x, cap, absent), scale, a)
                b = v.fma(gap(v.load(tiles, (tile, i + 1, 16)), x, cap, absent), scale, b)
                c = v.fma(gap(v.load(tiles, (tile, i + 1, 32)), x, cap, absent), scale, c)
                d = v.fma(gap(v.load(tiles, (tile, i + 1, 48)), x, cap, absent), scale, d)
        else:
            for position in range(n_present):
                i = work.present[position]
                x, scale = v.splat(row[VALUE, i]), row[SCALE, i]
                a = v.fma(v.magnitude(x - v.load(tiles, (tile, i + 1, 0))), scale, a)
                b = v.fma(v.magnitude(x - v.load(tiles, (tile, i + 1, 16))), scale, b)
                c = v.fma(v.magnitude(x - v.load(tiles, (tile, i + 1, 32))), scale, c)
                d = v.fma(v.magnitude(x - v.load(tiles, (tile, i + 1, 48))), scale, d)
        v.store(work.distances, (out, tile * TILE), a)
        v.store(work.distances, (out, tile * TILE + 16), b)
        v.store(work.distances, (out, tile * TILE + 32), c)
        v.store(work.distances, (out, tile * TILE + 48), d)


@kernel
def measure(net: Net, work: Work, known: np.ndarray, row: int, delay: int) -> None:
    """Fill `distances[BY_NODE]` for the encoded row.

    Adaptive rules: sum(scale * |w - x|). The paper's Eq. 2: sum |w - x| / sum |w + x|, with 0 / 0 = 0. When no
    value is negative or missing, that denominator is the node's total plus the row's.
    Nodes that were born while the row's label was on its way, up to half of them, are out of reach.
    Each scan runs the other way, and so starts on the tiles that are still in the processor's cache.
    """
    state, recall, distances = net.state, work.recall, work.distances
    shared = len(net.slot_of) > 0
    n_slots = net.node_of[0] if shared else state.n_nodes
    n_tiles = (n_slots + TILE - 1) >> 6
    out = BY_SLOT if shared else BY_NODE
    plain = state.adaptive or not (
        state.ragged or state.signed or recall.negative or recall.n_present < state.n_inputs
    )
    for turn in range(1 if plain else 2):
        recall.backwards ^= 1
        if state.adaptive and state.n_nodes <= FEW:
            for node in range(state.n_nodes):
                distances[BY_NODE, node] = true_distance(net, work, node)
        elif grid.in_use(net):
            grid.scan(net, work)
        else:
            _scan(net, work, n_tiles, 1.0 - 2 * turn, DENOMINATOR if turn else out)
    if not state.adaptive:
        for slot in range(0, n_slots, WIDTH):
            if plain:
                below = v.load(net.tiles, (slot >> 6, 0, slot & (TILE - 1))) + recall.input_total
            else:
                below = v.load(distances, (DENOMINATOR, slot))
            v.store(distances, (out, slot), v.load(distances, (out, slot)) / v.maximum(below, 1e-30))
    if shared:
        for node in range(0, known.shape[1], WIDTH):
            v.store(distances, (BY_NODE, node), v.load(known, (row, node)))
        for slot in range(n_slots):
            distances[BY_NODE, net.node_of[slot + 1]] = distances[BY_SLOT, slot]
    if delay:
        since = v.stamp(
            state.n_learned
            - min(
                2 * delay,
                state.n_learned - state.period_start,
                state.n_nodes // 2,
            )
        )
        for node in range(0, state.n_nodes, WIDTH):
            born = v.load(net.births, (0, node))
            v.store(
                distances,
                (BY_NODE, node),
                v.if_since(born, since, math.inf, v.load(distances, (BY_NODE, node))),
            )
    for node in range(state.n_nodes, (state.n_nodes + TILE - 1) & -TILE, WIDTH):
        v.store(distances, (BY_NODE, node), v.splat(math.inf))


@kernel
def _bound(work: Work, n_nodes: int, wanted: int) -> Any:
    """A distance within which lie the `wanted` nearest nodes, and about 0.4 times as many more.

    The nodes fall into 32 groups by number. The k-th smallest of the groups' minima is such a bound.
    """
    distances, near = work.distances, work.per_active
    low = high = v.splat(math.inf)
    for node in range(0, n_nodes, TILE):
        low = v.minimum(
            v.minimum(v.load(distances, (BY_NODE, node)), v.load(distances, (BY_NODE, node + 32))), low
        )
        high = v.minimum(
            v.minimum(v.load(distances, (BY_NODE, node + 16)), v.load(distances, (BY_NODE, node + 48))), high
        )
    v.store(near, (SPARE, 0), low)
    v.store(near, (SPARE, WIDTH), high)
    low_rank = high_rank = v.splat(0.0)
    for lane in range(WIDTH):
        one, other = near[SPARE, lane], near[SPARE, WIDTH + lane]
        low_rank += v.if_less(one, low, 1.0, 0.0) + v.if_less(other, low, 1.0, 0.0)
        high_rank += v.if_less(one, high, 1.0, 0.0) + v.if_less(other, high, 1.0, 0.0)
    bound = v.largest(
        v.maximum(v.if_less(low_rank, wanted, low, 0.0), v.if_less(high_rank, wanted, high, 0.0))
    )
    return min(bound, np.float32(3e38))


@kernel
def _list_candidates(work: Work, n_nodes: int, bound: float) -> int:
    """List the nodes within `bound`. A tile seldom has over two, and those are written without a branch."""
    count = 0
    for node in range(0, n_nodes, TILE):
        mask = 0
        for part in range(0, TILE, WIDTH):
            mask |= v.bits_at_most(v.load(work.distances, (BY_NODE, node + part)), bound) << part
        position, count = count, count + v.count_bits(mask)
        while True:
            for _ in range(2):
                work.candidates[np.uint64(position)] = node + v.lowest_bit(mask)
                mask &= mask - 1
                position += 1
            if not mask:
                break
    return count


@kernel
def nearest(net: Net, work: Work, wanted: int) -> int:
    """Put the `wanted` nearest nodes in `active`, nearest and then lowest first. Returns how many there are.

    Candidates join those found so far, up to 32 at a time, and each one's place is the count of those ahead of it.
    """
    n_nodes, near, rounded = net.state.n_nodes, work.per_active, grid.in_use(net) and net.state.n_nodes > FEW
    count = _list_candidates(work, n_nodes, _bound(work, n_nodes, wanted))
    start = found = 0
    while start + found < count:
        size = min(count - start, 2 * WIDTH)
        for rank in range(found):
            work.candidates[start + rank], near[SPARE, rank] = work.active[rank], near[DISTANCE, rank]
        for i in range(found, size):
            node = work.candidates[np.uint64(start + i)]
            distance = true_distance(net, work, node) if rounded else work.distances[BY_NODE, node]
            near[SPARE, i] = distance if distance < 3e38 else 3e38  # a NaN would have no place
        low, high, listed = v.load(near, (SPARE, 0)), v.load(near, (SPARE, WIDTH)), (1 << size) - 1
        for i in range(size):
            distance = near[SPARE, i]
            no_nearer = v.bits_at_most(distance, low) | v.bits_at_most(distance, high) << WIDTH
            no_farther = v.bits_at_most(low, distance) | v.bits_at_most(high, distance) << WIDTH
            place = np.uint64(v.count_bits(no_farther & listed & (~no_nearer | (1 << i) - 1)))
            near[DISTANCE, place], work.active[place] = distance, work.candidates[np.uint64(start + i)]
        found = min(size, wanted)
        start += size - found
    v.store(near, (DISTANCE, 0), v.if_less(v.count_from(0), found, v.load(near, (DISTANCE, 0)), 0.0))
    return found
