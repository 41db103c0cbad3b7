"""What the network knew when a row was answered, for a label that comes late.

Time is cut into periods of about the delay, and every part keeps the *former* weights that it had when the
period began. A late row is recalled with those, and without the nodes born since. So whatever learns how far
to trust a part goes by an answer that the row's neighbours in time had not yet shaped.
"""

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import intervals
from stream_ecos.secos.kernels.layout import FORMER, FORMER_SLOPE, MEAN, MIX, SLOPE, WEIGHT, Net

SHORTEST = 16  # rows. Shorter periods would be spent on copying.


@kernel
def _copy_row(source: np.ndarray, row: int, destination: np.ndarray, to: int) -> None:
    for i in range(0, source.shape[1], WIDTH):
        v.store_row(destination, (to, i), v.load_row(source, (row, i)))


@kernel
def keep_node(net: Net, index: int) -> None:
    if len(net.former_outgoing):
        net.nodes[index].former_mass = net.nodes[index].mass
        net.nodes[index].former_error = net.nodes[index].error
        _copy_row(net.outgoing, index, net.former_outgoing, index)


@kernel
def _begin(net: Net) -> None:
    """Terms are too many to copy, so each keeps its former weights when it first changes."""
    net.state.former_served_error = net.state.served_error
    if net.state.regression:
        intervals.fix_bound(net)
        v.store(net.errors, (1, 0), v.load(net.mixer, (MIX, 0)))
        _copy_row(net.input_table, np.int64(SLOPE), net.input_table, np.int64(FORMER_SLOPE))
    for index in range(net.state.n_nodes):
        keep_node(net, index)
    for weights in (net.lines, net.curves):
        for row in range(len(weights)):
            _copy_row(weights[row], np.int64(WEIGHT), weights[row], np.int64(FORMER))
    for weights in (net.hidden, net.readout):
        for row in range(weights.shape[1]):
            _copy_row(weights[MEAN], row, weights[FORMER], row)


@kernel
def _latest_dependence(net: Net) -> float:
    state = net.state
    return min(
        (state.period_sum - state.former_sum) ** 2 / (state.period_squares + state.former_squares + 1e-30),
        100.0,
    )


@kernel
def dependence(net: Net) -> float:
    """How many rows are only as much evidence as one, because those of a period err together, as in a storm.

    It is the squared change in the sum of errors from period to period, over what independent rows would give.
    """
    return max(net.state.dependence, _latest_dependence(net), 1.0)


@kernel
def keep_time(net: Net, delay: int) -> bool:
    """Begin a period if one is due. True if this row is one to judge the network by.

    Periods end at multiples of the delay, as batches of that size do. A young network's are shorter.
    Judging a late row takes a second recall, so only some are judged, and fewest just after a period begins.
    """
    state, now, length = net.state, net.state.n_learned, max(delay, SHORTEST)
    if not delay:
        return True
    if now >= state.period_end or now - state.period_start > 2 * length:
        if state.period_squares > 0:
            state.dependence += (_latest_dependence(net) - state.dependence) / min(state.period + 1, 16)
        state.former_sum, state.former_squares = state.period_sum, state.period_squares
        state.period_sum = state.period_squares = 0.0
        state.period += 1
        state.period_start = now
        state.period_end = min(((now + length // 2) // length + 1) * length, 2 * now + SHORTEST)
        _begin(net)
    staleness = (now - state.period_start + 1) / max(state.period_end - state.period_start, 1)
    state.unjudged += min(1.0, 5 * staleness) * (1.0 if state.regression or now < 8192 else 0.5)
    due = state.unjudged >= 1
    state.unjudged -= due
    return due
