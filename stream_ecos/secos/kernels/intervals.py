"""A regressor's intervals: a fading histogram of its served errors, each over the error that was expected."""

import math

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import INVERSE, OUTPUT, SHARE, VALUE, Net, Work

BINS, PER_DOUBLING, SMALLEST = 64, 4, -6.0  # the bins span the ratios from 2 ** -6 to 2 ** 10
MEMORY = 400.0  # rows


@kernel
def expect(net: Net, work: Work) -> None:
    """The error to expect here, in spreads: mostly what the voting nodes have met, and partly the latest."""
    local = 0.0
    for rank in range(work.recall.n_active):
        local += work.per_active[SHARE, rank] * net.nodes[work.active[rank]].error
    usual = net.state.served_error
    work.recall.error_scale = max((0.75 * local if local > 0 else 0.75 * usual) + 0.25 * usual, 1e-6)


@kernel
def note(net: Net, work: Work) -> None:
    """Count the served answer's error."""
    state, out, scale = net.state, work.per_output, work.recall.error_scale
    error = abs(out[VALUE, 0] - out[OUTPUT, 0]) * net.target_table[INVERSE, 0]
    if state.served_error > 0:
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
def margin(net: Net, work: Work, coverage: float) -> float:
    """Half the width of the interval, in spreads. It is NaN until enough errors have been seen to say."""
    total = 0.0
    for i in range(BINS):
        total += net.errors[0, i]
    if total < min(coverage / (1 - coverage), MEMORY / 2) or total <= 0:
        return math.nan
    wanted = min(coverage * (total + 0.5), total * (1 - 1e-6))
    for i in range(BINS):
        count = net.errors[0, i]
        if count > 0 and count >= wanted:
            return work.recall.error_scale * 2 ** ((i + wanted / count) / PER_DOUBLING + SMALLEST)
        wanted -= count
    return math.nan
