"""The one training step, for the paper's rules and the adaptive ones."""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import (
    adapt,
    grid,
    hidden,
    intervals,
    mixing,
    rare,
    relabelling,
    structure,
    wide,
)
from stream_ecos.secos.kernels.columns import ABSURD, MATURITY, encode, is_settled, settle, track
from stream_ecos.secos.kernels.layout import (
    CENTRE,
    COUNT,
    DISTANCE,
    INVERSE,
    OUTPUT,
    REACH,
    VALUE,
    VOTE,
    Batch,
    Net,
    Work,
)

QUOTA = 32  # while rows come sorted, a class may take one node in so many of the budget without being wrong


@kernel
def take_in(net: Net, work: Work, target: float) -> bool:
    """Take in the row's new class, origins and units. True if a recall made before is now out of date."""
    state = net.state
    stale = not state.regression and target >= state.n_outputs
    if stale:
        state.n_outputs = int(target) + 1
    work.raw_target[0] = target
    unsettled = not state.settled or work.recall.n_present < state.n_inputs
    for turn in range(0 if unsettled else 1, (1 + state.regression) * state.adaptive):
        raw, width, columns = (
            (work.raw_target, 1, net.target) if turn else (work.raw, state.n_inputs, net.inputs)
        )
        table, weights = (net.target_table, net.outgoing) if turn else (net.input_table, net.incoming)
        if settle(raw, width, columns, table, weights, state.n_nodes, 0.0 if turn else math.nan):
            stale = True
    if state.adaptive and unsettled:
        state.settled = True
        for i in range(state.n_inputs):
            state.settled &= is_settled(net.inputs, i)
            state.ragged |= stale and state.n_nodes > 0 and math.isnan(net.incoming[0, i])
    return stale


@kernel
def _desire(net: Net, work: Work, target: float) -> float:
    """Set the desired outputs. Returns the nodes' error, or NaN if the target is wild.

    A class's error is taken over the desired output, and a regressor's is in spreads.
    """
    state, out, table = net.state, work.per_output, net.target_table
    if not state.regression:
        for output in range(0, state.n_outputs, WIDTH):
            v.store(
                out, (VALUE, output), v.if_less(v.magnitude(v.count_from(output) - target), 0.5, 1.0, 0.0)
            )
        return 1.0 - out[VOTE if state.adaptive else OUTPUT, int(target)]
    desired = encode(target, net.target, table, 0) if state.adaptive else target
    v.store(out, (VALUE, 0), v.if_less(v.count_from(0), 1, desired, math.nan))
    if not state.adaptive:
        return abs(out[VALUE, 0] - out[OUTPUT, 0])
    if table[COUNT, 0] >= MATURITY and abs(desired - table[CENTRE, 0]) > ABSURD * table[REACH, 0]:
        return math.nan
    return abs(out[VALUE, 0] - work.recall.base) * table[INVERSE, 0]


@kernel
def _is_repeat(net: Net, work: Work, label: int) -> bool:
    """Whether a node of this class already sits exactly on the row, or so many do that one more is never heard."""
    for rank in range(work.recall.n_active):
        if work.per_active[DISTANCE, rank] > 0:
            return False
        if net.nodes[work.active[rank]].label == label:
            return True
    return work.recall.n_active >= net.state.active_nodes


@kernel
def _is_informative(net: Net, label: int) -> bool:
    """Whether the answer could have been right, and could have been wrong."""
    state = net.state
    return state.adaptive != 0 and (
        state.regression != 0 or (net.classes[label].rows > 0 and state.n_outputs > 1)
    )


@kernel
def appraise(net: Net, work: Work, target: float, label: int, weight: float) -> None:
    """Compare the recall with the label: the nodes' error, and each active node's credit."""
    state, result = net.state, work.recall
    result.error = _desire(net, work, target)
    result.spared = state.adaptive and not state.regression and rare.spare(net, work, label)
    if result.n_active and _is_informative(net, label):
        if state.regression:
            adapt.credit_target(net, work, weight)
        else:
            adapt.credit_classes(net, work, label, weight)


@kernel
def judge(net: Net, work: Work, label: int, weight: float, speed: float) -> None:
    """Learn from the answer as it was served: how far to trust each part, each input and the nearest nodes."""
    result = work.recall
    if math.isnan(result.error) or not (_is_informative(net, label) and (result.n_active or result.n_terms)):
        return
    if net.state.regression:
        intervals.note(net, work)
    # A silent class has no rows to restore the trust in it that its neighbours' rows would take.
    winner = np.int64(work.active[0])
    silenced = not net.state.regression and result.n_active and rare.is_defenceless(net, winner)
    if not (silenced and net.nodes[winner].label != label):
        mixing.learn(net, work, weight * speed)
    if result.n_active:
        adapt.adapt_distance(net, work, speed * (1.5 if result.late else 1.0))  # fewer late rows are judged


@kernel
def _change_nodes(net: Net, work: Work, label: int, grow: bool, weight: float) -> int:
    """Add a node or move the winner, then try to merge it with its neighbour. Returns its number."""
    state, result = net.state, work.recall
    state.signed |= result.negative
    if grow:
        changed, neighbour_rank = structure.add(net, work, label, weight), 0
    else:
        changed, neighbour_rank = np.int64(work.active[0]), 1
        rate = min(1.0, state.learning_rate_one * weight)
        structure.move_incoming(net, work.per_input, np.int64(VALUE), changed, rate)
    neighbour = np.int64(work.active[neighbour_rank])
    if state.aggregation_distance > 0 and neighbour_rank < result.n_active and neighbour != changed:
        structure.aggregate(net, work, changed, neighbour)
    return changed


@kernel
def _learn_row(
    net: Net,
    work: Work,
    batch: Batch,
    row: int,
    label: int,
    weight: float,
    relative_weight: float,
    speed: float,
) -> None:
    """Add a node if the row is novel or answered badly, and else move the winner. Then teach the other parts."""
    state, result = net.state, work.recall
    adaptive, classifying = state.adaptive != 0, not state.regression
    new_class = classifying and net.classes[label].rows == 0
    error, spared = result.error, result.spared
    grow = True
    if result.n_active:
        wrong = classifying and result.best != label
        grow = wrong or result.activation < state.sensitivity_threshold or error > state.error_threshold
        if adaptive:
            sorted_rows = speed < 0.1 and net.classes[label].nodes * QUOTA < state.max_nodes
            grow = (grow or sorted_rows) and not _is_repeat(net, work, label)
            if _is_informative(net, label):
                state.usual_error += (min(error, 10 * state.usual_error + 0.1) - state.usual_error) / min(
                    state.n_learned, 500
                )
                adapt.adapt_masses(net, work, speed)
                if not classifying:
                    adapt.adapt_slopes(net, work)
            usual = state.usual_distance
            state.usual_distance += (min(result.distance, 10 * usual + 1) - usual) / min(
                max(state.n_learned, 1), 500
            )
        winner = net.nodes[work.active[0]]
        if net.outgoing[work.active[0], label] > 0.5 if classifying else error <= 2 * state.usual_error:
            winner.last_win, winner.wins = state.n_learned, min(winner.wins + 1, structure.MOST_WINS)
        if adaptive or not grow:
            structure.move_outgoing(net, work, state.learning_rate_two * weight * speed)
    if adaptive:
        target = float(label) if classifying else hidden.standard_target(net, work.per_output[VALUE, 0])
        if state.linear_rate > 0:
            wide.learn(net, work, batch, row, target, relative_weight * speed)
        if hidden.in_use(net) and result.n_present:
            hidden.learn(net, work, target, relative_weight * speed)
    changed = 0
    if result.n_present:
        changed = _change_nodes(net, work, label, grow, weight)
        if grow and changed < state.n_nodes:
            net.nodes[changed].error = (
                result.error_scale * (1 + min(error / max(state.usual_error, 1e-6), 5.0)) / 2
                if adaptive and not classifying
                else 0.0
            )
    if adaptive:
        # A long run of one label is one piece of evidence, not many.
        if result.n_active and not (new_class or spared) and (speed == 1 or label != state.last_label):
            relabelling.check(net, work, label, error)
        if classifying and state.n_nodes:
            visited = (changed if new_class else state.n_learned) % state.n_nodes
            rare.keep_telling_features(net, visited)
            rare.heal(net, visited)
    net.classes[label].rows += 1
    net.classes[label].weight += weight
    net.classes[label].last_seen = state.n_learned
    state.last_label = label


@kernel
def learn(
    net: Net,
    work: Work,
    batch: Batch,
    row: int,
    label: int,
    weight: float,
    relative_weight: float,
    speed: float,
) -> bool:
    """Learn the row just recalled. True if the nodes must be placed in the search's tiles again."""
    state = net.state
    sound = not math.isnan(work.recall.error)
    if sound:
        _learn_row(net, work, batch, row, label, weight, relative_weight, speed)
    state.n_learned += 1
    state.total_weight += weight
    newly_ragged = sound and not state.ragged and 0 < work.recall.n_present < state.n_inputs
    state.ragged |= newly_ragged
    for turn in range((1 + state.regression) * state.adaptive):
        values, raw = (work.per_output, work.raw_target) if turn else (work.per_input, work.raw)
        width, columns, table = (
            (1, net.target, net.target_table) if turn else (state.n_inputs, net.inputs, net.input_table)
        )
        if track(values, raw, width, columns, table, not turn):
            state.next_review = min(state.next_review, state.n_learned | 7)
    return grid.in_use(net) and grid.fit(net, newly_ragged)
