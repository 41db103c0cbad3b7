"""How strange a row is to a detector. It writes only to `work`.

A row is seen in several *views*: as a whole, by its distance from the nodes, and input by input. Each view gives a
*place* among `PLACES`, and `net.surprises` turns that into a *surprise*, -ln(the share of normal rows placed
higher). The largest surprise is the place of a last view, whose own surprise gives the score.

A *context* is the term of a category or of an hour of the day. It knows the usual numbers of its own rows.
"""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import inputs, terms
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels.layout import PLACES, TILE, VALUE, Net, Work
from stream_ecos.secos.kernels.search import gap, nearest

FINAL, WHOLE, FIRST_INPUT = range(3)
"""Rows of `tallies` and `surprises`."""
PLACES_A_NAT = 8

# Rows of a context's weights. `STATUS` has the lanes of the next line, and the others a lane for each input.
MEAN, SPREAD, VALUES, STATUS = range(4)
SEEN, RECENT, UNREST, DISTURBED, LASTED, QUIET, GRACE = range(7)

# Rows of the input table and of `per_input` that a detector puts to uses of its own.
GAPS, GAP_SURPRISE, VALUE_SURPRISE, LAST_NORMAL, STEADINESS = (
    L.RUN,
    L.TELLING,
    L.SLOPE,
    L.GRID_CENTRE,
    L.RELEVANCE,
)
PLACE, GIVEN, SURPRISE = L.STANDARD, L.KNOT, L.PULL
FARTHEST = 0
"""The row of `per_unit` that has, for each context, the most spreads between a number and its mean there."""

ACQUAINTANCE = 12
"""Rows of a context before it has a say."""
WANDERING = 3.0
"""A number wanders if its spread is more than so many of its usual steps from row to row."""
EXPECTED = 15
"""Rows of a category that a context should have had, before it can find that category rare."""
MOST_CONTEXTS = 6
SLOTS_A_TERM = 4
"""So few buckets fill up."""
NEAR = 12
WIDEST_GAP = 5.0
"""The most that one input adds to a distance. Its own view sees the rest."""
SATURDAY = 5
_TOP = PLACES - 1.001


@kernel
def is_context(net: Net, work: Work, i: int) -> bool:
    return net.inputs[i].part > L.SECONDS and work.raw[i] == work.raw[i]


@kernel
def pair_key(work: Work, context: int, category: int) -> int:
    """The term that counts the rows of a context which have a category."""
    return work.keys[context] * 0x2545F4914F6CDD1D + work.keys[category]


@kernel
def _surprise(net: Net, view: int, place: float) -> float:
    below = np.uint64(min(place, _TOP))
    low = net.surprises[view, below]
    return low + (net.surprises[view, below + np.uint64(1)] - low) * (place - below)


@kernel
def _find_contexts(net: Net, work: Work) -> int:
    """Find each term's slot, and list in `numbers` the inputs whose contexts have a say."""
    count = 0
    for i in range(net.state.n_inputs if net.state.n_coded else 0):
        if net.inputs[i].part == L.WEEKDAY and i and is_context(net, work, i):
            # A whole day is too mixed to be a context. This one is the hour again, of working days or weekends.
            work.keys[i] = work.keys[i - 1] ^ (64 if work.raw[i] < SATURDAY else 128)
        slot = work.slots[i] = terms.find(net, work.keys[i]) if is_context(net, work, i) else -1
        if slot >= 0 and count < MOST_CONTEXTS and net.term_weights[slot, STATUS, SEEN] >= 2:
            work.numbers[count] = i
            count += 1
    return count


@kernel
def _place_numbers(net: Net, work: Work) -> None:
    """By the most spreads z from the centre of all rows, or of a context: 32 ln(1 + z / 8).

    The level of a number that wanders counts for less, and unless a context holds it still, its step counts too.
    """
    table, out, weights = net.input_table, work.per_input, net.term_weights
    for i in range(0, net.state.n_inputs, WIDTH):
        x, spread = v.load(out, (VALUE, i)), v.load(table, (L.DEVIATION, i))
        usual_step, steadiness = v.load(table, (L.STEP, i)), v.load(table, (STEADINESS, i))
        far = v.magnitude(x - v.load(table, (L.CENTRE, i))) * steadiness / (spread + 1e-30)
        steadiest, ceiling, given = steadiness, v.minimum(steadiness * 10.0, 1.0), v.splat(-1.0)
        for n in range(work.recall.n_terms):
            slot = work.slots[work.numbers[n]]
            count, own = v.load(weights, (slot, VALUES, i)), v.load(weights, (slot, SPREAD, i))
            own = v.if_less(0.0, own, v.fma(own, 1.0 + 4.0 / count, spread * 1e-4), spread * 0.2) + 1e-30
            steady = v.if_less(steadiness, 1.0, v.minimum(usual_step * WANDERING / own, ceiling), 1.0)
            steady = v.if_less(count, ACQUAINTANCE, 0.0, steady)
            here = v.magnitude(x - v.load(weights, (slot, MEAN, i))) * steady / own
            here = v.if_less(0.0, spread, v.if_nan(here, 0.0, here), 0.0)
            given, far = v.if_less(far, here, work.numbers[n], given), v.maximum(far, here)
            steadiest = v.maximum(steadiest, steady)
            work.per_unit[FARTHEST, n] = max(work.per_unit[FARTHEST, n] if i else 0.0, v.largest(here))
        step = v.minimum(
            v.magnitude(x - v.load(table, (L.PREVIOUS, i))), v.magnitude(x - v.load(table, (LAST_NORMAL, i)))
        )
        far = v.maximum(far, v.if_less(steadiest, 1.0, step / (usual_step + 1e-30), 0.0))
        place = v.log(v.fma(v.if_less(far, 1e6, far, 1e6), 0.125, 1.0)) * 32.0
        v.store(out, (PLACE, i), v.if_nan(x, x, v.clip(place, 0.0, _TOP)))
        v.store(out, (GIVEN, i), given)
        inverse = v.load(table, (L.INVERSE, i))
        v.store(out, (L.SCALE, i), inverse * steadiness)
        v.store(out, (L.ABSENT, i), v.if_less(0.0, inverse, 1.0 / inverse, 0.0))


@kernel
def _place_category(net: Net, work: Work, i: int) -> None:
    """By its rarity, -ln(its share), among all rows or in a context where it should have been seen by now."""
    status, slot, rows = net.term_weights[:, STATUS], work.slots[i], net.input_table[L.COUNT, i] + 1.0
    share = least = ((status[slot, RECENT] if slot >= 0 else 0.0) + 0.02) / rows
    work.per_input[GIVEN, i] = -1.0
    for n in range(work.recall.n_terms if slot >= 0 and status[slot, SEEN] >= ACQUAINTANCE else 0):
        context = np.int64(work.numbers[n])
        seen = status[work.slots[context], SEEN]
        if context != i and seen >= ACQUAINTANCE and seen * share >= EXPECTED:
            key = pair_key(work, context, i)
            if net.terms[terms.bucket_of(net, key) + terms.WAYS - 1].uses > 0:
                continue  # a full bucket may have lost the pair's count
            pair = terms.find(net, key)
            here = ((status[pair, SEEN] if pair >= 0 else 0.0) + 0.02) / seen
            if here < least:
                least, work.per_input[GIVEN, i] = here, context
    work.per_input[PLACE, i] = min(max(-6.0 * math.log(least), 0.0), _TOP)


@kernel
def _add_square(net: Net, work: Work, tile: int, i: int, lane: int, sums: Any) -> Any:
    row, weights = work.per_input, v.load(net.tiles, (tile, i + 1, lane))
    if net.state.ragged or row[VALUE, i] != row[VALUE, i]:
        apart = gap(weights, row[VALUE, i], net.input_table[L.CAP, i], row[L.ABSENT, i]) * row[L.SCALE, i]
    else:
        apart = (weights - row[VALUE, i]) * row[L.SCALE, i]
    return sums + v.minimum(apart * apart, WIDEST_GAP**2)


@kernel
def _place_whole(net: Net, work: Work) -> float:
    """By the geometric mean of two distances: the mean to the nearest nodes, and the harmonic mean to all.

    Distances are Euclidean, in scaled gaps. Nodes on probation are out of reach.
    """
    state, detector, distances = net.state, net.detector[0], work.distances
    since, closeness, counted = v.stamp(detector.trusted), v.splat(0.0), 0
    for tile in range((state.n_nodes + TILE - 1) >> 6):
        a = b = c = d = v.splat(detector.floor)
        for i in range(state.n_inputs):
            a, b = _add_square(net, work, tile, i, 0, a), _add_square(net, work, tile, i, 16, b)
            c, d = _add_square(net, work, tile, i, 32, c), _add_square(net, work, tile, i, 48, d)
        node = tile * TILE
        for squares in (a, b, c, d):
            far = v.splat(math.inf)
            if node < state.n_nodes:
                distance = v.sqrt(v.if_less(squares, 1e30, squares, 1e30))
                inverse = v.if_since(v.load(net.births, (0, node)), since, 0.0, 1.0 / distance)
                inverse = v.if_less(v.count_from(node), state.n_nodes, inverse, 0.0)
                closeness += inverse
                counted += WIDTH - v.count_bits(v.bits_at_most(inverse, 0.0))
                far = v.if_less(0.0, inverse, distance, far)
            v.store(distances, (L.BY_NODE, node), far)
            node += WIDTH
    work.recall.n_active = found = nearest(net, work, min(NEAR, counted // 8 + 1)) if counted else 0
    if not found:
        return 0.0
    near = v.total(v.load(work.per_active, (L.DISTANCE, 0))) / found
    work.recall.distance = math.sqrt(near * counted / (v.total(closeness) * detector.fields))
    return min(max(32.0 * math.log(10.0 * work.recall.distance), 0.0), _TOP)


@kernel
def recall(net: Net, work: Work, cells: np.ndarray) -> None:
    """Fill in the row's places and surprises."""
    result, out, table = work.recall, work.per_input, net.input_table
    inputs.read(net, work, cells)
    result.n_terms, result.distance, result.n_present = _find_contexts(net, work), 0.0, 0
    _place_numbers(net, work)
    most = 0.0
    for i in range(net.state.n_inputs):
        part, surprise = net.inputs[i].part, table[GAP_SURPRISE, i]
        if out[VALUE, i] == out[VALUE, i]:
            result.n_present += 1
            if part == L.CODE:
                _place_category(net, work, i)
            elif part != L.NUMBER:
                out[PLACE, i] = 0.0
            surprise = max(_surprise(net, FIRST_INPUT + i, out[PLACE, i]), table[VALUE_SURPRISE, i])
        out[SURPRISE, i] = surprise
        most = max(most, surprise)
    result.whole_place = _place_whole(net, work)
    whole = _surprise(net, np.int64(WHOLE), result.whole_place)
    # The whole row ranks the mildly strange better, and one input counts for as much only near an alarm.
    most = 1.5 * (most - net.detector[0].handicap) + 0.01 * whole
    result.final_place = PLACES_A_NAT * max(whole, most, 0.0)
    result.surprise = _surprise(net, np.int64(FINAL), result.final_place)


@kernel
def score(surprise: float) -> float:
    """1 - exp(-surprise). Past 16 the surprise is squeezed, so that the strangest rows keep their order."""
    if surprise > 16:
        surprise = 16 + 2 * math.log(1 + (surprise - 16) / 2)
    return 1 - math.exp(-surprise)
