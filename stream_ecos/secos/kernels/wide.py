"""The wide model: a weight for each output and each term, line and knot of a curve.

Each weight is a belief with a variance, and a row updates them as a Kalman filter would, with the
covariances left out. So an id that has been seen twice moves quickly and one seen often moves slowly, and the
weights that know least take most of a row's surprise. Variances creep back up, to follow drift.
"""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import terms
from stream_ecos.secos.kernels.layout import (
    BY_TERMS,
    CODE,
    CURVATURE,
    CURVE_ROWS,
    DOUBT,
    EFFECT,
    ERROR,
    FORMER,
    KNOT,
    NUMBERS_SCORE,
    SCORE,
    STANDARD,
    SURENESS,
    VALUE,
    WEIGHT,
    WORDS_SCORE,
    Batch,
    Net,
    Work,
)

USUAL_RATE = 0.3  # the `linear_rate` at which the first variances are those below

# First variances, in log odds or in a target's spreads. That of words is learned, from one of two starts.
BIAS_VARIANCE, LINE_VARIANCE, CURVE_VARIANCE, CATEGORY_VARIANCE, TIME_VARIANCE = 1.0, 0.015, 0.03, 0.1, 0.03
TEXT_VARIANCE, WORDS_BESIDE_FIELDS = 1.0, 0.05
MANY_CLASSES, QUANTITIES = 4.0, 0.5  # factors for a category's variance

# The variance that a use gives back, as multiples of the `forgetting_rate`. A curve's is 1.
BIAS_DRIFT, LINE_DRIFT, TERM_DRIFT, QUANTITY_DRIFT = 30.0, 2.0, 2.0, 10.0

CAUTION = 0.05  # the squared error's share in the curvature, so that a surprise cannot throw a weight far


@kernel
def _add_term(net: Net, work: Work, slot: int, row: int, amount: float) -> None:
    for output in range(0, net.state.n_outputs, WIDTH):
        weights = v.load_row(net.term_weights, (slot, row, output))
        v.store(
            work.parts, (BY_TERMS, output), v.fma(weights, amount, v.load(work.parts, (BY_TERMS, output)))
        )


@kernel
def score_terms(net: Net, work: Work, batch: Batch, row: int) -> None:
    """Sum the terms' weights, and give the nodes each category's effect: how it shifts the odds, or the target."""
    state, known = net.state, 0
    for output in range(0, state.n_outputs, WIDTH):
        v.store(work.parts, (BY_TERMS, output), v.splat(0.0))
    n_inputs = state.n_inputs if state.n_coded else 0
    start, stop, length = terms.span(batch, row)
    for at in range(start - n_inputs, stop):
        i = at - start + n_inputs
        if at >= start:
            slot, amount = terms.find(net, batch.hashes[at] | 1), batch.amounts[at] * length
        elif terms.is_coded(net, i):
            slot, amount = terms.find(net, work.keys[i]), 1.0
            work.slots[i] = slot
        else:
            continue
        if slot >= 0:
            known += at >= start
            _add_term(net, work, slot, terms.served_row(net, slot, work.recall.late), amount)
    work.recall.n_terms = known
    for i in range(n_inputs):
        column = net.inputs[i]
        if column.part == EFFECT and work.raw[column.source] == work.raw[column.source]:
            slot, effect = work.slots[column.source], np.float32(0)
            if slot >= 0:
                weights = net.term_weights[slot, terms.served_row(net, slot, work.recall.late)]
                effect = weights[0] if state.regression else weights[column.lane] - weights[0]
            work.per_input[VALUE, i] = effect


@kernel
def knot_of(work: Work, row: int, i: int) -> tuple[Any, Any]:
    """The first of the two rows of input `i`'s curve that its value lies between, and the second's share."""
    place = work.per_input[row, i]
    knot = np.int32(place)
    return np.int64(i) * CURVE_ROWS + knot, place - np.float32(knot)


@kernel
def score_numbers(net: Net, work: Work) -> None:
    """Sum the bias, the lines and the curves."""
    version = FORMER if work.recall.late else WEIGHT
    for output in range(0, net.state.n_outputs, WIDTH):
        lines, below, above = v.load_row(net.lines, (0, version, output)), v.splat(0.0), v.splat(0.0)
        for n in range(work.recall.n_numbers):
            i = work.numbers[n]
            lines = v.fma(v.load_row(net.lines, (i + 1, version, output)), work.per_input[STANDARD, i], lines)
            if len(net.curves):
                knot, share = knot_of(work, KNOT, i)
                below = v.fma(v.load(net.curves, (knot, version, output)), np.float32(1) - share, below)
                above = v.fma(v.load(net.curves, (knot + 1, version, output)), share, above)
        v.store(work.per_output, (NUMBERS_SCORE, output), lines + below + above)


@kernel
def softmax(table: np.ndarray, source: int, destination: int, width: int) -> None:
    top = v.splat(-math.inf)
    for i in range(0, width, WIDTH):
        top = v.maximum(v.if_less(v.count_from(i), width, v.load(table, (source, i)), -math.inf), top)
    peak, mass = v.largest(top), v.splat(0.0)
    for i in range(0, width, WIDTH):
        part = v.if_less(
            v.count_from(i), width, v.exp(v.minimum(v.load(table, (source, i)) - peak, 0.0)), 0.0
        )
        v.store(table, (destination, i), part)
        mass += part
    inverse = np.float32(1) / v.total(mass)
    for i in range(0, width, WIDTH):
        v.store(table, (destination, i), v.load(table, (destination, i)) * inverse)


@kernel
def _doubt(weights: np.ndarray, row: int, output: int, amount: Any) -> Any:
    """A weight's part in the variance of the score, for a first variance of 1."""
    return (1.0 - v.load_row(weights, (row, SURENESS, output))) * (amount * amount)


@kernel
def _update(
    weights: np.ndarray, row: int, output: int, amount: Any, pull: Any, curvature: Any, drift: Any
) -> None:
    """`pull` and `curvature` come multiplied by the weight's first variance, and `drift` divided by it."""
    weight, doubt = (
        v.load_row(weights, (row, WEIGHT, output)),
        1.0 - v.load_row(weights, (row, SURENESS, output)),
    )
    square = amount * amount
    v.store_row(weights, (row, WEIGHT, output), v.fma(doubt * amount, pull, weight))
    doubt = doubt / v.fma(doubt * square, curvature, 1.0) + drift * square
    v.store_row(weights, (row, SURENESS, output), v.maximum(1.0 - doubt, 0.0))


@kernel
def _visit_terms(net: Net, work: Work, batch: Batch, row: int, update: bool, drift: float) -> None:
    """Add each term's present weight and doubt to the row's, or once the row's error is known, update it."""
    state, out, weights = net.state, work.per_output, net.term_weights
    n_inputs, scale = state.n_inputs if state.n_coded else 0, state.linear_rate / USUAL_RATE
    start, stop, length = terms.span(batch, row)
    factor = QUANTITIES if state.regression else MANY_CLASSES if state.n_outputs > 2 else 1.0
    for at in range(start - n_inputs, stop if len(net.terms) else start - n_inputs):
        i = at - start + n_inputs
        if at >= start:
            key, amount = batch.hashes[at] | 1, np.float32(batch.amounts[at] * length)
            variance, sums = scale * state.word_variance, WORDS_SCORE
        elif terms.is_coded(net, i):
            key, amount, sums = work.keys[i], np.float32(1), SCORE
            variance = scale * factor * (CATEGORY_VARIANCE if net.inputs[i].part == CODE else TIME_VARIANCE)
        else:
            continue
        slot = terms.find(net, key) if update else terms.admit(net, key)
        own_drift = np.float32(drift * TERM_DRIFT / variance)
        for output in range(0, state.n_outputs if slot >= 0 else 0, WIDTH):
            if update:
                pull, curvature = v.load(out, (ERROR, output)), v.load(out, (CURVATURE, output))
                _update(weights, slot, output, amount, pull * variance, curvature * variance, own_drift)
            else:
                weight, doubt = (
                    v.load_row(weights, (slot, WEIGHT, output)),
                    _doubt(weights, slot, output, amount),
                )
                v.store(out, (sums, output), v.fma(weight, amount, v.load(out, (sums, output))))
                v.store(out, (DOUBT, output), v.fma(doubt, variance, v.load(out, (DOUBT, output))))


@kernel
def _adapt_word_variance(net: Net, slope: float) -> None:
    """Words whose scores keep falling short of the labels need more room to move, and those that overshoot less."""
    state = net.state
    if slope:
        state.word_power += (slope * slope - state.word_power) * (0.01 if state.word_power else 1.0)
        step = 0.01 * slope / math.sqrt(state.word_power + 1e-12)
        state.word_variance = min(max(state.word_variance * (1 + step), 0.005), TEXT_VARIANCE)


@kernel
def _numbers_doubt(net: Net, work: Work, output: int) -> Any:
    lines, curves = v.splat(0.0), v.splat(0.0)
    for n in range(work.recall.n_numbers):
        i = work.numbers[n]
        lines += _doubt(net.lines, i + 1, output, work.per_input[STANDARD, i])
        if len(net.curves):
            knot, share = knot_of(work, KNOT, i)
            curves += _doubt(net.curves, knot, output, np.float32(1) - share) + _doubt(
                net.curves, knot + 1, output, share
            )
    return _doubt(net.lines, 0, output, 1.0) * BIAS_VARIANCE + lines * LINE_VARIANCE + curves * CURVE_VARIANCE


@kernel
def _update_numbers(net: Net, work: Work, output: int, drift: float) -> None:
    scale = net.state.linear_rate / USUAL_RATE
    pull, curvature = (
        v.load(work.per_output, (ERROR, output)) * scale,
        v.load(work.per_output, (CURVATURE, output)) * scale,
    )
    drift /= scale
    _update(
        net.lines,
        0,
        output,
        1.0,
        pull * BIAS_VARIANCE,
        curvature * BIAS_VARIANCE,
        drift * BIAS_DRIFT / BIAS_VARIANCE,
    )
    line, curve = LINE_VARIANCE, CURVE_VARIANCE
    line_pull, line_curvature, line_drift = (
        pull * line,
        curvature * line,
        np.float32(drift * LINE_DRIFT / line),
    )
    curve_pull, curve_curvature, curve_drift = pull * curve, curvature * curve, np.float32(drift / curve)
    for n in range(work.recall.n_numbers):
        i = work.numbers[n]
        _update(net.lines, i + 1, output, work.per_input[STANDARD, i], line_pull, line_curvature, line_drift)
        if len(net.curves):
            knot, share = knot_of(work, KNOT, i)
            _update(net.curves, knot, output, np.float32(1) - share, curve_pull, curve_curvature, curve_drift)
            _update(net.curves, knot + 1, output, share, curve_pull, curve_curvature, curve_drift)


@kernel
def _note_errors(net: Net, work: Work, target: float, weight: float) -> None:
    """From the row's scores and their doubt: each output's curvature, and the error that its weights will share."""
    state, out = net.state, work.per_output
    for output in range(0, state.n_outputs, WIDTH):
        v.store(out, (SCORE, output), v.load(out, (SCORE, output)) + v.load(out, (WORDS_SCORE, output)))
    miss, noise, slopes = target - out[SCORE, 0], max(state.wide_error, 1e-3), v.splat(0.0)
    if state.regression:
        state.wide_error += (min(abs(miss), 5 * noise) - noise) / min(state.n_learned + 2, 200)
    else:
        softmax(out, np.int64(SCORE), np.int64(SCORE), state.n_outputs)
    for output in range(0, state.n_outputs, WIDTH):
        if state.regression:
            curvature = v.if_less(v.count_from(0), 1, 1 / (noise * max(abs(miss), noise)), 0.0)
            error = curvature * miss
        else:
            chance = v.load(out, (SCORE, output))
            error = v.load(out, (VALUE, output)) - chance
            curvature = v.fma(chance * (1.0 - chance), 1 - CAUTION, error * error * CAUTION)
            curvature *= (
                2.0 if state.n_outputs == 2 else 1.0
            )  # the other class's weights move the odds as far again
        slopes = v.fma(error, v.load(out, (WORDS_SCORE, output)), slopes)
        curvature *= weight
        v.store(out, (CURVATURE, output), curvature)
        v.store(out, (ERROR, output), error * weight / v.fma(curvature, v.load(out, (DOUBT, output)), 1.0))
    if state.n_inputs:
        _adapt_word_variance(net, v.total(slopes))


@kernel
def learn(net: Net, work: Work, batch: Batch, row: int, target: float, weight: float) -> None:
    """`target` is a class's number, or a quantity in spreads from its centre, whose loss is Huber's."""
    state, out = net.state, work.per_output
    if not state.word_power:
        state.word_variance = WORDS_BESIDE_FIELDS if state.n_inputs else TEXT_VARIANCE
    # A grown classifier is so sure of its numbers that their doubt is not worth adding up.
    sure = not state.regression and state.n_learned > 1024 and len(net.curves) > 0 and weight < 2
    for output in range(0, state.n_outputs, WIDTH):
        v.store(out, (SCORE, output), v.load(out, (NUMBERS_SCORE, output)))
        v.store(out, (WORDS_SCORE, output), v.splat(0.0))
        doubt = v.splat(0.0) if sure else _numbers_doubt(net, work, output)
        v.store(out, (DOUBT, output), doubt * (state.linear_rate / USUAL_RATE))
    drift = state.forgetting_rate * (QUANTITY_DRIFT * state.wide_error**2 if state.regression else 1.0)
    for turn in range(2):  # a loop, so that the visit is compiled once
        _visit_terms(net, work, batch, row, turn == 1, drift)
        if not turn:
            _note_errors(net, work, target, weight)
    for output in range(0, state.n_outputs, WIDTH):
        if state.regression or v.bits_at_most(0.001, v.magnitude(v.load(out, (ERROR, output)))):
            _update_numbers(net, work, output, drift)
