"""The one training step, for the paper's rules and the adaptive ones."""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import adapt, grid, rare, relabelling, structure
from stream_ecos.secos.kernels.columns import encode, is_settled, settle, track, usable
from stream_ecos.secos.kernels.layout import (
    CATEGORY,
    DISTANCE,
    INVERSE,
    OUTPUT,
    VALUE,
    VOTE,
    Net,
    Work,
)
from stream_ecos.secos.kernels.search import place

QUOTA = 32  # while rows come sorted, a class may take one node in so many of the budget without being wrong


@kernel
def take_in(net: Net, work: Work, values: np.ndarray, targets: np.ndarray) -> bool:
    """Take in the row's new features, origins and units. True if a recall made before is now out of date."""
    state = net.state[0]
    stale = False
    for i in range(state.n_features, len(values)):
        if usable(values[i]):
            state.n_features, stale = i + 1, True
    if state.adaptive and (stale or not state.settled or work.recall[0].n_present < state.n_features):
        stale |= settle(values, net.features, net.feature_table, net.incoming, state.n_nodes, math.nan)
        state.settled = True
        for i in range(state.n_features):
            state.settled &= is_settled(net.features, i)
    if stale:
        for i in range(state.n_features):
            state.ragged |= net.features[i].kind == CATEGORY or (
                state.n_nodes > 0 and math.isnan(net.incoming[0, i])
            )
        if state.adaptive:
            grid.fit(net)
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
def _take_gradient_steps(net: Net, work: Work, label: int, error: float, weight: float, speed: float) -> None:
    state = net.state[0]
    state.n_adapted += 1
    usual = state.usual_error
    state.usual_error += (min(error, 10 * usual + 0.1) - usual) / min(state.n_adapted, 500)
    relative_weight = min(weight * (state.n_learned + 1) / (state.total_weight + weight), 1e3)
    if state.regression:
        adapt.credit_targets(net, work, relative_weight)
    else:
        adapt.credit_classes(net, work, label, relative_weight, speed)
    adapt.adapt_vote(net, work, speed)
    adapt.adapt_linear(net, work, speed)


@kernel
def _change_nodes(net: Net, work: Work, label: int, grow: bool, weight: float) -> int:
    """Add a node or move the winner, then try to merge it with its neighbour. Returns its number."""
    state, result = net.state[0], work.recall[0]
    state.signed |= result.negative
    if grow:
        changed, neighbour_rank = structure.add(net, work, label, weight), 0
    else:
        changed, neighbour_rank = np.int64(work.active[0]), 1
        rate = min(1.0, state.learning_rate_one * weight)
        structure.move_incoming(net, work.per_feature, np.int64(VALUE), changed, rate)
    neighbour = np.int64(work.active[neighbour_rank])
    if state.aggregation_distance > 0 and neighbour_rank < result.n_active and neighbour != changed:
        structure.aggregate(net, work, changed, neighbour)
    return changed


@kernel
def learn(net: Net, work: Work, targets: np.ndarray, weight: float) -> None:
    """Learn the row just recalled: add a node if it is novel or answered badly, and else move the winner."""
    state, result = net.state[0], work.recall[0]
    adaptive, classifying = state.adaptive != 0, not state.regression
    label = int(targets[0]) if classifying else 0
    new_class = label >= state.n_outputs
    state.n_outputs = max(state.n_outputs, label + 1)
    error = _desire(net, work, targets)
    if math.isnan(error) and not classifying:
        return
    speed = adapt.pace(net, label) if adaptive and classifying else 1.0
    spared = adaptive and classifying and rare.spare(net, work, label)

    grow = True
    if result.n_active:
        wrong = classifying and result.best != label
        grow = wrong or result.activation < state.sensitivity_threshold or error > state.error_threshold
        if adaptive:
            sorted_rows = speed < 0.1 and net.classes[label].nodes * QUOTA < state.max_nodes
            grow = (grow or sorted_rows) and not _is_repeat(net, work, label)
            if not new_class and (state.n_outputs > 1 or not classifying):
                _take_gradient_steps(net, work, label, error, weight, speed)
            usual = state.usual_distance
            state.usual_distance += (min(result.distance, 10 * usual + 1) - usual) / min(
                max(state.n_learned, 1), 500
            )
        winner = work.active[0]
        if net.outgoing[winner, label] > 0.5 if classifying else error <= 2 * state.usual_error:
            net.nodes[winner].last_win = state.n_learned
            net.nodes[winner].wins += 1
        if adaptive or not grow:
            structure.move_outgoing(net, work, state.learning_rate_two * weight * speed)
    changed = _change_nodes(net, work, label, grow, weight) if result.n_present else 0
    leaves_grid = not state.ragged and 0 < result.n_present < state.n_features
    state.ragged |= leaves_grid

    if adaptive:
        # A long run of one label is one piece of evidence, not many.
        if result.n_active and not (new_class or spared) and (speed == 1 or label != state.last_label):
            relabelling.check(net, work, label, error)
        if classifying and state.n_nodes:
            visited = (changed if new_class else state.n_learned) % state.n_nodes
            rare.keep_telling_features(net, visited)
            rare.heal(net, visited)
        shifted = track(
            work.per_feature, state.n_features, net.features, net.feature_table, net.incoming, state.n_nodes
        )
        if (grid.in_use(net) and grid.fit(net)) or shifted or leaves_grid:
            for node in range(state.n_nodes):
                place(net, node)
        if not classifying:
            track(
                work.per_output, state.n_outputs, net.targets, net.target_table, net.outgoing, state.n_nodes
            )
    net.classes[label].rows += 1
    net.classes[label].weight += weight
    net.classes[label].last_seen = state.n_learned
    state.last_label = label
