"""Changes to the nodes: moving, adding, merging and evicting them."""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.adapt import RANGE
from stream_ecos.secos.kernels.layout import ABSENT, CAP, INVERSE, OUTPUT, SCALE, SHARE, VALUE, Net, Work
from stream_ecos.secos.kernels.periods import keep_node
from stream_ecos.secos.kernels.search import gap, place

MOST_WINS = 2**30
SHELTER, STALE = 0.25, 32.0  # idle times count in budgets: so many rows for each node that may be held
SAMPLE = 16  # nodes compared for each eviction


@kernel
def move_incoming(net: Net, source: np.ndarray, row: int, node: int, rate: float) -> None:
    """Eq. 3, toward `source[row]`: w += rate * (x - w). A gap in the node is filled; a category stays."""
    for i in range(0, net.state.n_inputs, WIDTH):
        x, weight = v.load(source, (row, i)), v.load(net.incoming, (node, i))
        moved = v.fma(x - weight, v.if_less(1.0, v.load(net.input_table, (CAP, i)), rate, 0.0), weight)
        v.store(net.incoming, (node, i), v.if_nan(x, weight, v.if_nan(weight, x, moved)))
    place(net, node)


@kernel
def move_outgoing(net: Net, work: Work, rate: float) -> None:
    """Eq. 4: w += rate * activation * (desired - calculated), for the winner.

    Under the adaptive rules every active node moves its own weights toward the target, by its share.
    """
    state, out = net.state, work.per_output
    for rank in range(work.recall.n_active if state.adaptive else 1):
        node = work.active[rank]
        step = min(1.0, rate * (work.per_active[SHARE, rank] if state.adaptive else work.recall.activation))
        for output in range(0, state.n_outputs, WIDTH):
            weight, desired = v.load_row(net.outgoing, (node, output)), v.load(out, (VALUE, output))
            calculated = weight if state.adaptive else v.load(out, (OUTPUT, output))
            weight = v.fma(desired - calculated, step, weight)
            v.store_row(net.outgoing, (node, output), v.if_less(v.magnitude(weight), 1e-12, 0.0, weight))


@kernel
def least_useful(net: Net) -> int:
    """Of the next few nodes, the one with the least mass, and among near equals the one longest without a win.

    Only rows that contradict a node take its mass, and an idle one counts for a little more, so nodes that the
    stream has left for a while are kept. Those that it has left for long go first, or they would fill the budget.
    A class that holds under a quarter of an even share of the budget gives up a node only if no other class can.
    The paper's rules have no masses, and take the node that is longest without a win.
    """
    state = net.state
    reserve = 0 if state.regression else max(1, state.max_nodes // (4 * state.n_outputs))
    worst, worst_score = 0, -math.inf
    for looked_at in range(state.n_nodes):
        if looked_at >= SAMPLE and worst_score > 0:
            break
        state.hand = state.hand + 1 if state.hand + 1 < state.n_nodes else 0
        node = net.nodes[state.hand]
        idle = (state.n_learned - node.last_win + 1) / state.max_nodes
        worth = 1e-3 if idle > STALE else node.mass * (1 + SHELTER * min(idle / 2, 1.0))
        score = (1 + 1e-3 * idle) / worth if state.adaptive else idle
        if net.classes[node.label].nodes <= reserve:
            score = -1 / score
        if score > worst_score:
            worst, worst_score = state.hand, score
    return worst


@kernel
def add(net: Net, work: Work, label: int, weight: float) -> int:
    """A node at the row, with the desired outputs. At the budget it takes the place of another."""
    state = net.state
    if state.n_nodes < state.max_nodes:
        index = state.n_nodes
        state.n_nodes += 1
    else:
        index = least_useful(net)
        net.classes[net.nodes[index].label].nodes -= 1
        state.evicted += 1
    state.added += 1
    net.classes[label].nodes += 1
    node = net.nodes[index]
    node.label, node.born, node.last_win, node.wins = label, state.n_learned, state.n_learned, 0
    node.mass = min(max(weight, 1 / RANGE), RANGE)
    node.error = 0.0
    for i in range(0, state.n_inputs, WIDTH):
        v.store(net.incoming, (index, i), v.load(work.per_input, (VALUE, i)))
    for output in range(0, state.n_outputs, WIDTH):
        v.store_row(net.outgoing, (index, output), v.load(work.per_output, (VALUE, output)))
    keep_node(net, index)
    place(net, index)
    return index


@kernel
def remove(net: Net, index: int) -> None:
    """The last node takes this one's number."""
    state = net.state
    net.classes[net.nodes[index].label].nodes -= 1
    state.n_nodes -= 1
    last = state.n_nodes
    net.nodes[index] = net.nodes[last]
    for i in range(0, state.n_inputs, WIDTH):
        v.store(net.incoming, (index, i), v.load(net.incoming, (last, i)))
    for output in range(0, state.n_outputs, WIDTH):
        v.store_row(net.outgoing, (index, output), v.load_row(net.outgoing, (last, output)))
    keep_node(net, index)
    place(net, index)


@kernel
def aggregate(net: Net, work: Work, changed: int, neighbour: int) -> None:
    """Replace two nodes by their average if they are close both in inputs and in every output."""
    state, row = net.state, work.per_input
    for output in range(state.n_outputs):
        difference = abs(net.outgoing[changed, output] - net.outgoing[neighbour, output])
        unit = net.target_table[INVERSE, output] if state.regression and state.adaptive else 1.0
        if difference * unit >= state.aggregation_difference:
            return
    apart = together = v.splat(0.0)
    for i in range(0, state.n_inputs, WIDTH):
        one, other = v.load(net.incoming, (changed, i)), v.load(net.incoming, (neighbour, i))
        cap, absent, scale = (
            v.load(net.input_table, (CAP, i)),
            v.load(row, (ABSENT, i)),
            v.load(row, (SCALE, i)),
        )
        apart = v.fma(gap(one, other, cap, absent), scale, apart)
        together = v.fma(gap(one, 0.0 - other, cap, absent), scale, together)
    whole = work.recall.relevance_total + v.total(apart) if state.adaptive else max(v.total(together), 1e-30)
    if v.total(apart) >= state.aggregation_distance * whole:
        return
    move_incoming(net, net.incoming, changed, neighbour, 0.5)
    for output in range(0, state.n_outputs, WIDTH):
        mean = (
            v.load_row(net.outgoing, (changed, output)) + v.load_row(net.outgoing, (neighbour, output))
        ) * 0.5
        v.store_row(net.outgoing, (neighbour, output), mean)
    net.nodes[neighbour].last_win = state.n_learned
    net.nodes[neighbour].wins = min(net.nodes[neighbour].wins + net.nodes[changed].wins, MOST_WINS)
    state.merged += 1
    remove(net, changed)
