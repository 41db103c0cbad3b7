"""The one training step, and the compiled loop through which every caller reaches it."""

import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from stream_ecos.network import adapt, recall, structure
from stream_ecos.network import lanes as v
from stream_ecos.network.columns import encode, settle, track, usable
from stream_ecos.network.lanes import WIDTH, kernel
from stream_ecos.network.layout import (
    CATEGORY,
    CENTRE,
    DISTANCE,
    INVERSE,
    OUTPUT,
    UNSEEN,
    VALUE,
    VOTE,
    Batch,
    Net,
    Work,
)
from stream_ecos.network.search import measure, nearest, place

QUOTA = 32  # while rows come sorted, a class may take one node in so many of the budget without being wrong


@kernel
def _forward(net: Net, work: Work, values: np.ndarray, row: int) -> None:
    state, result = net.state[0], work.recall[0]
    recall.read(net, work, values)
    result.n_active = 0
    if result.n_present and state.n_nodes:
        measure(net, work, row)
        with_neighbour = 2 if state.aggregation_distance > 0 else 1
        result.n_active = nearest(work, state.n_nodes, max(state.active_nodes, with_neighbour))
    if result.n_active:
        recall.vote(net, work)
        if state.adaptive:
            if state.regression:
                recall.offset_from_vote(net, work)
            recall.apply_linear(net, work)
            if not state.regression:
                recall.weigh_classes(net, work)
    if not state.regression:
        recall.choose_class(net, work)


@kernel
def _answer(net: Net, work: Work, batch: Batch, step: int) -> None:
    """Outputs in the user's terms. When no node has anything to say: the class prior, or the mean target."""
    state, result, out = net.state[0], work.recall[0], work.per_output
    if state.regression:
        for output in range(state.n_outputs):
            value = float(out[OUTPUT, output] if result.n_active else net.target_table[CENTRE, output])
            column = net.targets[output]
            batch.answers[step, output] = (
                value if column.kind == UNSEEN else column.origin + value / column.factor
            )
        return
    best = result.best
    if best < 0:
        for label in range(state.n_outputs):
            if best < 0 or net.classes[label].weight > net.classes[best].weight:
                best = label
    batch.answers[step, 0] = best
    if len(batch.probabilities):
        whole = 0.0
        for label in range(state.n_outputs):
            part = float(out[OUTPUT, label]) if result.best >= 0 else net.classes[label].weight
            batch.probabilities[step, label] = part
            whole += part
        for label in range(state.n_outputs):
            batch.probabilities[step, label] /= whole


@kernel
def _settle(net: Net, values: np.ndarray, targets: np.ndarray) -> bool:
    """Take in the row's new features, origins and units. True if a recall made before is now out of date."""
    state = net.state[0]
    stale = False
    for i in range(state.n_features, len(values)):
        if usable(values[i]):
            state.n_features, stale = i + 1, True
    if state.adaptive:
        stale |= settle(values, net.features, net.feature_table, net.incoming, state.n_nodes, math.nan)
    if stale:
        for i in range(state.n_features):
            state.ragged |= net.features[i].kind == CATEGORY or (
                state.n_nodes > 0 and math.isnan(net.incoming[0, i])
            )
        for node in range(state.n_nodes):
            place(net, node)
    if state.adaptive and state.regression:
        stale |= settle(targets, net.targets, net.target_table, net.outgoing, state.n_nodes, 0.0)
    return stale


@kernel
def _desire(net: Net, work: Work, targets: np.ndarray) -> float:
    """Set the desired outputs. Returns the vote's error, or NaN if a target is wild.

    A class's error is taken over the desired output; a regressor's over its worst output, in spreads.
    """
    state, out = net.state[0], work.per_output
    calculated = VOTE if state.adaptive and not state.regression else OUTPUT
    if not state.regression:
        label = int(targets[0])
        for output in range(0, state.n_outputs, WIDTH):
            v.store(out, (VALUE, output), v.if_less(v.magnitude(v.count_from(output) - label), 0.5, 1.0, 0.0))
        return 1.0 - out[calculated, label]
    error = 0.0
    for output in range(state.n_outputs):
        desired = (
            encode(targets[output], net.targets, net.target_table, output)
            if state.adaptive
            else targets[output]
        )
        if math.isnan(desired):
            return math.nan
        out[VALUE, output] = desired
        unit = net.target_table[INVERSE, output] if state.adaptive else 1.0
        error = max(error, abs(out[VALUE, output] - out[calculated, output]) * unit)
    return error


@kernel
def _is_repeat(net: Net, work: Work, label: int) -> bool:
    """Whether a node of this class already sits exactly on the row, or so many do that one more is never heard."""
    for rank in range(work.recall[0].n_active):
        if work.per_active[DISTANCE, rank] > 0:
            return False
        if net.nodes[work.active[rank]].label == label:
            return True
    return work.recall[0].n_active >= net.state[0].active_nodes


@kernel
def _learn(net: Net, work: Work, targets: np.ndarray, weight: float) -> None:
    """Add a node if the row is novel or answered badly, and otherwise move the winner toward it."""
    state, result = net.state[0], work.recall[0]
    label = 0 if state.regression else int(targets[0])
    new_class = not state.regression and label >= state.n_outputs
    if new_class:
        state.n_outputs = label + 1
    error = _desire(net, work, targets)
    if state.regression and math.isnan(error):
        return
    winner, wrong = work.active[0], not state.regression and result.best != label
    grow = (
        wrong
        or not result.n_active
        or result.activation < state.sensitivity_threshold
        or error > state.error_threshold
    )
    agreed = error <= 2 * state.usual_error if state.regression else not wrong
    speed = adapt.pace(net, label) if state.adaptive and not state.regression else 1.0

    if state.adaptive and result.n_active:
        grow |= speed < 0.1 and net.classes[label].nodes * QUOTA < state.max_nodes
        grow = grow and not _is_repeat(net, work, label)
        if not new_class and (state.regression or state.n_outputs > 1):
            state.n_adapted += 1
            rate = max(1 / state.n_adapted, 0.002)
            state.usual_error += rate * (min(error, 10 * state.usual_error + 0.1) - state.usual_error)
            relative_weight = min(weight * (state.n_learned + 1) / (state.total_weight + weight), 1e3)
            if state.regression:
                adapt.credit_targets(net, work, relative_weight)
            else:
                adapt.credit_classes(net, work, label, relative_weight, speed)
            adapt.adapt_vote(net, work, speed)
            adapt.adapt_linear(net, work, speed)
        usual = state.usual_distance
        state.usual_distance += (min(result.distance, 10 * usual + 1) - usual) / min(state.n_learned, 500)

    if result.n_active:
        if agreed if state.regression else net.outgoing[winner, label] > 0.5:
            net.nodes[winner].last_win = state.n_learned
            net.nodes[winner].wins += 1
        if state.adaptive or not grow:
            structure.move_outgoing(net, work, state.learning_rate_two * weight * speed)
    if result.n_present:
        state.ragged |= result.n_present < state.n_features
        state.signed |= result.negative
        if grow:
            changed, neighbour = structure.add(net, work, label, weight), winner if result.n_active else -1
        else:
            structure.move_incoming(
                net, work.per_feature, np.int64(VALUE), winner, min(1.0, state.learning_rate_one * weight)
            )
            changed, neighbour = winner, work.active[1] if result.n_active > 1 else -1
        if state.aggregation_distance > 0 and neighbour >= 0 and neighbour != changed:
            structure.aggregate(net, work, changed, neighbour)

    if state.adaptive:
        if result.n_active and (state.regression or label != state.last_label):
            for turn in range(2 if wrong and result.best >= 0 else 1):
                structure.check_meaning(net, result.best if turn else label, agreed)
        if track(
            work.per_feature, state.n_features, net.features, net.feature_table, net.incoming, state.n_nodes
        ):
            for node in range(state.n_nodes):
                place(net, node)
        if state.regression:
            track(
                work.per_output, state.n_outputs, net.targets, net.target_table, net.outgoing, state.n_nodes
            )
    net.classes[label].rows += 1
    net.classes[label].weight += weight
    net.classes[label].last_seen = state.n_learned
    state.last_label = label


@kernel
def _recalled_already(net: Net, work: Work, values: np.ndarray) -> bool:
    """Whether `work` still holds the recall of these values, as when `learn_one` follows `predict_one`."""
    same = work.recall[0].learned == net.state[0].n_learned
    for i in range(net.state[0].n_features):
        same &= v.bits_of(values[i]) == v.bits_of(work.row[i])
        work.row[i] = values[i]
    work.recall[0].learned = net.state[0].n_learned
    return same


@functools.cache
def compiled_loop(net_type: Any, work_type: Any, batch_type: Any) -> Callable[[Net, Work, Batch, int], int]:
    """`run(net, work, batch, start)`, which returns the step at which it stopped. It trusts its arguments.

    It stops early when the node arrays are full but the budget is not. A batch of no steps rebuilds the
    tiles and evicts down to the budget.
    """
    # numba's cache notices changes only to this file and to the closure, so the closure holds the others.
    sources = hashlib.sha256(
        b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    ).hexdigest()

    def run(net: Net, work: Work, batch: Batch, start: int) -> int:
        _ = sources
        state = net.state[0]
        if not len(batch.order):
            for node in range(state.n_nodes):
                place(net, node)
            while state.n_nodes > state.max_nodes:
                structure.remove(net, structure.least_useful(net))
                state.evicted += 1
        for step in range(start, len(batch.order)):
            row, weight = batch.order[step], batch.weights[step]
            if weight > 0 and state.n_nodes == len(net.nodes) and state.n_nodes < state.max_nodes:
                return step
            values, targets = batch.values[row], batch.targets[row]
            if len(batch.order) > 1:
                work.recall[0].learned = -1
            if len(batch.order) > 1 or not _recalled_already(net, work, values):
                _forward(net, work, values, row)
            _answer(net, work, batch, step)
            if weight > 0:
                if _settle(net, values, targets):
                    _forward(net, work, values, row)
                _learn(net, work, targets, weight)
                state.n_learned += 1
                state.total_weight += weight
        return len(batch.order)

    jit = numba.njit(cache=True, nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    return jit(run).compile((net_type, work_type, batch_type, numba.int64))
