"""Gradient steps of the adaptive rules: relevances, sharpness, node masses and a regressor's slopes.

The nodes' vote climbs ln(vote for the true class + 0.1), or descends a regressor's Huber error. Steps are
divided by the gradient's running root mean square, so one rate suits all data.
"""

import math
from typing import Any

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    CAP,
    CREDIT,
    DISTANCE,
    INVERSE,
    LOG_RATIO,
    OFFSET,
    RELEVANCE,
    RELEVANCE_POWER,
    SCALE,
    SHARE,
    SLOPE,
    SLOPE_POWER,
    SPARE,
    VALUE,
    VOTE,
    Net,
    Work,
)
from stream_ecos.secos.kernels.search import gap

SLOPE_FADING = 5e-4
RANGE = 400.0  # relevances and masses stay within this factor of 1


@kernel
def changing(net: Net) -> float:
    """1 unless labels change less than a sixth as often as chance would have it, and then in proportion."""
    return min(1.0, 6 * net.state.changes / (net.state.expected_changes + 0.01))


@kernel
def pace(net: Net, label: int) -> float:
    """1 while labels change about as often as chance would have it, and near 0 when rows come sorted by class.

    In a long run of one label the gradient only says "always answer this", so the steps that affect
    every class are scaled by the pace.
    """
    state = net.state
    state.changes = 0.998 * state.changes + (state.n_learned > 0 and label != state.last_label) + 1e-30
    chance = 1 - net.classes[label].weight / max(state.total_weight, 1e-300)
    state.expected_changes = 0.998 * state.expected_changes + chance + 1e-30
    return changing(net) ** 2


@kernel
def _growth(step: Any) -> Any:
    """e ** step for a small step."""
    return 1.0 + step + step * step * 0.5


@kernel
def _power_rate(net: Net) -> float:
    return max(1 / net.state.n_adapted, 0.002)


@kernel
def credit_classes(net: Net, work: Work, label: int, weight: float) -> None:
    """Credit each active node by how much more it gives the true class than the vote did."""
    near, out = work.per_active, work.per_output
    outgoing = net.former_outgoing if work.recall.late else net.outgoing
    v.store(near, (CREDIT, 0), v.splat(0.0))
    for rank in range(work.recall.n_active):
        near[CREDIT, rank] = outgoing[work.active[rank], label]
    voted = out[VOTE, label]
    credit = v.load(near, (SHARE, 0)) * (v.load(near, (CREDIT, 0)) - voted) * (weight / (voted + 0.1))
    v.store(near, (CREDIT, 0), credit)


@kernel
def credit_target(net: Net, work: Work, weight: float) -> None:
    """Credit each active node by how far its answer, carried along the slopes, lies toward the target."""
    state, near, out, row, table = (
        net.state,
        work.per_active,
        work.per_output,
        work.per_input,
        net.input_table,
    )
    inverse = net.target_table[INVERSE, 0]
    error = (out[VALUE, 0] - work.recall.base) * inverse / max(2 * state.usual_error, 1e-9)
    pull = work.recall.pull = weight * min(max(error, -1.0), 1.0)
    outgoing = net.former_outgoing if work.recall.late else net.outgoing
    v.store(near, (CREDIT, 0), v.splat(0.0))
    for rank in range(work.recall.n_active):
        lead, carried = (outgoing[work.active[rank], 0] - out[VOTE, 0]) * inverse, v.splat(0.0)
        for i in range(0, state.n_inputs, WIDTH):
            offset = v.load(row, (VALUE, i)) - v.load(net.incoming, (work.active[rank], i))
            standard = v.clip(v.if_nan(offset, 0.0, offset) * v.load(table, (INVERSE, i)), -5.0, 5.0)
            carried = v.fma(standard, v.load(table, (SLOPE, i)), carried)
        near[CREDIT, rank] = pull * (min(max(lead, -20.0), 20.0) + v.total(carried))
    share, credit = v.load(near, (SHARE, 0)), v.load(near, (CREDIT, 0))
    v.store(near, (CREDIT, 0), share * (credit - v.total(share * credit)))


@kernel
def adapt_slopes(net: Net, work: Work) -> None:
    """An AdaGrad step whose sums fade, so that the slopes never stop following the stream."""
    state, row, table, pull = net.state, work.per_input, net.input_table, work.recall.pull
    for i in range(0, state.n_inputs, WIDTH):
        offset, power = v.load(row, (OFFSET, i)), v.load(table, (SLOPE_POWER, i))
        squares = offset * offset
        power = v.if_less(0.0, squares, v.fma(squares, pull * pull, power * (1 - SLOPE_FADING)), power)
        v.store(table, (SLOPE_POWER, i), power)
        step = offset * (pull * state.linear_rate) / v.sqrt(power + 1.0)
        v.store(table, (SLOPE, i), v.load(table, (SLOPE, i)) + step)


@kernel
def adapt_masses(net: Net, work: Work, speed: float) -> None:
    """Give nodes with credit a larger share."""
    near = work.per_active
    v.store(near, (SPARE, 0), _growth(v.clip(v.load(near, (CREDIT, 0)) * speed, -0.5, 0.5)))
    for rank in range(work.recall.n_active):
        node = net.nodes[work.active[rank]]
        node.mass = min(max(node.mass * near[SPARE, rank], 1 / RANGE), RANGE)


@kernel
def adapt_distance(net: Net, work: Work, speed: float) -> None:
    """Bring nodes with credit nearer, through the relevances and the sharpness."""
    state, recall, near, row, table = (
        net.state,
        work.recall,
        work.per_active,
        work.per_input,
        net.input_table,
    )
    state.n_adapted += 1
    rate, step_size = _power_rate(net), speed * state.relevance_rate
    credit = v.load(near, (CREDIT, 0))

    v.store(near, (SPARE, 0), credit * -state.sharpness / (v.load(near, (DISTANCE, 0)) + recall.floor))
    for i in range(0, state.n_inputs, WIDTH):
        x, cap, absent = v.load(row, (VALUE, i)), v.load(table, (CAP, i)), v.load(row, (ABSENT, i))
        slopes = v.splat(0.0)
        for rank in range(recall.n_active):
            slopes = v.fma(
                gap(v.load(net.incoming, (work.active[rank], i)), x, cap, absent), near[SPARE, rank], slopes
            )
        slopes *= v.load(row, (SCALE, i))
        power = v.load(table, (RELEVANCE_POWER, i))
        power = v.if_less(
            0.0, v.load(row, (SCALE, i)), v.fma(v.fma(slopes, slopes, 1e-12) - power, rate, power), power
        )
        relevance = v.load(table, (RELEVANCE, i)) * _growth(
            v.clip(slopes * step_size / v.sqrt(power + 1e-12), -0.5, 0.5)
        )
        v.store(table, (RELEVANCE_POWER, i), power)
        v.store(table, (RELEVANCE, i), v.clip(relevance, 1 / RANGE, RANGE))

    slope = -state.sharpness * v.total(credit * v.load(near, (LOG_RATIO, 0)))
    state.sharpness_power += rate * (slope * slope + 1e-12 - state.sharpness_power)
    state.sharpness = min(
        max(state.sharpness * _growth(step_size * slope / math.sqrt(state.sharpness_power)), 0.4), 50.0
    )
