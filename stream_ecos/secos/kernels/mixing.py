"""The answer as a weighted sum of its parts, whose weights learn from the answer as it was served.

A classifier's parts are scores for a softmax. A regressor's are corrections to the nodes' answer, in spreads
of the target. The few weights take Newton steps, so that parts which nearly agree are soon told apart.
"""

from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import periods
from stream_ecos.secos.kernels.adapt import changing
from stream_ecos.secos.kernels.layout import (
    BY_DEFERENCE,
    BY_HIDDEN,
    BY_NODES,
    BY_NUMBERS,
    BY_PRIOR,
    BY_RECOGNITION,
    BY_TERMS,
    CENTRE,
    INVERSE,
    MIX,
    NUMBERS_SCORE,
    OUTPUT,
    SPARE,
    VALUE,
    VOTE,
    Net,
    Work,
)
from stream_ecos.secos.kernels.rare import CLOSE
from stream_ecos.secos.kernels.recall import is_unfamiliar
from stream_ecos.secos.kernels.wide import softmax

FIRST_WEIGHTS = 0.25, 0.15, 0.5, 0.7, 0.1, 1.0, 1.0
"""A classifier's, by `PARTS`. A regressor starts with the nodes' answer alone."""
FIRST_VARIANCE = 0.02
DRIFT, QUANTITY_DRIFT = 1.5e-4, 4.5e-4  # how far each row takes the covariance back to its first value
VOTE_FLOOR = 0.02


@kernel
def _weighted(net: Net, work: Work, first: int, stop: int, output: int) -> Any:
    scores = v.splat(0.0)
    for part in range(first, stop):
        scores = v.fma(v.load(work.parts, (part, output)), net.mixer[MIX, part], scores)
    return scores


@kernel
def weigh_classes(net: Net, work: Work) -> None:
    """As far as the nodes vote for an unfamiliar class, the other parts defer, and do not speak against it.

    Where its node is close, the class is recognised, and takes the lead.
    """
    state, out, parts = net.state, work.per_output, work.parts
    for label in range(state.n_outputs):
        parts[BY_PRIOR, label] = (net.classes[label].weight + 1e-30) / (state.total_weight + 1e-30) + 0.5 / (
            state.n_learned + 1
        )
        parts[BY_DEFERENCE, label] = is_unfamiliar(net, label)
    # Rows that come sorted by class teach the lines only the last class, and the mixing weights nothing.
    once_each = state.changes < state.n_outputs
    sorted_rows = min(max(2 - 4 * changing(net), 0.0), 1.0) * (1 - state.deference) * once_each
    top = v.splat(-1e30)
    for label in range(0, state.n_outputs, WIDTH):
        lanes = v.count_from(label)
        v.store(
            parts, (BY_NODES, label), v.log(v.load(out, (VOTE, label)) + VOTE_FLOOR) * (1 + 3 * sorted_rows)
        )
        v.store(
            parts,
            (BY_PRIOR, label),
            v.if_less(lanes, state.n_outputs, v.log(v.load(parts, (BY_PRIOR, label))), 0.0),
        )
        v.store(parts, (BY_NUMBERS, label), v.load(out, (NUMBERS_SCORE, label)) * (1 - sorted_rows))
        others = _weighted(net, work, BY_PRIOR, BY_DEFERENCE, label)
        v.store(out, (OUTPUT, label), others)
        top = v.maximum(v.if_less(lanes, state.n_outputs, others, -1e30), top)
    peak, close = v.largest(top), np.float32(work.recall.distance < CLOSE * state.usual_distance)
    for label in range(0, state.n_outputs, WIDTH):
        others, backing = (
            v.load(out, (OUTPUT, label)),
            v.minimum(v.fma(v.load(out, (VOTE, label)), 2.0, state.deference), 1.0),
        )
        unfamiliar = v.if_less(
            v.count_from(label), state.n_outputs, v.load(parts, (BY_DEFERENCE, label)), 0.0
        )
        lift, lead = backing * (peak - others), v.load(out, (VOTE, label)) * (2 - 2 * state.deference)
        deference, recognition = (
            unfamiliar * v.fma(lead, 0.5, lift) * (1 - close),
            unfamiliar * (lift + lead) * close,
        )
        v.store(parts, (BY_DEFERENCE, label), deference)
        v.store(parts, (BY_RECOGNITION, label), recognition)
        scores = v.fma(v.load(parts, (BY_NODES, label)), net.mixer[MIX, BY_NODES], others)
        v.store(out, (OUTPUT, label), scores + _weighted(net, work, BY_DEFERENCE, MIX, label))
    softmax(out, np.int64(OUTPUT), np.int64(OUTPUT), state.n_outputs)


@kernel
def weigh_estimates(net: Net, work: Work, with_hidden: bool) -> None:
    """The wide model and the hidden layer each pull the nodes' answer toward their own."""
    out, parts, table = work.per_output, work.parts, net.target_table
    base, inverse = work.recall.base, table[INVERSE, 0]
    standard = min(max((base - table[CENTRE, 0]) * inverse, -100.0), 100.0)
    parts[BY_NODES, 0], parts[BY_PRIOR, 0] = standard, 1.0
    parts[BY_DEFERENCE, 0] = parts[BY_RECOGNITION, 0] = 0.0
    parts[BY_NUMBERS, 0] = (
        out[NUMBERS_SCORE, 0] + parts[BY_TERMS, 0] - standard if net.state.linear_rate else 0.0
    )
    parts[BY_HIDDEN, 0] = parts[BY_HIDDEN, 0] - standard if with_hidden else 0.0
    correction = 0.0
    for part in range(MIX):
        correction += parts[part, 0] * net.mixer[MIX, part]
    out[OUTPUT, 0] = base + correction / inverse if inverse > 0 else base


@kernel
def _first_covariance(net: Net, part: int) -> Any:
    """A row of it. The nodes, the numbers and the hidden layer each hold the classes' prior, so as one of them
    gains weight the prior is expected to lose as much.
    """
    lanes = v.count_from(0)
    own, prior = (
        v.if_less(v.magnitude(lanes - part), 0.5, 1.0, 0.0),
        v.if_less(v.magnitude(lanes - BY_PRIOR), 0.5, 1.0, 0.0),
    )
    row = own
    if not net.state.regression:
        if part == BY_PRIOR:
            holders = v.if_less(
                lanes, BY_HIDDEN + 0.5, v.if_less(v.magnitude(lanes - BY_TERMS), 0.5, 0.0, 1.0), 0.0
            )
            row = own * 7.0 - holders
        elif part <= BY_HIDDEN and part != BY_TERMS:
            row = own - prior
    return row * FIRST_VARIANCE


@kernel
def learn(net: Net, work: Work, weight: float) -> None:
    """An on-line Newton step on the log loss, or on a regressor's absolute error."""
    state, out, mixer, lanes = net.state, work.per_output, net.mixer, v.count_from(0)
    if mixer[0, 0] == 0:
        doubt(net)
    pull, drift = 0.0, QUANTITY_DRIFT if state.regression else DRIFT
    if state.regression:
        miss, noise = (
            (out[VALUE, 0] - out[OUTPUT, 0]) * net.target_table[INVERSE, 0],
            max(state.served_error, 1e-4),
        )
        pull = min(max(2 * miss / noise, -1.0), 1.0) / noise
    if work.recall.late:
        # Rows of one period that err together, as in a storm, are less evidence than their number.
        shift = pull if state.regression else out[VALUE, 0] - out[OUTPUT, 0]
        state.period_sum += shift
        state.period_squares += shift * shift
        discount = max((periods.dependence(net) - 1.5) * 1.5, 1.0)
        weight /= discount
        drift /= 1.0 if state.regression else discount
    slopes = steps = v.splat(0.0)
    for part in range(MIX):
        if state.regression:
            slope = np.float32(pull * work.parts[part, 0])
        else:
            products = v.splat(0.0)
            for label in range(0, state.n_outputs, WIDTH):
                error = v.load(out, (VALUE, label)) - v.load(out, (OUTPUT, label))
                products = v.fma(error, v.load(work.parts, (part, label)), products)
            slope = v.total(products)
        slopes = v.if_less(lanes, part, slopes, slope)
        steps = v.fma(v.load(mixer, (part, 0)), slope, steps)
    gain = np.float32(weight / (1 + weight * max(v.total(steps * slopes), 0.0)))
    v.store(work.per_active, (SPARE, 0), steps)
    for part in range(MIX):
        row = v.load(mixer, (part, 0)) - steps * work.per_active[SPARE, part] * gain
        row = v.if_less(v.magnitude(row), 1e-15, 0.0, row)
        v.store(mixer, (part, 0), v.fma(_first_covariance(net, part) - row, drift, row))
    # The prior may count against itself, since the other parts hold it too. So may a regressor's corrections.
    # Among even classes nothing would hold it back from growing to crush a silent one.
    from_prior = v.magnitude(lanes - BY_PRIOR)
    least, most = (
        v.if_less(from_prior, 0.5, -8.0, -1.0 * state.regression),
        v.if_less(from_prior, 0.5, 1.0, 8.0),
    )
    v.store(mixer, (MIX, 0), v.clip(v.fma(steps, gain, v.load(mixer, (MIX, 0))), least, most))
    state.deference = max(state.deference - 0.002, 0.0)


@kernel
def doubt(net: Net) -> None:
    """Take the weights as unknown again, so that they move quickly."""
    for part in range(MIX):
        v.store(net.mixer, (part, 0), _first_covariance(net, part))
