"""The compiled loop of recalling and learning, through which every caller reaches a network."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import kernel
from stream_ecos.machine import cached_kernel
from stream_ecos.secos.kernels import learning, recall, structure
from stream_ecos.secos.kernels.layout import (
    CENTRE,
    OUTPUT,
    UNSEEN,
    Batch,
    Net,
    Work,
)
from stream_ecos.secos.kernels.search import measure, nearest, place


@kernel
def _forward(net: Net, work: Work, values: np.ndarray, row: int) -> None:
    state, result = net.state[0], work.recall[0]
    recall.read(net, work, values)
    result.n_active = 0
    if result.n_present and state.n_nodes:
        measure(net, work, row)
        with_neighbour = 2 if state.aggregation_distance > 0 else 1
        result.n_active = nearest(net, work, max(state.active_nodes, with_neighbour))
    if result.n_active:
        recall.vote(net, work)
        if state.adaptive:
            if state.regression:
                recall.offset_from_vote(net, work)
            recall.apply_linear(net, work)
            if not state.regression:
                recall.weigh_classes(net, work)
    if not state.regression:
        recall.choose_class(net, work)


@kernel
def _answer(net: Net, work: Work, batch: Batch, step: int) -> None:
    """Outputs in the user's terms. When no node has anything to say: the class prior, or the mean target."""
    state, result, out = net.state[0], work.recall[0], work.per_output
    if state.regression:
        for output in range(state.n_outputs):
            value = float(out[OUTPUT, output] if result.n_active else net.target_table[CENTRE, output])
            column = net.targets[output]
            batch.answers[step, output] = (
                value if column.kind == UNSEEN else column.origin + value / column.factor
            )
        return
    best = result.best
    if best < 0:
        for label in range(state.n_outputs):
            if best < 0 or net.classes[label].weight > net.classes[best].weight:
                best = label
    batch.answers[step, 0] = best
    if len(batch.probabilities):
        whole = 0.0
        for label in range(state.n_outputs):
            part = float(out[OUTPUT, label]) if result.best >= 0 else net.classes[label].weight
            batch.probabilities[step, label] = part
            whole += part
        for label in range(state.n_outputs):
            batch.probabilities[step, label] /= whole


@kernel
def _recalled_already(net: Net, work: Work, values: np.ndarray) -> bool:
    """Whether `work` still holds the recall of these values, as when `learn_one` follows `predict_one`."""
    same = work.recall[0].learned == net.state[0].n_learned
    for i in range(net.state[0].n_features):
        same &= v.bits_of(values[i]) == v.bits_of(work.row[i])
        work.row[i] = values[i]
    work.recall[0].learned = net.state[0].n_learned
    return same


@functools.cache
def compiled_loop(net_type: Any, work_type: Any, batch_type: Any) -> Callable[[Net, Work, Batch, int], int]:
    """`run(net, work, batch, start)`, which returns the step at which it stopped. It trusts its arguments.

    It stops early when the node arrays are full but the budget is not. A batch of no steps rebuilds the
    tiles and evicts down to the budget.
    """
    # numba's cache notices changes only to this file and to the closure, so the closure holds the others.
    sources = hashlib.sha256(
        b"".join(map(Path.read_bytes, [*sorted(Path(__file__).parent.glob("*.py")), Path(v.__file__)]))
    ).hexdigest()

    def run(net: Net, work: Work, batch: Batch, start: int) -> int:
        _ = sources
        state = net.state[0]
        if not len(batch.order):
            for node in range(state.n_nodes):
                place(net, node)
            while state.n_nodes > state.max_nodes:
                structure.remove(net, structure.least_useful(net))
                state.evicted += 1
        for step in range(start, len(batch.order)):
            row, weight = batch.order[step], batch.weights[step]
            if weight > 0 and state.n_nodes == len(net.nodes) and state.n_nodes < state.max_nodes:
                return step
            values, targets = batch.values[row], batch.targets[row]
            if len(batch.order) > 1:
                work.recall[0].learned = -1
            for attempt in range(2):  # a loop, so that the forward pass is compiled once
                if attempt or len(batch.order) > 1 or not _recalled_already(net, work, values):
                    _forward(net, work, values, row)
                if attempt:
                    break
                _answer(net, work, batch, step)
                if not (weight > 0 and learning.take_in(net, work, values, targets)):
                    break
            if weight > 0:
                learning.learn(net, work, targets, weight)
                state.n_learned += 1
                state.total_weight += weight
        return len(batch.order)

    return cached_kernel(run, **v.OPTIONS).compile((net_type, work_type, batch_type, numba.int64))
