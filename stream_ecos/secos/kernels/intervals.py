"""A regressor's intervals: a fading histogram of its served errors, each over the error that was expected.

The histogram lags when errors come in spells. So all intervals also widen while the 90% one is missed too often.
"""

import math

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import INVERSE, MIX, OUTPUT, SHARE, VALUE, Net, Work

BINS, PER_DOUBLING, SMALLEST = 64, 4, -6.0  # the bins span the ratios from 2 ** -6 to 2 ** 10
MEMORY = 400.0  # rows


@kernel
def expect(net: Net, work: Work) -> None:
    """The error to expect here, in spreads: mostly what the voting nodes have met, and partly the latest."""
    local, late = 0.0, work.recall.late
    for rank in range(work.recall.n_active):
        node = net.nodes[work.active[rank]]
        local += work.per_active[SHARE, rank] * (node.former_error if late else node.error)
    usual = net.state.former_served_error if late else net.state.served_error
    work.recall.error_scale = max((0.75 * local if local > 0 else 0.75 * usual) + 0.25 * usual, 1e-6)


@kernel
def note(net: Net, work: Work) -> None:
    """Count the served answer's error."""
    state, out, scale = net.state, work.per_output, work.recall.error_scale
    miss = (out[VALUE, 0] - out[OUTPUT, 0]) * net.target_table[INVERSE, 0]
    for part in range(MIX if work.recall.late else 0):
        miss += (net.mixer[MIX, part] - net.errors[1, part]) * work.parts[part, 0]
    error = abs(miss)
    if state.served_error > 0:
        if not work.recall.late and state.n_learned % 16 == 0:
            fix_bound(net)
        if state.bound > 0:
            state.widening = min(
                max(state.widening + 0.005 * ((error > state.bound * scale) - 0.1), -1.0), 1.0
            )
        place = (math.log2(error / scale + 1e-9) - SMALLEST) * PER_DOUBLING
        for i in range(0, BINS, WIDTH):
            counts = v.load(net.errors, (0, i)) * (1 - 1 / MEMORY)
            v.store(net.errors, (0, i), v.if_less(counts, 1e-6, 0.0, counts))
        net.errors[0, int(min(place, BINS - 1.0)) if place > 0 else 0] += 1
        error = min(error, 10 * scale + 0.1)
    state.served_error += (error - state.served_error) / min(state.n_adapted + 1, 100)
    for rank in range(work.recall.n_active):
        node = net.nodes[work.active[rank]]
        node.error += (error - node.error) * work.per_active[SHARE, rank] * 0.5


@kernel
def ratio(net: Net, coverage: float) -> float:
    """Half an interval's width, over the error expected. It is NaN until enough errors have been seen to say."""
    total = 0.0
    for i in range(BINS):
        total += net.errors[0, i]
    if total < min(coverage / (1 - coverage), MEMORY / 2) or total <= 0:
        return math.nan
    wanted = min(coverage * (total + 0.5), total * (1 - 1e-6))
    for i in range(BINS):
        count = net.errors[0, i]
        if count > 0 and count >= wanted:
            return math.exp(
                ((i + wanted / count) / PER_DOUBLING + SMALLEST) * math.log(2) + net.state.widening
            )
        wanted -= count
    return math.nan


@kernel
def fix_bound(net: Net) -> None:
    """Note the ratio that 90% intervals are served with from now on."""
    bound = ratio(net, 0.9)
    net.state.bound = bound if bound > 0 else 0.0
