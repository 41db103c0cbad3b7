"""The compiled loop of recalling and learning, through which every caller reaches a network."""

import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.machine import cached_kernel
from stream_ecos.rows import cells as _cells
from stream_ecos.rows.cells import CATEGORY_TAG, HUGE, PAYLOAD, TIME_TAG
from stream_ecos.secos.kernels import (
    adapt,
    detection,
    grid,
    hidden,
    inputs,
    intervals,
    learning,
    mixing,
    periods,
    recall,
    strangeness,
    structure,
    terms,
    wide,
)
from stream_ecos.secos.kernels.layout import (
    BY_HIDDEN,
    CENTRE,
    CODE,
    FORMER,
    INVERSE,
    MEAN,
    OUTPUT,
    REBUILD,
    SECONDS,
    STANDARD,
    UNSEEN,
    VOTE,
    Batch,
    Net,
    Work,
    open_net,
    open_work,
)
from stream_ecos.secos.kernels.search import measure, nearest, place

MOST_EFFECTS = 4
"""With up to so many classes, the nodes see each category's effect on the odds of each class but the first."""
CROWDED = 0.6
"""The table of terms grows when it is so full."""


@kernel
def _forward(net: Net, work: Work, batch: Batch, row: int, delay: int) -> None:
    """Recall a row. With a `delay`, leave out what has been learned since it was answered."""
    state, result = net.state, work.recall
    inputs.read(net, work, batch.cells[row])
    result.n_active, result.n_terms, result.late = 0, 0, delay > 0
    if state.adaptive:
        wide.score_terms(net, work, batch, row)
    inputs.finish(net, work)
    if result.n_present and state.n_nodes:
        measure(net, work, batch.known, row, delay)
        with_neighbour = 2 if state.aggregation_distance > 0 else 1
        result.n_active = nearest(net, work, max(state.active_nodes, with_neighbour))
    for output in range(0, state.n_outputs, WIDTH):
        v.store(work.per_output, (VOTE, output), v.splat(0.0))
        v.store(work.per_output, (OUTPUT, output), v.splat(0.0))
        v.store(work.parts, (BY_HIDDEN, output), v.splat(0.0))
    if result.n_active:
        recall.vote(net, work)
    if state.adaptive:
        wide.score_numbers(net, work)
        with_hidden = hidden.in_use(net) and result.n_active > 0
        if with_hidden:
            hidden.forward(
                net, work, FORMER if delay else MEAN, np.int64(STANDARD), work.parts, np.int64(BY_HIDDEN)
            )
        if state.regression:
            result.base = net.target_table[CENTRE, 0]
            if result.n_active:
                recall.carry(net, work)
            mixing.weigh_estimates(net, work, with_hidden)
            intervals.expect(net, work)
        elif result.n_active or result.n_terms:
            mixing.weigh_classes(net, work)
    if not state.regression:
        recall.choose_class(net, work)


@kernel
def _answer(net: Net, work: Work, batch: Batch, step: int) -> None:
    """Outputs in the user's terms. When the row says nothing known: the class prior, or the mean target."""
    state, result, out, answer = net.state, work.recall, work.per_output, batch.steps[step]
    answer.novelty = result.distance if result.n_active else 1.0
    if state.adaptive and result.n_active:
        answer.novelty /= result.distance + max(state.usual_distance, 1e-6)
    if state.regression:
        column, inverse = net.target[0], net.target_table[INVERSE, 0]
        value = float(out[OUTPUT, 0] if result.n_active or result.n_terms else net.target_table[CENTRE, 0])
        answer.answer = value if column.kind == UNSEEN else column.origin + value / column.factor
        answer.margin = math.nan
        if batch.coverage > 0 and inverse > 0:
            answer.margin = (
                intervals.ratio(net, batch.coverage) * result.error_scale / (inverse * column.factor)
            )
        return
    best = result.best
    if best < 0:
        for label in range(state.n_outputs):
            if best < 0 or net.classes[label].weight > net.classes[best].weight:
                best = label
    answer.answer = best
    if len(batch.probabilities):
        whole = 0.0
        for label in range(state.n_outputs):
            part = float(out[OUTPUT, label]) if result.best >= 0 else net.classes[label].weight
            batch.probabilities[step, label] = part
            whole += part
        for label in range(state.n_outputs):
            batch.probabilities[step, label] /= whole


@kernel
def _recalled_already(net: Net, work: Work, batch: Batch, row: int) -> bool:
    """Whether `work` still holds the recall of this row, as when `learn_one` follows `predict_one`."""
    result, cells = work.recall, batch.cells[row]
    same = result.learned == net.state.n_learned and result.edition == net.edition[0]
    for i in range(min(len(cells), len(work.cells))):
        same &= v.bits_of(cells[i]) == v.bits_of(work.cells[i])
        work.cells[i] = cells[i]
    start, stop, _ = terms.span(batch, row)
    terms_sum = np.uint64(0)
    for at in range(start, stop):
        terms_sum = (terms_sum + np.uint64(batch.hashes[at])) * terms.SCATTER + np.uint64(
            v.bits_of(batch.amounts[at])
        )
    same &= terms_sum == result.terms_sum
    result.learned, result.edition, result.terms_sum = net.state.n_learned, net.edition[0], terms_sum
    return same


@kernel
def _has_value(cell: float) -> bool:
    tag = v.bits_of(cell) & ~PAYLOAD
    return (abs(cell) < HUGE) | (tag == CATEGORY_TAG) | (tag == TIME_TAG)


@kernel
def _needs_room(net: Net, batch: Batch, row: int, target: float, delay: int) -> bool:
    """Whether the network must grow or be reviewed, in Python, before it learns this row."""
    state, needs = net.state, _must_grow(net, batch.cells[row])
    if not state.regression and target >= state.n_outputs:
        needs |= target >= len(net.classes) or (target < MOST_EFFECTS and state.n_coded > 0)
    start, stop, _ = terms.span(batch, row)
    if state.adaptive and (stop > start or state.n_coded):
        slots = len(net.terms)
        needs |= not slots or (
            slots < state.term_limit and state.n_terms + state.n_coded + stop - start > CROWDED * slots
        )
    return needs | (delay > 0 and net.lines.shape[1] <= FORMER)


@kernel
def _must_grow(net: Net, cells: np.ndarray) -> bool:
    """Whether the nodes have filled their room, a review is due, or a column has its first value."""
    state = net.state
    needs = state.n_nodes == len(net.nodes) < state.max_nodes
    needs |= state.adaptive != 0 and state.n_learned >= state.next_review
    if state.n_sources < len(cells):
        new = 0
        for cell in cells:
            new += _has_value(cell)
        for i in range(state.n_inputs):
            part = net.inputs[i].part
            new -= (part <= SECONDS or part == CODE) and _has_value(cells[net.inputs[i].source])
        needs |= new > 0
    return needs


@kernel
def _rebuild(net: Net, afresh: bool) -> None:
    if grid.in_use(net):
        grid.fit(net, afresh)
    for node in range(net.state.n_nodes):
        place(net, node)


@kernel
def _take_step(net: Net, work: Work, batch: Batch, step: int, answered: bool) -> bool:
    """False if the row has been answered, and the network needs room before it can learn it."""
    state, order = net.state, batch.steps[step]
    row, learns = order.row, order.weight > 0
    delay = (order.delay if order.delay >= 0 else state.label_delay) * state.adaptive
    label, weight, speed, judged = 0 if state.regression or not learns else int(order.target), 1.0, 1.0, False
    # The delay with which `work` holds this row's recall, and the one that is wanted. -1 is none.
    held = 0 if len(batch.steps) == 1 and _recalled_already(net, work, batch, row) else -1
    wanted = held if answered or (learns and math.isnan(order.answer)) else 0
    for turn in range(4):  # a loop, so that the forward pass is compiled once
        recalled = wanted != held
        if recalled:
            _forward(net, work, batch, row, wanted)
            held = wanted
        if turn == 0:
            if not answered and held == 0:
                _answer(net, work, batch, step)
            if len(batch.steps) > 1 or learns:
                work.recall.learned = -1
            if not learns:
                return True
            if not answered and _needs_room(net, batch, row, order.target, delay):
                return False
            judged = periods.keep_time(net, delay)
            wanted = delay if judged else 0
        elif turn == 1:
            if learning.take_in(net, work, order.target):
                _rebuild(net, True)
                held = -1
            weight = min(order.weight * (state.n_learned + 1) / (state.total_weight + order.weight), 1e3)
            if state.adaptive and not state.regression:
                speed = adapt.pace(net, label)
        elif turn == 2 or recalled:
            learning.appraise(net, work, order.target, label, weight)
            if turn == 2 and judged:
                learning.judge(net, work, label, weight, speed)
            wanted = 0
    if learning.learn(net, work, batch, row, label, order.weight, weight, speed):
        _rebuild(net, False)
    return True


@kernel
def _take_detector_step(net: Net, work: Work, batch: Batch, step: int, answered: bool) -> bool:
    """`_take_step` for a network that has no outputs to learn."""
    row, learns, alone = batch.steps[step].row, batch.steps[step].weight > 0, len(batch.steps) == 1
    if not (alone and _recalled_already(net, work, batch, row)):
        strangeness.recall(net, work, batch.cells[row])
    if learns or not alone:
        work.recall.learned = -1
    if not answered:
        detection.answer(net, work, batch, step)
        if learns and (_must_grow(net, batch.cells[row]) or detection.needs_room(net)):
            return False
    if learns:
        detection.learn(net, work)
    return True


@functools.cache
def compiled_loop(batch_type: Any, detects: bool) -> Callable[[int, Batch, int, bool], int]:
    """`run(work, batch, start, answered)`, which returns the step at which it stopped. It trusts its arguments.

    It stops early when a network needs room, and goes on from there with `answered` set. A step that learns,
    and whose `answer` is NaN beforehand, is not answered. Only the step that `detects` chooses is compiled.
    """
    # numba's cache notices changes only to this file and to the closure, so the closure holds the others.
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(v.__file__), Path(_cells.__file__)]
    sources = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

    def run(address: int, batch: Batch, start: int, answered: bool) -> int:
        _ = sources
        work = open_work(address)
        for step in range(start, len(batch.steps)):
            net = open_net(batch.steps[step].network)
            if batch.steps[step].row != REBUILD:
                if detects:
                    done = _take_detector_step(net, work, batch, step, answered and step == start)
                else:
                    done = _take_step(net, work, batch, step, answered and step == start)
                if not done:
                    return step
                continue
            while net.state.n_nodes > net.state.max_nodes:
                structure.remove(net, structure.least_useful(net))
                net.state.evicted += 1
            _rebuild(net, False)
        return len(batch.steps)

    return cached_kernel(run, **v.OPTIONS).compile((numba.int64, batch_type, numba.int64, numba.boolean))
