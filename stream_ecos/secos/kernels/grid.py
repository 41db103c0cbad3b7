"""The quick search of the adaptive rules: nodes rounded to a grid of 16-bit integers, two features to a lane.

That halves the memory read and the arithmetic. The rounded distances only pick the candidates, whose true
distances then decide. Where nodes hold categories or gaps, numbers take two thirds of the points and a gap
lies far from them all, so that one comparison finds both a gap and a category that does not match.
"""

from typing import Any

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    BY_NODE,
    CAP,
    CENTRE,
    GRID_CENTRE,
    GRID_DENSITY,
    INVERSE,
    PACKED_INSTEAD,
    PACKED_LIMIT,
    PACKED_SCALE,
    PACKED_VALUE,
    REACH,
    SCALE,
    TILE,
    VALUE,
    Net,
    Work,
)

EDGE = 16383.0  # points on each side of the grid's centre, so that a difference fits 16 bits
RAGGED_EDGE, GAP = 10922.0, 43690.0
SCALES = 32000.0  # what whole-number scales sum to before rounding up, so that a distance fits 32 bits


@kernel
def in_use(net: Net) -> bool:
    return net.state.adaptive != 0 and not net.state.unrounded


@kernel
def _edge(net: Net) -> float:
    return RAGGED_EDGE if net.state.ragged else EDGE


@kernel
def fit(net: Net, afresh: bool) -> bool:
    """Lay the grid afresh if a feature has outgrown it or shrunk within it. True if nodes must be placed again.

    It spans 8 spreads plus 3/4 of the reach on each side. What lies beyond counts as on the edge.
    """
    table, edge, unfit = net.input_table, _edge(net), int(afresh)
    for turn in range(2):
        for i in range(0, net.state.n_inputs, WIDTH):
            centre, inverse = v.load(table, (CENTRE, i)), v.load(table, (INVERSE, i))
            inverse = v.if_less(0.0, inverse, inverse, net.state.ragged)
            wanted = inverse * edge / v.fma(v.load(table, (REACH, i)) * inverse, 0.75, 8.0)
            if turn:
                v.store(table, (GRID_CENTRE, i), centre)
                v.store(table, (GRID_DENSITY, i), wanted)
                continue
            density = v.load(table, (GRID_DENSITY, i))
            unfit |= v.bits_at_most(edge / 5, v.magnitude(centre - v.load(table, (GRID_CENTRE, i))) * density)
            unfit |= v.bits_at_most(1e-20, v.maximum(density - wanted * 1.5, wanted - density * 3.0))
        if not unfit:
            return False
    return True


@kernel
def _rounded(net: Net, values: Any, i: int) -> Any:
    table = net.input_table
    points = (values - v.load(table, (GRID_CENTRE, i))) * v.load(table, (GRID_DENSITY, i))
    edge = _edge(net)
    points = v.clip(points, -edge, edge) + (edge + 0.5)
    if net.state.ragged:
        code = values - v.floor(values * (1 / 16384)) * 16384.0
        points = v.if_nan(values, GAP, v.if_less(1.0, v.load(table, (CAP, i)), points, code))
    return v.pack(points)


@kernel
def place(net: Net, node: int) -> None:
    n_inputs = net.state.n_inputs
    for i in range(0, n_inputs, WIDTH):
        pairs = _rounded(net, v.load(net.incoming, (node, i)), i)
        for pair in range((min(n_inputs - i, WIDTH) + 1) >> 1):
            net.tiles[node >> 6, (i >> 1) + pair, node & (TILE - 1)] = v.lane(pairs, pair)


@kernel
def _scale_per_point(net: Net, work: Work, i: int) -> Any:
    density = v.load(net.input_table, (GRID_DENSITY, i))
    return v.if_less(0.0, density, v.load(work.per_input, (SCALE, i)) / density, 0.0)


@kernel
def scan(net: Net, work: Work) -> None:
    """Fill `distances[BY_NODE]` with the rounded distances, in a unit of their own."""
    state, tiles, row = net.state, net.tiles, work.per_input
    scales = v.splat(0.0)
    for i in range(0, state.n_inputs, WIDTH):
        scales += _scale_per_point(net, work, i)
    factor = SCALES / max(v.total(scales), 1e-30)
    for i in range(0, state.n_inputs, WIDTH):
        scale = v.clip(_scale_per_point(net, work, i) * factor, 0.0, SCALES)
        v.store(row, (PACKED_SCALE, i >> 1), v.pack(v.if_less(0.0, scale, scale + 1.0, 0.0)))
        v.store(row, (PACKED_VALUE, i >> 1), _rounded(net, v.load(row, (VALUE, i)), i))
        if state.ragged:
            cap, density = v.load(net.input_table, (CAP, i)), v.load(net.input_table, (GRID_DENSITY, i))
            instead = v.if_less(1.0, cap, v.load(row, (ABSENT, i)), 1.0) * density
            v.store(row, (PACKED_LIMIT, i >> 1), v.pack(v.if_less(1.0, cap, 2 * RAGGED_EDGE, 0.0)))
            v.store(row, (PACKED_INSTEAD, i >> 1), v.pack(v.clip(instead, 0.0, RAGGED_EDGE)))

    n_tiles, n_pairs = (state.n_nodes + TILE - 1) >> 6, (state.n_inputs + 1) >> 1
    backwards, ragged = work.recall.backwards, state.ragged
    for step in range(n_tiles):
        tile = n_tiles - 1 - step if backwards else step
        a = b = c = d = v.splat(0.0)
        for pair in range(n_pairs):
            x, scale = v.splat(row[PACKED_VALUE, pair]), v.splat(row[PACKED_SCALE, pair])
            e, f = (
                v.packed_gaps(v.load(tiles, (tile, pair, 0)), x),
                v.packed_gaps(v.load(tiles, (tile, pair, 16)), x),
            )
            g, h = (
                v.packed_gaps(v.load(tiles, (tile, pair, 32)), x),
                v.packed_gaps(v.load(tiles, (tile, pair, 48)), x),
            )
            if ragged:
                limit, instead = v.splat(row[PACKED_LIMIT, pair]), v.splat(row[PACKED_INSTEAD, pair])
                e, f = v.packed_beyond(e, limit, instead), v.packed_beyond(f, limit, instead)
                g, h = v.packed_beyond(g, limit, instead), v.packed_beyond(h, limit, instead)
            a, b = v.add_packed_products(a, e, scale), v.add_packed_products(b, f, scale)
            c, d = v.add_packed_products(c, g, scale), v.add_packed_products(d, h, scale)
        v.store(work.distances, (BY_NODE, tile * TILE), v.from_integers(a))
        v.store(work.distances, (BY_NODE, tile * TILE + 16), v.from_integers(b))
        v.store(work.distances, (BY_NODE, tile * TILE + 32), v.from_integers(c))
        v.store(work.distances, (BY_NODE, tile * TILE + 48), v.from_integers(d))
