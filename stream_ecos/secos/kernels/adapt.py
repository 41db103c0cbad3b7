"""Gradient steps of the adaptive rules: relevances, sharpness, node masses and the linear model.

The nodes' vote climbs ln(vote for the true class + 0.1), or descends a regressor's Huber error. Steps are
divided by the gradient's running root mean square, so one rate suits all data.
"""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    CAP,
    CREDIT,
    DISTANCE,
    ERROR,
    EVIDENCE,
    INVERSE,
    LINEAR,
    LOG_RATIO,
    OPINION,
    OUTPUT,
    PULL,
    RELEVANCE,
    RELEVANCE_POWER,
    SCALE,
    SHARE,
    SLOPE_POWER,
    SPARE,
    STANDARD,
    VALUE,
    VOTE,
    Net,
    Work,
)
from stream_ecos.secos.kernels.recall import softmax
from stream_ecos.secos.kernels.search import gap

FIRST_SHARPNESS, FIRST_VOTE_WEIGHT, FIRST_LINEAR_WEIGHT = 4.0, 1.0, 0.3
MIXING_RATE = 0.01
LINEAR_FADING = 5e-4
RANGE = 400.0  # relevances and masses stay within this factor of 1


@kernel
def pace(net: Net, label: int) -> float:
    """1 while labels change about as often as chance would have it, and near 0 when rows come sorted by class.

    In a long run of one label the gradient only says "always answer this", so the steps that affect
    every class are scaled by the pace.
    """
    state = net.state[0]
    state.changes = 0.998 * state.changes + (state.n_learned > 0 and label != state.last_label) + 1e-30
    chance = 1 - net.classes[label].weight / max(state.total_weight, 1e-300)
    state.expected_changes = 0.998 * state.expected_changes + chance + 1e-30
    return min(1.0, 6 * state.changes / (state.expected_changes + 0.01)) ** 2


@kernel
def _growth(step: Any) -> Any:
    """e ** step for a small step."""
    return 1.0 + step + step * step * 0.5


@kernel
def _power_rate(net: Net) -> float:
    return max(1 / net.state[0].n_adapted, 0.002)


@kernel
def credit_classes(net: Net, work: Work, label: int, weight: float, speed: float) -> None:
    """Each active node's credit and the linear model's errors; and a step for the weights that mix the two."""
    state, near, out = net.state[0], work.per_active, work.per_output
    for rank in range(work.recall[0].n_active):
        near[CREDIT, rank] = net.outgoing[work.active[rank], label]
    voted = out[VOTE, label]
    credit = v.load(near, (SHARE, 0)) * (v.load(near, (CREDIT, 0)) - voted) * (weight / (voted + 0.1))
    v.store(near, (CREDIT, 0), credit)

    softmax(out, np.int64(LINEAR), np.int64(ERROR), state.n_outputs)
    mean_evidence = mean_score = v.splat(0.0)
    for i in range(0, state.n_outputs, WIDTH):
        mean_evidence = v.fma(v.load(out, (OUTPUT, i)), v.load(out, (EVIDENCE, i)), mean_evidence)
        mean_score = v.fma(v.load(out, (OUTPUT, i)), v.load(out, (OPINION, i)), mean_score)
        wanted = v.if_less(v.magnitude(v.count_from(i) - label), 0.5, 1.0, 0.0)
        v.store(out, (ERROR, i), (wanted - v.load(out, (ERROR, i))) * weight)
    rate = _power_rate(net)
    slope = weight * (out[EVIDENCE, label] - v.total(mean_evidence))
    state.vote_power += rate * (slope * slope + 1e-12 - state.vote_power)
    state.vote_weight = min(
        max(state.vote_weight + speed * MIXING_RATE * slope / math.sqrt(state.vote_power), 0.25), 8.0
    )
    slope = weight * (out[OPINION, label] - v.total(mean_score))
    state.linear_power += rate * (slope * slope + 1e-12 - state.linear_power)
    state.linear_weight = min(
        max(state.linear_weight + speed * MIXING_RATE * slope / math.sqrt(state.linear_power), 0.0), 8.0
    )


@kernel
def credit_targets(net: Net, work: Work, weight: float) -> None:
    """Credit each active node by how far its answer, carried along the linear slopes, lies toward the target."""
    state, near, out, row = net.state[0], work.per_active, work.per_output, work.per_feature
    n_active = work.recall[0].n_active
    for i in range(0, state.n_features, WIDTH):
        v.store(row, (PULL, i), v.splat(0.0))
    v.store(near, (CREDIT, 0), v.splat(0.0))
    for output in range(state.n_outputs):
        inverse = net.target_table[INVERSE, output]
        error = (out[VALUE, output] - out[OUTPUT, output]) * inverse / max(2 * state.usual_error, 1e-9)
        pull = weight * min(max(error, -1.0), 1.0)
        out[ERROR, output] = pull
        for rank in range(n_active):
            lead = (net.outgoing[work.active[rank], output] - out[VOTE, output]) * inverse
            near[CREDIT, rank] += pull * min(max(lead, -20.0), 20.0)
        for i in range(state.n_features):
            row[PULL, i] += pull * net.linear[i + 1, output]
    for rank in range(n_active):
        carried = v.splat(0.0)
        for i in range(0, state.n_features, WIDTH):
            offset = v.load(row, (VALUE, i)) - v.load(net.incoming, (work.active[rank], i))
            standard = v.clip(
                v.if_nan(offset, 0.0, offset) * v.load(net.feature_table, (INVERSE, i)), -5.0, 5.0
            )
            carried = v.fma(standard, v.load(row, (PULL, i)), carried)
        near[CREDIT, rank] += v.total(carried)
    share, credit = v.load(near, (SHARE, 0)), v.load(near, (CREDIT, 0))
    v.store(near, (CREDIT, 0), share * (credit - v.total(share * credit)))


@kernel
def adapt_vote(net: Net, work: Work, speed: float) -> None:
    """Give nodes with credit a larger share, through their mass, the sharpness and the relevances."""
    state, recall, near, row, table = (
        net.state[0],
        work.recall[0],
        work.per_active,
        work.per_feature,
        net.feature_table,
    )
    rate, step_size = _power_rate(net), speed * state.relevance_rate
    credit = v.load(near, (CREDIT, 0))

    v.store(near, (SPARE, 0), _growth(v.clip(credit * speed, -0.5, 0.5)))
    for rank in range(recall.n_active):
        node = net.nodes[work.active[rank]]
        node.mass = min(max(node.mass * near[SPARE, rank], 1 / RANGE), RANGE)

    v.store(near, (SPARE, 0), credit * -state.sharpness / (v.load(near, (DISTANCE, 0)) + recall.floor))
    for i in range(0, state.n_features, WIDTH):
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


@kernel
def adapt_linear(net: Net, work: Work, speed: float) -> None:
    """An AdaGrad step whose sums fade, so that the linear model never stops following the stream."""
    state, out, row, table = net.state[0], work.per_output, work.per_feature, net.feature_table
    squares = v.splat(0.0)
    for output in range(0, state.n_outputs, WIDTH):
        squares = v.fma(v.load(out, (ERROR, output)), v.load(out, (ERROR, output)), squares)
    squared_error, step_size = v.total(squares), speed * state.linear_rate
    for i in range(0, state.n_features, WIDTH):
        z, power = v.load(row, (STANDARD, i)), v.load(table, (SLOPE_POWER, i))
        power = v.if_less(0.0, z * z, v.fma(z * z, squared_error, power * (1 - LINEAR_FADING)), power)
        v.store(table, (SLOPE_POWER, i), power)
        v.store(row, (PULL, i), z * step_size / v.sqrt(power + 1.0))
    state.bias_power = state.bias_power * (1 - LINEAR_FADING) + squared_error
    bias_step = 0.0 if state.regression else step_size / math.sqrt(state.bias_power + 1)
    for output in range(0, state.n_outputs, WIDTH):
        error = v.load(out, (ERROR, output))
        v.store(net.linear, (0, output), v.fma(error, bias_step, v.load(net.linear, (0, output))))
        for position in range(work.recall[0].n_present):
            i = work.present[position]
            v.store(
                net.linear, (i + 1, output), v.fma(error, row[PULL, i], v.load(net.linear, (i + 1, output)))
            )
