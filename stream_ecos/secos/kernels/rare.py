"""Keeping the classes that have few rows, or none just now, from being worn away by the others."""

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.adapt import RANGE
from stream_ecos.secos.kernels.layout import (
    CAP,
    CENTRE,
    DISTANCE,
    INVERSE,
    RELEVANCE,
    SHARE,
    TELLING,
    Net,
    Work,
)
from stream_ecos.secos.kernels.recall import SILENCE, is_unfamiliar

FEW_NODES = 16  # a larger class has a border of nodes that shields its core
OVERRUN = 0.12  # of a new node's voice
# Of the usual distance to the nearest node: where a class is recognised, and where other rows may change it.
CLOSE, AMONG = 0.75, 0.5
HEALING = 0.01
"""For each visit. A node that is contradicted as often as most nodes win loses 30 times as much."""


@kernel
def is_defenceless(net: Net, index: int) -> bool:
    """Whether a node's class has few nodes, and no rows to restore what its neighbours' stray rows take.

    A node that has been overrun is left to its fate: another class has taken its place.
    """
    node = net.nodes[index]
    record = net.classes[np.uint64(node.label)]
    if net.state.n_learned - record.last_seen <= SILENCE or record.nodes > FEW_NODES:
        return False
    return node.mass * net.outgoing[index, node.label] > OVERRUN


@kernel
def spare(net: Net, work: Work, label: int) -> bool:
    """Keep the row from changing a defenceless class's nodes, unless it is close. True if the winner is one."""
    near, winner_spared = work.per_active, False
    close = AMONG * net.state.usual_distance * work.recall.relevance_total
    for rank in range(work.recall.n_active):
        index = np.int64(work.active[rank])
        if is_defenceless(net, index) and net.nodes[index].label != label and near[DISTANCE, rank] > close:
            near[SHARE, rank] = 0.0
            winner_spared |= rank == 0
    return winner_spared


@kernel
def heal(net: Net, index: int) -> None:
    """Bring a defenceless class's node a little way back to how it was born. Nodes are visited in turn."""
    node = net.nodes[index]
    if is_defenceless(net, index):
        for output in range(net.state.n_outputs):
            weight = net.outgoing[index, output]
            weight += HEALING * ((output == node.label) - weight)
            net.outgoing[index, output] = weight if weight > 1e-12 else 0.0
        node.mass = max(node.mass, node.mass ** (1 - HEALING))
        net.classes[node.label].alarm = max(net.classes[node.label].alarm - HEALING, 0.0)


@kernel
def keep_telling_features(net: Net, node: int) -> None:
    """Keep relevant the features in which this node lies far out, if its class is new or silent.

    Such a class gives no gradient, so what sets it apart would otherwise fade as irrelevant. From 4 to 6 spreads
    out, the least relevance rises to 3/4 of the mean. Nodes are visited in turn, and what they show fades slowly.
    """
    state, table = net.state, net.input_table
    unfamiliar = is_unfamiliar(net, net.nodes[node].label)
    if not (unfamiliar or state.telling) or state.n_learned < 500:
        return
    relevances = v.splat(0.0)
    for i in range(0, state.n_inputs, WIDTH):
        relevances += v.if_less(0.0, v.load(table, (INVERSE, i)), v.load(table, (RELEVANCE, i)), 0.0)
    least, state.telling = min(0.75 * v.total(relevances) / state.n_inputs, RANGE), 0
    for i in range(0, state.n_inputs, WIDTH):
        telling = v.load(table, (TELLING, i)) - 0.1 / max(state.n_nodes, 1000)
        if unfamiliar:
            out = v.magnitude(v.load(net.incoming, (node, i)) - v.load(table, (CENTRE, i))) * v.load(
                table, (INVERSE, i)
            )
            out = v.if_less(1.0, v.load(table, (CAP, i)), v.if_nan(out, 0.0, out), 0.0)
            telling = v.maximum(telling, out * 0.5 - 2.0)
        telling = v.clip(telling, 0.0, 1.0)
        state.telling |= v.bits_at_most(1e-6, telling) != 0
        v.store(table, (TELLING, i), telling)
        v.store(table, (RELEVANCE, i), v.maximum(v.load(table, (RELEVANCE, i)), telling * least))
