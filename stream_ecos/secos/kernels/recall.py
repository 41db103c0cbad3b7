"""The forward pass: from a raw row to the network's outputs. It writes only to `work`."""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.columns import encode
from stream_ecos.secos.kernels.layout import (
    ABSENT,
    CAP,
    CENTRE,
    DISTANCE,
    EVIDENCE,
    INVERSE,
    LINEAR,
    LOG_RATIO,
    OPINION,
    OUTPUT,
    REACH,
    RELEVANCE,
    SCALE,
    SHARE,
    STANDARD,
    VALUE,
    VOTE,
    Net,
    Work,
)

ACQUAINTANCE, SILENCE = 32, 2000  # rows


@kernel
def read(net: Net, work: Work, row: np.ndarray) -> None:
    """Encode the row, and work out each feature's part in the distance: scale = relevance / spread."""
    state, recall, table, out = net.state[0], work.recall[0], net.feature_table, work.per_feature
    n_present, negative, input_total = 0, False, 0.0
    for i in range(state.n_features):
        if state.adaptive:
            value = np.float32(encode(row[i], net.features, table, i))
        else:
            value = np.float32(row[i] if abs(row[i]) < 1e30 else math.nan)
            negative |= bool(value < 0)
            input_total += float(value)
        out[VALUE, i] = value
        work.present[n_present] = i
        n_present += not math.isnan(value)
    recall.n_present, recall.negative, recall.input_total = n_present, negative, input_total
    relevances = v.splat(0.0)
    for i in range(0, state.n_features, WIDTH):
        x = v.load(out, (VALUE, i))
        if not state.adaptive:
            v.store(out, (SCALE, i), v.if_nan(x, 0.0, 1.0))
            continue
        inverse, relevance = v.if_nan(x, 0.0, v.load(table, (INVERSE, i))), v.load(table, (RELEVANCE, i))
        standard = v.clip((x - v.load(table, (CENTRE, i))) * inverse, -5.0, 5.0)
        if state.ragged:
            # A feature that has only ever had one value, as in a sparse one-hot row, tells by being there.
            standard = v.if_less(0.0, inverse, standard, 1.0)
            inverse = v.if_less(0.0, inverse, inverse, v.if_nan(x, 0.0, 1.0))
        v.store(out, (SCALE, i), relevance * inverse)
        v.store(out, (ABSENT, i), v.if_less(0.0, inverse, 1.0 / inverse, 0.0))
        v.store(out, (STANDARD, i), v.if_less(1.0, v.load(table, (CAP, i)), v.if_nan(x, 0.0, standard), 0.0))
        relevances += v.if_less(0.0, inverse, relevance, 0.0)
    recall.relevance_total = max(v.total(relevances), 1e-9)


@kernel
def vote(net: Net, work: Work) -> None:
    """Mix the active nodes' outgoing weights.

    Adaptive rules: shares go as mass * (d + floor) ** -sharpness. The paper's: each node gives its weights
    times its activation 1 - d (Eq. 1), and several active nodes are averaged by activation.
    """
    state, recall, near = net.state[0], work.recall[0], work.per_active
    n_voting = min(recall.n_active, state.active_nodes)
    distance = v.load(near, (DISTANCE, 0))
    if state.adaptive:
        v.store(near, (SHARE, 0), v.splat(0.0))
        for rank in range(n_voting):
            near[SHARE, rank] = net.nodes[work.active[rank]].mass
        recall.distance = near[DISTANCE, 0] / recall.relevance_total
        recall.activation = 1 / (1 + recall.distance)
        recall.floor = 0.02 * near[DISTANCE, n_voting - 1] + 1e-9
        log_ratio = v.log(v.maximum((distance + recall.floor) / (near[DISTANCE, 0] + recall.floor), 1.0))
        v.store(near, (LOG_RATIO, 0), log_ratio)
        # On a noisy stream the learned sharpness is low, and the many would outvote a new or rare class's few.
        few = not state.regression and is_unfamiliar(net, net.nodes[work.active[0]].label)
        strength = v.exp(log_ratio * -max(state.sharpness, 6.0 * few)) * v.load(near, (SHARE, 0))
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
                v.clip(v.load(net.outgoing, (work.active[rank], output)), low, high), near[SHARE, rank], mix
            )
        v.store(work.per_output, (VOTE, output), mix)
        v.store(work.per_output, (OUTPUT, output), mix if state.adaptive else v.clip(mix, 0.0, 1.0))


@kernel
def offset_from_vote(net: Net, work: Work) -> None:
    """For regression the linear model sees how far the row lies from the nodes that voted, in spreads."""
    state, row = net.state[0], work.per_feature
    for i in range(0, state.n_features, WIDTH):
        x, offset = v.load(row, (VALUE, i)), v.splat(0.0)
        for rank in range(min(work.recall[0].n_active, state.active_nodes)):
            difference = x - v.load(net.incoming, (work.active[rank], i))
            offset = v.fma(v.if_nan(difference, 0.0, difference), work.per_active[SHARE, rank], offset)
        standard = v.clip(offset * v.load(net.feature_table, (INVERSE, i)), -5.0, 5.0)
        v.store(row, (STANDARD, i), v.if_less(1.0, v.load(net.feature_table, (CAP, i)), standard, 0.0))


@kernel
def apply_linear(net: Net, work: Work) -> None:
    state, out = net.state[0], work.per_output
    for output in range(0, state.n_outputs, WIDTH):
        score = v.load(net.linear, (0, output))
        for position in range(work.recall[0].n_present):
            i = work.present[position]
            score = v.fma(v.load(net.linear, (i + 1, output)), work.per_feature[STANDARD, i], score)
        v.store(out, (LINEAR, output), score)
        if state.regression:
            inverse = v.load(net.target_table, (INVERSE, output))
            v.store(
                out,
                (OUTPUT, output),
                v.load(out, (VOTE, output)) + v.if_less(0.0, inverse, score / inverse, 0.0),
            )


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
def is_unfamiliar(net: Net, label: int) -> bool:
    """Whether a class is too new, or has been silent too long, for the gradients to have served it."""
    record, now = net.classes[np.uint64(label)], net.state[0].n_learned
    return record.rows < min(4 + now // 256, ACQUAINTANCE) or now - record.last_seen > SILENCE


@kernel
def weigh_classes(net: Net, work: Work) -> None:
    """P = softmax(vote_weight * ln(vote + 0.02) + linear_weight * linear score).

    The linear model does not speak against an unfamiliar class.
    """
    state, out = net.state[0], work.per_output
    top = np.float32(-1e30)
    for label in range(state.n_outputs):
        top = max(top, out[LINEAR, label])
    for label in range(state.n_outputs):
        out[OPINION, label] = top if is_unfamiliar(net, label) else out[LINEAR, label]
    for label in range(0, state.n_outputs, WIDTH):
        evidence = v.log(v.load(out, (VOTE, label)) + 0.02)
        v.store(out, (EVIDENCE, label), evidence)
        v.store(
            out,
            (OUTPUT, label),
            v.fma(evidence, state.vote_weight, v.load(out, (OPINION, label)) * state.linear_weight),
        )
    softmax(out, np.int64(OUTPUT), np.int64(OUTPUT), state.n_outputs)


@kernel
def choose_class(net: Net, work: Work) -> None:
    """The class with the highest output, or -1 if no node has anything to say."""
    state, recall, out = net.state[0], work.recall[0], work.per_output
    best, top = -1, np.float32(0)
    if recall.n_active:
        for label in range(state.n_outputs):
            if out[OUTPUT, label] > top:
                best, top = label, out[OUTPUT, label]
    recall.best = best
