"""Noticing that labels have changed their meaning, and forgetting the nodes that teach the old one.

Unlearning thousands of nodes one contradiction at a time would take far longer than learning afresh.
"""

import math
from typing import Any

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.secos.kernels import mixing, periods
from stream_ecos.secos.kernels.layout import RUN, SLOPE, SLOPE_POWER, SURENESS, VOTE, Net, Work
from stream_ecos.secos.kernels.structure import remove

ALARM = 22.0  # log odds at which a change is certain: about twenty contradictions on end
HINT = 3.0  # enough for one class, while the whole stream's alarm is raised


@kernel
def _watch(record: Any, agreed: bool, now: int, dependence: float) -> None:
    """A CUSUM test of whether the vote now agrees with labels only a quarter as often as it used to.

    `record` is a class's, or the whole network's state. Its `alarm` is the evidence, in log odds. Where rows
    tend to err together, as on a stormy day, each is less evidence.
    """
    usual = min(record.agreement, 0.75)
    if record.alarm == 0:
        record.alarm_start = now
    evidence = math.log(0.25) if agreed else math.log((1 - usual / 4) / (1 - usual))
    record.alarm = min(max(record.alarm + evidence / dependence**2, 0.0), 2 * ALARM)
    record.trials += 1
    record.agreement += (agreed - record.agreement) / min(record.trials + 20, 500)


@kernel
def _forget(net: Net, label: int) -> None:
    """Remove the class's nodes that have not won since its alarm began, and grow unsure of its lines."""
    state, record = net.state, net.classes[label]
    for index in range(state.n_nodes - 1, -1, -1):
        if net.nodes[index].label == label and net.nodes[index].last_win < record.alarm_start:
            remove(net, index)
            state.evicted += 1
    record.alarm, record.agreement, record.trials = 0.0, 0.0, 0
    for i in range(state.n_inputs + 1):
        net.lines[i, SURENESS, label] = 0.0
    for i in range(state.n_inputs):
        net.input_table[SLOPE, i] = net.input_table[SLOPE_POWER, i] = 0.0
    mixing.doubt(net)


@kernel
def check(net: Net, work: Work, label: int, error: float) -> None:
    """Weigh a row's label against the vote. A regressor counts as one class, and agrees if its error is usual.

    A row far from every node contradicts none of them, so a burst of odd readings costs no knowledge. Nor
    does a row that comes while a column may be changing its units.
    """
    state, votes = net.state, work.per_output
    if work.recall.distance > 2 * state.usual_distance:
        return
    for i in range(0, state.n_inputs, WIDTH):
        if v.bits_at_most(4.0, v.load(net.input_table, (RUN, i))):
            return
    voted = label
    for other in range(0 if state.regression else state.n_outputs):
        if votes[VOTE, other] > votes[VOTE, voted]:
            voted = other
    agreed = error <= 2 * state.usual_error if state.regression else label in (voted, work.recall.best)
    _watch(state, agreed, state.n_learned, periods.dependence(net))
    for turn in range(1 if voted == label else 2):
        involved = voted if turn else label
        _watch(net.classes[involved], agreed, state.n_learned, periods.dependence(net))
        if net.classes[involved].alarm >= (HINT if state.alarm >= ALARM else ALARM):
            _forget(net, involved)
