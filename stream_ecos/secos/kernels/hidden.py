"""A small hidden layer over the inputs' curves, for the sharp interactions that distances blur.

It learns each row, and then rehearses a few nodes. It answers with the running mean of its weights.
"""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.inputs import standardise
from stream_ecos.secos.kernels.layout import (
    BY_HIDDEN,
    CENTRE,
    CURVE_ROWS,
    ERROR,
    INVERSE,
    LIVE,
    MEAN,
    MIX,
    REHEARSED_KNOT,
    REHEARSED_STANDARD,
    STANDARD,
    Net,
    Work,
)
from stream_ecos.secos.kernels.terms import SCATTER
from stream_ecos.secos.kernels.wide import knot_of, softmax

ACTIVITY, BLAME = range(2)  # rows of `per_unit`
FADING = 0.005  # of the weights, for each unit of step size
MEMORY = 1000.0  # steps, of the mean
AVERAGING = 64  # steps between updates of the mean


@kernel
def in_use(net: Net) -> bool:
    return net.hidden.shape[1] > 0 and net.state.hidden_rate > 0


@kernel
def _seen_input(net: Net, n: int) -> int:
    """The layer sees all the inputs but the directions."""
    return n if n < net.state.first_direction else n + net.state.n_directions


@kernel
def forward(net: Net, work: Work, which: int, row: int, out: np.ndarray, out_row: int) -> None:
    """Score the inputs whose standard values are in `per_input[row]`, and whose knots are in the next row."""
    weights, units = net.hidden, net.hidden.shape[2]
    for unit in range(0, units, 2 * WIDTH):
        a = b = c = d = v.splat(0.0)
        for n in range(net.state.n_inputs - net.state.n_directions):
            i = _seen_input(net, n)
            knot, share = knot_of(work, row + 1, i)
            line, standard = i * CURVE_ROWS + CURVE_ROWS - 1, work.per_input[row, i]
            rest = np.float32(1) - share
            a += v.fma(
                v.load(weights, (which, knot, unit)), rest, v.load(weights, (which, knot + 1, unit)) * share
            )
            b += v.fma(
                v.load(weights, (which, knot, unit + WIDTH)),
                rest,
                v.load(weights, (which, knot + 1, unit + WIDTH)) * share,
            )
            c = v.fma(v.load(weights, (which, line, unit)), standard, c)
            d = v.fma(v.load(weights, (which, line, unit + WIDTH)), standard, d)
        v.store(work.per_unit, (ACTIVITY, unit), v.maximum(a + c, 0.0))
        v.store(work.per_unit, (ACTIVITY, unit + WIDTH), v.maximum(b + d, 0.0))
    for output in range(0, net.state.n_outputs, WIDTH):
        scores = v.splat(0.0)
        for lane in range(min(WIDTH, net.state.n_outputs - output)):
            parts = v.splat(0.0)
            for unit in range(0, units, WIDTH):
                parts = v.fma(
                    v.load(net.readout, (which, output + lane, unit)),
                    v.load(work.per_unit, (ACTIVITY, unit)),
                    parts,
                )
            scores = v.if_less(v.count_from(0), lane, scores, v.total(parts))
        v.store(out, (out_row, output), v.if_less(v.count_from(output), net.state.n_outputs, scores, 0.0))


@kernel
def _add(weights: np.ndarray, row: int, unit: int, steps: object, amount: float) -> None:
    v.store(weights, (LIVE, row, unit), v.fma(steps, amount, v.load(weights, (LIVE, row, unit))))


@kernel
def _step(net: Net, work: Work, row: int, target: float, weight: float) -> None:
    """One step of gradient descent, with each unit's and each output's steps divided by their running size."""
    state, out, units = net.state, work.per_output, net.hidden.shape[2]
    forward(net, work, np.int64(LIVE), row, out, np.int64(ERROR))
    state.n_rehearsed += 1
    if state.regression:
        miss, noise = target - out[ERROR, 0], max(state.hidden_error, 1e-3)
        out[ERROR, 0] = -min(max(miss / noise, -1.0), 1.0)
        state.hidden_error += (min(abs(miss), 5 * noise) - noise) / min(state.n_rehearsed + 1, 200)
    else:
        softmax(out, np.int64(ERROR), np.int64(ERROR), state.n_outputs)
        out[ERROR, int(target)] -= 1
    rate, size = max(1 / state.n_rehearsed, 0.002), _step_size(net)
    squares = v.splat(0.0)
    for unit in range(0, units, WIDTH):
        squares = v.fma(
            v.load(work.per_unit, (ACTIVITY, unit)), v.load(work.per_unit, (ACTIVITY, unit)), squares
        )
        v.store(work.per_unit, (BLAME, unit), v.splat(0.0))
    activity = v.total(squares) / units
    for output in range(state.n_outputs):
        error, record = -weight * out[ERROR, output], net.classes[output]
        record.readout_power += rate * (error * error * activity + 1e-9 - record.readout_power)
        if abs(error) < 0.003:
            continue
        step = 0.5 * error * size / math.sqrt(record.readout_power + 1e-3)
        for unit in range(0, units, WIDTH):
            readout = v.load(net.readout, (LIVE, output, unit))
            v.store(work.per_unit, (BLAME, unit), v.fma(readout, error, v.load(work.per_unit, (BLAME, unit))))
            v.store(
                net.readout,
                (LIVE, output, unit),
                v.fma(v.load(work.per_unit, (ACTIVITY, unit)), step, readout),
            )
    for unit in range(0, units, WIDTH):
        blame = v.if_less(
            0.0, v.load(work.per_unit, (ACTIVITY, unit)), v.load(work.per_unit, (BLAME, unit)), 0.0
        )
        power = v.load(net.unit_power, (0, unit))
        power = v.fma(v.fma(blame, blame, 1e-12) - power, rate, power)
        v.store(net.unit_power, (0, unit), power)
        v.store(work.per_unit, (BLAME, unit), blame * size / v.sqrt(power + 1e-7))
    for unit in range(0, units, 2 * WIDTH):
        low, high = v.load(work.per_unit, (BLAME, unit)), v.load(work.per_unit, (BLAME, unit + WIDTH))
        if not v.bits_at_most(1e-9, v.maximum(v.magnitude(low), v.magnitude(high))):
            continue
        for n in range(state.n_inputs - state.n_directions):
            i = _seen_input(net, n)
            knot, share = knot_of(work, row + 1, i)
            for at, amount in (
                (knot, np.float32(1) - share),
                (knot + 1, share),
                (i * CURVE_ROWS + CURVE_ROWS - 1, work.per_input[row, i]),
            ):
                _add(net.hidden, at, unit, low, amount)
                _add(net.hidden, at, unit + WIDTH, high, amount)


@kernel
def _step_size(net: Net) -> float:
    return net.state.hidden_rate * max(1 / math.sqrt(1 + net.state.n_rehearsed / 3000), 0.15)


@kernel
def _average(weights: np.ndarray, rows: int, keep: float, rate: float) -> None:
    """Let the live weights fade a little, and move the mean toward them."""
    for row in range(rows):
        for unit in range(0, weights.shape[2], WIDTH):
            live, mean = v.load(weights, (LIVE, row, unit)) * keep, v.load(weights, (MEAN, row, unit))
            live = v.if_less(v.magnitude(live), 1e-9, 0.0, live)
            mean = v.fma(live - mean, rate, mean)
            v.store(weights, (LIVE, row, unit), live)
            v.store(weights, (MEAN, row, unit), v.if_less(v.magnitude(mean), 1e-12, 0.0, mean))


@kernel
def standard_target(net: Net, held: float) -> float:
    return min(max((held - net.target_table[CENTRE, 0]) * net.target_table[INVERSE, 0], -100.0), 100.0)


@kernel
def learn(net: Net, work: Work, target: float, weight: float) -> None:
    """Learn the row, then rehearse nodes. The effort follows the layer's weight in the answer, unless it is new."""
    state, before = net.state, net.state.n_rehearsed
    merit = min(max(net.mixer[MIX, BY_HIDDEN] / 0.15, 0.3), 1.0)
    state.hidden_steps += 6.0 if before < 1024 else merit * (1.2 + 3.3 / (1 + state.n_learned / 2048))
    steps = int(state.hidden_steps)
    state.hidden_steps -= steps
    for turn in range(min(steps, 16) if state.n_nodes else 0):
        if turn:
            share = (np.uint64(state.n_rehearsed) * SCATTER) >> np.uint64(32)
            index = np.int64((share * np.uint64(state.n_nodes)) >> np.uint64(32))
            for i in range(0, state.n_inputs, WIDTH):
                standard, knot = standardise(net, v.load(net.incoming, (index, i)), i)
                v.store(work.per_input, (REHEARSED_STANDARD, i), standard)
                v.store(work.per_input, (REHEARSED_KNOT, i), knot)
            node = net.nodes[index]
            target = standard_target(net, net.outgoing[index, 0]) if state.regression else float(node.label)
            weight = 1.0
        _step(net, work, REHEARSED_STANDARD if turn else STANDARD, target, weight)
    if state.n_rehearsed // AVERAGING > before // AVERAGING:
        keep = 1 - FADING * _step_size(net) * AVERAGING
        rate = min(1.0, AVERAGING * max(1 / MEMORY, 8 / state.n_rehearsed))
        _average(net.hidden, state.n_inputs * CURVE_ROWS, keep, rate)
        _average(net.readout, state.n_outputs, keep, rate)
