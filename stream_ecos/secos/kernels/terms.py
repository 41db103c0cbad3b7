"""The wide model's table of terms: categories, days, words and sparse names.

A term's key picks a bucket of `WAYS` slots, and a new term takes the least used. Keys are kept whole, so no
two terms share a weight.
"""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels.layout import CODE, FORMER, SECONDS, WEIGHT, Batch, Net

WAYS = 8
SCATTER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def bucket_of(net: Net, key: int) -> np.int64:
    """The first slot of the key's bucket."""
    share = (np.uint64(key) * SCATTER) >> np.uint64(32)
    return np.int64((share * np.uint64(len(net.terms) // WAYS)) >> np.uint64(32)) * WAYS


@kernel
def find(net: Net, key: int) -> int:
    """The term's slot, or -1."""
    found = -1
    if len(net.terms):
        first = bucket_of(net, key)
        for slot in range(first, first + WAYS):
            if net.terms[np.uint64(slot)].key == key:
                found = slot
    return found


@kernel
def admit(net: Net, key: int) -> int:
    """The slot of a term that is about to learn, which it is given if it has none."""
    slot, weights = find(net, key), net.term_weights
    if slot < 0:
        slot = first = bucket_of(net, key)
        for other in range(first, first + WAYS):
            if net.terms[other].uses < net.terms[slot].uses:
                slot = other
        if net.terms[slot].uses == 0:
            net.state.n_terms += 1
        else:
            for other in range(first, first + WAYS):
                net.terms[other].uses = max(net.terms[other].uses * 0.9, 1e-3)
        net.terms[slot].key, net.terms[slot].uses = key, 0.0
        for row in range(weights.shape[1]):
            for output in range(0, weights.shape[2], WIDTH):
                v.store_row(weights, (slot, row, output), v.splat(0.0))
    term = net.terms[np.uint64(slot)]
    term.uses += 1
    if weights.shape[1] > FORMER and term.period != np.int32(net.state.period):
        term.period = net.state.period
        for output in range(0, net.state.n_outputs, WIDTH):
            v.store_row(weights, (slot, FORMER, output), v.load_row(weights, (slot, WEIGHT, output)))
    return slot


@kernel
def served_row(net: Net, slot: int, late: int) -> int:
    """Which of a term's weights answered a row whose label is late, or not."""
    changed = net.terms[np.uint64(slot)].period == np.int32(net.state.period)
    return FORMER if late and changed else WEIGHT


@kernel
def span(batch: Batch, row: int) -> tuple[int, int, float]:
    """Where the row's words and sparse names are, and the factor that gives their amounts a length of 4."""
    if not len(batch.starts):
        return 0, 0, 0.0
    start, stop, squares = batch.starts[row], batch.starts[row + 1], 1e-30
    for at in range(start, stop):
        squares += batch.amounts[at] ** 2
    return start, stop, min(4 / math.sqrt(squares), 4.0)


@kernel
def is_coded(net: Net, i: int) -> bool:
    return SECONDS <= net.inputs[i].part <= CODE
