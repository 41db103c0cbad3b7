"""The nodes' vote. It writes only to `work`."""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import (
    CAP,
    CENTRE,
    DISTANCE,
    FORMER_SLOPE,
    INVERSE,
    LOG_RATIO,
    OFFSET,
    OUTPUT,
    REACH,
    SHARE,
    SLOPE,
    VALUE,
    VOTE,
    Net,
    Work,
)

ACQUAINTANCE, SILENCE = 32, 2000  # rows


@kernel
def vote(net: Net, work: Work) -> None:
    """Mix the active nodes' outgoing weights.

    Adaptive rules: shares go as mass * (d + floor) ** -sharpness. The paper's: each node gives its weights
    times its activation 1 - d (Eq. 1), and several active nodes are averaged by activation.
    """
    state, recall, near = net.state, work.recall, work.per_active
    outgoing = net.former_outgoing if recall.late else net.outgoing
    n_voting = min(recall.n_active, state.active_nodes)
    distance = v.load(near, (DISTANCE, 0))
    if state.adaptive:
        v.store(near, (SHARE, 0), v.splat(0.0))
        for rank in range(n_voting):
            near[SHARE, rank] = (
                net.nodes[work.active[rank]].former_mass if recall.late else net.nodes[work.active[rank]].mass
            )
        recall.distance = near[DISTANCE, 0] / recall.relevance_total
        recall.activation = 1 / (1 + recall.distance)
        recall.floor = 0.02 * near[DISTANCE, n_voting - 1] + 1e-9
        log_ratio = v.log(v.maximum((distance + recall.floor) / (near[DISTANCE, 0] + recall.floor), 1.0))
        v.store(near, (LOG_RATIO, 0), log_ratio)
        # On a noisy stream the learned sharpness is low, and the many would outvote a new or rare class's few.
        few = not state.regression and is_unfamiliar(net, net.nodes[work.active[0]].label)
        masses = v.minimum(v.load(near, (SHARE, 0)), 1 + 1e3 * state.deference if few else math.inf)
        strength = v.exp(log_ratio * -max(state.sharpness, 6.0 * few)) * masses
        v.store(near, (SHARE, 0), strength / v.total(strength))
    else:
        recall.distance = min(near[DISTANCE, 0], 1.0)
        recall.activation = 1 - recall.distance
        activation = v.if_less(v.count_from(0), n_voting, v.maximum(1.0 - distance, 0.0), 0.0)
        v.store(near, (SHARE, 0), activation / v.maximum(v.total(activation), 1e-30) * activation)
    for output in range(0, state.n_outputs, WIDTH):
        low, high = v.splat(-math.inf), v.splat(math.inf)
        if state.regression and state.adaptive:
            centre, reach = (
                v.load(net.target_table, (CENTRE, output)),
                v.load(net.target_table, (REACH, output)),
            )
            low, high = centre - reach * 2.0, centre + reach * 2.0
        mix = v.splat(0.0)
        for rank in range(n_voting):
            mix = v.fma(
                v.clip(v.load_row(outgoing, (work.active[rank], output)), low, high), near[SHARE, rank], mix
            )
        v.store(work.per_output, (VOTE, output), mix)
        v.store(work.per_output, (OUTPUT, output), mix if state.adaptive else v.clip(mix, 0.0, 1.0))


@kernel
def carry(net: Net, work: Work) -> None:
    """Carry a regressor's vote from where the voting nodes are to the row, along learned slopes."""
    state, row, table = net.state, work.per_input, net.input_table
    shift = v.splat(0.0)
    for i in range(0, state.n_inputs, WIDTH):
        x, offset = v.load(row, (VALUE, i)), v.splat(0.0)
        for rank in range(min(work.recall.n_active, state.active_nodes)):
            difference = x - v.load(net.incoming, (work.active[rank], i))
            offset = v.fma(v.if_nan(difference, 0.0, difference), work.per_active[SHARE, rank], offset)
        offset = v.clip(offset * v.load(table, (INVERSE, i)), -5.0, 5.0)
        offset = v.if_less(1.0, v.load(table, (CAP, i)), offset, 0.0)
        v.store(row, (OFFSET, i), offset)
        shift = v.fma(offset, v.load(table, (FORMER_SLOPE if work.recall.late else SLOPE, i)), shift)
    inverse = net.target_table[INVERSE, 0]
    work.recall.base = work.per_output[VOTE, 0] + (v.total(shift) / inverse if inverse > 0 else np.float32(0))


@kernel
def is_unfamiliar(net: Net, label: int) -> bool:
    """Whether a class is too new, or has been silent too long, for the gradients to have served it."""
    record, now = net.classes[np.uint64(label)], net.state.n_learned
    return record.rows < min(4 + now // 256, ACQUAINTANCE) or now - record.last_seen > SILENCE


@kernel
def choose_class(net: Net, work: Work) -> None:
    """The class with the highest output, or -1 if no node has anything to say."""
    state, recall, out = net.state, work.recall, work.per_output
    best, top = -1, np.float32(0)
    for label in range(state.n_outputs):
        if out[OUTPUT, label] > top:
            best, top = label, out[OUTPUT, label]
    recall.best = best
