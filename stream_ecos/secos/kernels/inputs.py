"""From a row's cells to the inputs of the nodes, and to the knots of the curves."""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.rows.cells import CATEGORY_TAG, PAYLOAD, TIME_TAG, TIME_ZERO
from stream_ecos.secos.kernels.columns import encode
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    BENT,
    CAP,
    CENTRE,
    CODE,
    EFFECT,
    HOUR,
    INVERSE,
    KNOT,
    KNOTS,
    NUMBER,
    REACH,
    RELEVANCE,
    SCALE,
    SECONDS,
    STANDARD,
    VALUE,
    Net,
    Work,
)

CODE_MASK = 0xFFFFFF  # a node holds so much of a category's code, which is exact in float32
FARTHEST = 1000.0  # reaches from the centre; beyond that, a value would drown all others in float32
_HOUR, _DAY = 3_600_000, 86_400_000


@kernel
def _read_coded(net: Net, work: Work, cell: float, i: int) -> float:
    """The raw value of a category or of a part of a time. It notes the key of the input's term."""
    part, bits = net.inputs[i].part, v.bits_of(cell)
    raw, name = math.nan, -1
    if part == CODE:
        if bits & ~PAYLOAD == CATEGORY_TAG:
            raw, name = float(bits & CODE_MASK), bits & PAYLOAD
    elif bits & ~PAYLOAD == TIME_TAG:
        time = (bits & PAYLOAD) - TIME_ZERO
        if part == SECONDS:
            raw, name = time / 1000, time // _DAY
        elif part == HOUR:
            raw, name = time % _DAY / _HOUR, time % _DAY // _HOUR
        else:
            name = (time // _DAY + 3) % 7
            raw = float(name)
    work.keys[i] = name ^ (net.inputs[i].source * 8 + part) << 48
    return raw


@kernel
def read(net: Net, work: Work, cells: np.ndarray) -> None:
    """Encode the inputs that come straight from the row."""
    state, recall, out = net.state, work.recall, work.per_input
    n_inputs, n_numbers, negative, input_total = state.n_inputs, 0, False, 0.0
    v.store(out, (VALUE, n_inputs & -WIDTH), v.splat(math.nan))
    if not state.adaptive:
        for i in range(n_inputs):
            cell = cells[np.uint32(net.inputs[i].source)]
            value = np.float32(cell if abs(cell) < 1e30 else math.nan)
            negative |= bool(value < 0)
            input_total += float(value)
            out[VALUE, i] = value
    for i in range(n_inputs if state.adaptive else 0):
        part = net.inputs[i].part
        if part >= EFFECT:
            work.raw[i] = out[VALUE, i] = math.nan
            continue
        raw = cells[np.uint32(net.inputs[i].source)]
        if part != NUMBER:
            raw = _read_coded(net, work, raw, i)
        work.raw[i] = raw
        out[VALUE, i] = raw if part == CODE else encode(raw, net.inputs, net.input_table, i)
        work.numbers[np.uint32(n_numbers)] = i
        n_numbers += part <= SECONDS
    recall.n_numbers, recall.negative, recall.input_total = n_numbers, negative, input_total


@kernel
def _tame(net: Net, work: Work) -> int:
    """Bend heavy tails to sign(x) ln(1 + |x|), and bring in what lies absurdly far. Counts the values."""
    table, count = net.input_table, 0
    for i in range(0, net.state.n_inputs, WIDTH):
        x, bent = v.load(work.per_input, (VALUE, i)), v.load(table, (BENT, i))
        tamed = x
        if v.bits_at_most(1.0, bent):
            size = v.log(v.minimum(v.magnitude(x), 1e30) + 1.0)
            tamed = v.if_less(0.0, bent, v.if_less(x, 0.0, 0.0 - size, size), x)
        centre, reach = v.load(table, (CENTRE, i)), v.load(table, (REACH, i)) * FARTHEST
        tamed = v.if_less(0.0, reach, v.clip(tamed, centre - reach, centre + reach), tamed)
        v.store(work.per_input, (VALUE, i), v.if_nan(x, x, tamed))
        count += v.count_bits(v.bits_at_most(x, x))
    return count


@kernel
def _project(net: Net, work: Work) -> None:
    """Set the inputs that are directions among the numbers."""
    out, first = work.per_input, net.state.first_direction
    position = v.load(net.directions, (0, 0))
    for n in range(work.recall.n_numbers):
        i = work.numbers[n]
        value = out[VALUE, i] if out[VALUE, i] == out[VALUE, i] else net.input_table[CENTRE, i]
        position = v.fma(v.load(net.directions, (i + 1, 0)), value, position)
    kept = v.load(out, (VALUE, first))
    v.store(out, (VALUE, first), v.if_less(v.count_from(0), net.state.n_directions, position, kept))


@kernel
def standardise(net: Net, x: Any, i: int) -> tuple[Any, Any]:
    """For lanes of encoded values: their spreads from the centre, and their places among the curves' knots.

    A category has no line, and an arbitrary place. A missing value has a knot of its own.
    """
    table = net.input_table
    inverse, cap = v.load(table, (INVERSE, i)), v.load(table, (CAP, i))
    standard = v.clip((x - v.load(table, (CENTRE, i))) * inverse, -5.0, 5.0)
    if net.state.ragged:
        # An input that has only ever had one value, as in a sparse one-hot row, tells by being there.
        standard = v.if_less(0.0, inverse, standard, 1.0)
    arbitrary = x * (1 / 1024) - v.floor(x * (1 / 1024))
    place = v.if_less(1.0, cap, v.fma(standard, 0.1, 0.5), arbitrary)
    knot = v.if_nan(x, KNOTS, v.clip(place * (KNOTS - 1), 0.0, KNOTS - 1))
    return v.if_less(1.0, cap, v.if_nan(x, 0.0, standard), 0.0), knot


@kernel
def finish(net: Net, work: Work) -> None:
    """Derive the remaining inputs, and work out each one's part in the distance: scale = relevance / spread."""
    state, recall, table, out = net.state, work.recall, net.input_table, work.per_input
    if not state.adaptive:
        n_present = 0
        v.store(out, (SCALE, state.n_inputs & -WIDTH), v.splat(0.0))
        v.store(out, (ABSENT, state.n_inputs & -WIDTH), v.splat(0.0))
        for i in range(state.n_inputs):
            work.present[n_present] = i
            n_present += not math.isnan(out[VALUE, i])
            out[SCALE, i], out[ABSENT, i] = not math.isnan(out[VALUE, i]), 0.0
        recall.n_present = n_present
        return
    recall.n_present = _tame(net, work)
    if state.n_directions and recall.n_present:
        _project(net, work)
        recall.n_present += state.n_directions
    relevances = v.splat(0.0)
    for i in range(0, state.n_inputs, WIDTH):
        x = v.load(out, (VALUE, i))
        standard, knot = standardise(net, x, i)
        inverse, relevance = v.if_nan(x, 0.0, v.load(table, (INVERSE, i))), v.load(table, (RELEVANCE, i))
        if state.ragged:
            inverse = v.if_less(0.0, inverse, inverse, v.if_nan(x, 0.0, 1.0))
        v.store(out, (SCALE, i), relevance * inverse)
        v.store(out, (ABSENT, i), v.if_less(0.0, inverse, 1.0 / inverse, 0.0))
        v.store(out, (STANDARD, i), standard)
        v.store(out, (KNOT, i), knot)
        relevances += v.if_less(0.0, inverse, relevance, 0.0)
    recall.relevance_total = max(v.total(relevances), 1e-9)
    for i in range(state.n_inputs if state.unrounded else 0):
        work.present[i] = i
