"""The quick search of the adaptive rules: nodes rounded to a grid of 16-bit integers, two features to a lane.

That halves the memory read and the arithmetic. The rounded distances only pick the candidates, whose true
distances then decide. A network with categories or gaps in its nodes is searched unrounded.
"""

from typing import Any

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import (
    BY_NODE,
    CENTRE,
    GRID_CENTRE,
    GRID_DENSITY,
    INVERSE,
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
SCALES = 32000.0  # what whole-number scales sum to before rounding up, so that a distance fits 32 bits


@kernel
def in_use(net: Net) -> bool:
    return net.state[0].adaptive != 0 and not net.state[0].ragged


@kernel
def fit(net: Net) -> bool:
    """Lay the grid afresh if a feature has outgrown it or shrunk within it. True if nodes must be placed again.

    It spans 8 spreads plus 3/4 of the reach on each side. What lies beyond counts as on the edge.
    """
    table, unfit = net.feature_table, 0
    for turn in range(2):
        for i in range(0, net.state[0].n_features, WIDTH):
            centre, inverse = v.load(table, (CENTRE, i)), v.load(table, (INVERSE, i))
            wanted = inverse * EDGE / v.fma(v.load(table, (REACH, i)) * inverse, 0.75, 8.0)
            if turn:
                v.store(table, (GRID_CENTRE, i), centre)
                v.store(table, (GRID_DENSITY, i), wanted)
                continue
            density = v.load(table, (GRID_DENSITY, i))
            unfit |= v.bits_at_most(EDGE / 5, v.magnitude(centre - v.load(table, (GRID_CENTRE, i))) * density)
            unfit |= v.bits_at_most(1e-20, v.maximum(density - wanted * 1.5, wanted - density * 3.0))
        if not unfit:
            return False
    return True


@kernel
def _rounded(net: Net, values: Any, i: int) -> Any:
    table = net.feature_table
    points = (values - v.load(table, (GRID_CENTRE, i))) * v.load(table, (GRID_DENSITY, i))
    return v.pack(v.clip(points, -EDGE, EDGE) + (EDGE + 0.5))


@kernel
def place(net: Net, node: int) -> None:
    n_features = net.state[0].n_features
    for i in range(0, n_features, WIDTH):
        pairs = _rounded(net, v.load(net.incoming, (node, i)), i)
        for pair in range((min(n_features - i, WIDTH) + 1) >> 1):
            net.tiles[node >> 6, (i >> 1) + pair, node & (TILE - 1)] = v.lane(pairs, pair)


@kernel
def _scale_per_point(net: Net, work: Work, i: int) -> Any:
    density = v.load(net.feature_table, (GRID_DENSITY, i))
    return v.if_less(0.0, density, v.load(work.per_feature, (SCALE, i)) / density, 0.0)


@kernel
def scan(net: Net, work: Work) -> None:
    """Fill `distances[BY_NODE]` with the rounded distances, in a unit of their own."""
    state, tiles, row = net.state[0], net.tiles, work.per_feature
    scales = v.splat(0.0)
    for i in range(0, state.n_features, WIDTH):
        scales += _scale_per_point(net, work, i)
    factor = SCALES / max(v.total(scales), 1e-30)
    for i in range(0, state.n_features, WIDTH):
        scale = v.clip(_scale_per_point(net, work, i) * factor, 0.0, SCALES)
        v.store(row, (PACKED_SCALE, i >> 1), v.pack(v.if_less(0.0, scale, scale + 1.0, 0.0)))
        v.store(row, (PACKED_VALUE, i >> 1), _rounded(net, v.load(row, (VALUE, i)), i))

    n_tiles, n_pairs = (state.n_nodes + TILE - 1) >> 6, (state.n_features + 1) >> 1
    backwards = work.recall[0].backwards
    for step in range(n_tiles):
        tile = n_tiles - 1 - step if backwards else step
        a = b = c = d = v.splat(0.0)
        for pair in range(n_pairs):
            x, scale = v.splat(row[PACKED_VALUE, pair]), v.splat(row[PACKED_SCALE, pair])
            a = v.add_packed_gaps(a, v.load(tiles, (tile, pair, 0)), x, scale)
            b = v.add_packed_gaps(b, v.load(tiles, (tile, pair, 16)), x, scale)
            c = v.add_packed_gaps(c, v.load(tiles, (tile, pair, 32)), x, scale)
            d = v.add_packed_gaps(d, v.load(tiles, (tile, pair, 48)), x, scale)
        v.store(work.distances, (BY_NODE, tile * TILE), v.from_integers(a))
        v.store(work.distances, (BY_NODE, tile * TILE + 16), v.from_integers(b))
        v.store(work.distances, (BY_NODE, tile * TILE + 32), v.from_integers(c))
        v.store(work.distances, (BY_NODE, tile * TILE + 48), v.from_integers(d))


@kernel
def true_distance(net: Net, work: Work, node: int) -> float:
    parts = v.splat(0.0)
    for i in range(0, net.state[0].n_features, WIDTH):
        difference = v.magnitude(v.load(net.incoming, (node, i)) - v.load(work.per_feature, (VALUE, i)))
        parts = v.fma(v.maximum(difference, 0.0), v.load(work.per_feature, (SCALE, i)), parts)  # NaN gives 0
    return v.total(parts)
