"""A detector's step: score a row, and decide whether it is learned as normal.

A few odd rows close together *disturb* the stream, or one context of it. Nothing is learned from a disturbance
until it has lasted for `patience` rows.
"""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels import strangeness as S
from stream_ecos.secos.kernels import terms
from stream_ecos.secos.kernels.layout import PLACES, VALUE, Batch, Net, Work
from stream_ecos.secos.kernels.search import place
from stream_ecos.secos.kernels.strangeness import STATUS

STREAM = 1
"""The key of the term whose status is that of the whole stream."""
ODD = math.log(500)
"""The surprise from which a row adds to the unrest."""
FAR = 5.0
"""The spreads from a context's mean from which an odd row adds to that context's unrest."""
GROSS = 3 * PLACES
"""The final place from which a row says nothing about the tail of normal rows."""
MOST_ALLOWANCE = 4.0
CONTEXT_MEMORY = 500.0


@kernel
def _holds_back(net: Net, slot: int, odd: bool) -> bool:
    """Count a row into a term's status. True while the term is disturbed."""
    status = net.term_weights[slot, STATUS]
    if status[S.GRACE] > 0:
        status[S.GRACE] -= 1
        return False
    status[S.UNREST] = min(max(status[S.UNREST] + (1.0 if odd else -0.2), 0.0), 5.0)
    disturbed = status[S.UNREST] > (0.0 if status[S.DISTURBED] else 2.5)
    status[S.DISTURBED] = disturbed
    status[S.LASTED] = max(status[S.LASTED] + (1.0 if disturbed else -0.1), 0.0)
    status[S.QUIET] = status[S.QUIET] + (not disturbed) if status[S.LASTED] else 0.0
    return disturbed


@kernel
def _tally(net: Net, view: int, place: float) -> None:
    place = min(place, PLACES - 1.001)
    below = np.uint64(place)
    net.tallies[view, below] += 1 - (place - below)
    net.tallies[view, below + np.uint64(1)] += place - below


@kernel
def _learn_context(net: Net, work: Work, slot: int) -> None:
    """Average the row's numbers into a context's means and spreads. One row counts for six spreads at most."""
    weights = net.term_weights
    for i in range(0, net.state.n_inputs, WIDTH):
        x, mean = v.load(work.per_input, (VALUE, i)), v.load(weights, (slot, S.MEAN, i))
        spread, count = v.load(weights, (slot, S.SPREAD, i)), v.load(weights, (slot, S.VALUES, i))
        reach = v.if_less(count, 4.0, math.inf, v.if_less(0.0, spread, spread * 6.0, math.inf))
        offset = v.if_nan(x, 0.0, v.clip(x - mean, 0.0 - reach, reach))
        spread_rate = v.if_nan(x, 0.0, v.if_less(0.0, count, 1.0 / count, 0.0))
        count = v.minimum(count + v.if_nan(x, 0.0, 1.0), CONTEXT_MEMORY)
        spread = v.fma(v.magnitude(offset) - spread, spread_rate, spread)
        v.store(weights, (slot, S.MEAN, i), mean + offset / v.maximum(count, 1.0))
        v.store(weights, (slot, S.SPREAD, i), v.if_less(spread, 1e-30, 0.0, spread))
        v.store(weights, (slot, S.VALUES, i), count)


@kernel
def _learn_terms(net: Net, work: Work) -> None:
    status = net.term_weights[:, STATUS]
    for i in range(net.state.n_inputs if net.state.n_coded else 0):
        if not S.is_context(net, work, i):
            continue
        slot = terms.admit(net, work.keys[i])
        paired = net.inputs[i].part == L.CODE and status[slot, S.SEEN] >= 2
        status[slot, S.SEEN] += 1
        status[slot, S.RECENT] += 1
        _learn_context(net, work, slot)
        for n in range(work.recall.n_terms if paired else 0):
            context = np.int64(work.numbers[n])
            if context != i:
                status[terms.admit(net, S.pair_key(work, context, i)), S.SEEN] += 1


@kernel
def _sample(net: Net, work: Work) -> None:
    """Keep the nodes an even sample of the last `memory` normal rows, more or less."""
    state, detector = net.state, net.detector[0]
    node = state.n_nodes
    if node >= state.max_nodes:
        bits = np.uint64(state.n_learned) * terms.SCATTER
        bits = ((bits ^ bits >> np.uint64(29)) * terms.SCATTER) >> np.uint64(32)
        node = np.int64((bits * np.uint64(min(detector.n_normal, detector.memory))) >> np.uint64(32))
        if node >= state.n_nodes:
            return
        state.evicted += 1
    else:
        state.n_nodes += 1
        net.classes[0].nodes += 1
    state.added += 1
    record = net.nodes[node]
    record.born, record.last_win, record.wins, record.mass = state.n_learned, state.n_learned, 0, 1.0
    for i in range(0, state.n_inputs, WIDTH):
        v.store(net.incoming, (node, i), v.load(work.per_input, (VALUE, i)))
    state.ragged |= work.recall.n_present < state.n_inputs
    place(net, node)


@kernel
def _learn_as_normal(net: Net, work: Work) -> None:
    state, detector, result = net.state, net.detector[0], work.recall
    table, row = net.input_table, work.per_input
    detector.n_normal += 1
    detector.trusted = max(
        detector.trusted, state.n_learned + 1 - min(detector.probation, detector.n_normal // 3)
    )
    if detector.reviews > 1 and result.final_place < GROSS:
        _tally(net, np.int64(S.FINAL), result.final_place)
    if detector.reviews:
        _tally(net, np.int64(S.WHOLE), result.whole_place)
    for i in range(state.n_inputs):
        x = row[VALUE, i]
        if x != x:
            table[S.GAPS, i] += 1
            continue
        if table[L.REACH, i] > 1e20:
            _tally(net, S.FIRST_INPUT + i, row[S.PLACE, i])
        if table[L.COUNT, i] > 0:
            step = abs(x - table[L.PREVIOUS, i]) - table[L.STEP, i]
            table[L.STEP, i] += step / min(table[L.COUNT, i], np.float32(CONTEXT_MEMORY))
        table[L.COUNT, i] += 1
        table[S.LAST_NORMAL, i], net.inputs[i].latest = x, work.raw[i]
    if result.n_active:
        winner = net.nodes[work.active[0]]
        winner.wins, winner.last_win = min(winner.wins + 1, 2**30), state.n_learned
        state.usual_distance += (min(result.distance, 100.0) - state.usual_distance) / min(
            detector.n_normal, 1000
        )
    _learn_terms(net, work)
    _sample(net, work)


@kernel
def _is_normal(net: Net, work: Work) -> bool:
    """Whether to learn the row. Alarms outside a disturbance are learned at twice their set rate at most.

    A young detector has yet to meet the rarer kinds of normal row, and so learns more of them.
    """
    detector, surprise, weights = net.detector[0], work.recall.surprise, net.term_weights
    if detector.n_normal < detector.warm_up:
        return True
    stream = terms.admit(net, np.int64(STREAM))
    if _holds_back(net, stream, surprise > ODD):
        if weights[stream, STATUS, S.LASTED] >= detector.patience:
            net.state.next_review = 0
        return False
    held, graced = False, weights[stream, STATUS, S.GRACE] > 0
    for n in range(0 if graced else work.recall.n_terms):
        slot = work.slots[work.numbers[n]]
        if weights[slot, STATUS, S.SEEN] < S.ACQUAINTANCE:
            continue
        held |= _holds_back(net, slot, surprise > ODD and work.per_unit[S.FARTHEST, n] > FAR)
        if weights[slot, STATUS, S.LASTED] >= detector.patience:
            for i in range(0, net.state.n_inputs, WIDTH):
                v.store(weights, (slot, S.VALUES, i), v.splat(0.0))
            for lane in range(S.UNREST, S.GRACE):
                weights[slot, STATUS, lane] = 0.0
            weights[slot, STATUS, S.GRACE] = detector.patience
        graced |= weights[slot, STATUS, S.GRACE] > 0
    earned = 2 * detector.rate + 20 / detector.n_normal
    detector.allowance = min(detector.allowance + earned, MOST_ALLOWANCE + 50 * detector.rate)
    if graced or held or surprise < detector.alarming:
        return graced or not held
    if detector.allowance < 1:
        return False
    detector.allowance -= 1
    return True


@kernel
def answer(net: Net, work: Work, batch: Batch, step: int) -> None:
    """The score, or NaN during the warm-up."""
    detector, result, order = net.detector[0], work.recall, batch.steps[step]
    order.answer = S.score(result.surprise) if detector.n_normal >= detector.warm_up else math.nan
    order.novelty = (
        result.distance / (result.distance + max(net.state.usual_distance, 1e-6)) if result.n_active else 1.0
    )


@kernel
def needs_room(net: Net) -> bool:
    state, slots = net.state, len(net.terms)
    wanted = state.n_terms + 1 + state.n_coded * (S.MOST_CONTEXTS + 1)
    return not slots or (slots < state.term_limit and S.SLOTS_A_TERM * wanted > slots)


@kernel
def learn(net: Net, work: Work) -> None:
    if _is_normal(net, work):
        _learn_as_normal(net, work)
    for i in range(0, net.state.n_inputs, WIDTH):
        x = v.load(work.per_input, (VALUE, i))
        v.store(net.input_table, (L.PREVIOUS, i), v.if_nan(x, v.load(net.input_table, (L.PREVIOUS, i)), x))
    net.state.n_learned += 1
