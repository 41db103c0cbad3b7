"""A detector's periodic look over its nodes and tallies, which sets what the compiled step judges rows by."""

import math

import numpy as np

from stream_ecos.secos.allocation import Block
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels import strangeness as S

FIRST_REVIEW = 12
LONGEST_PAUSE = 1024
"""Rows between reviews."""
UNMEASURED, MEASURED = 1e19, 1e21
"""An input's reach, which only tells the step whether the input has a centre yet."""
TAIL_ROWS = 16
"""Beyond the place that so many rows exceed, the tail is taken to be exponential."""
_LEAKED = 3
"""The first rows of a fault may be learned, before it is known to be one."""
_PLACES = np.arange(L.PLACES, dtype=np.float32)


def calibrate(net: Block) -> None:
    state, detector = net.state, net.detector[0]
    n_normal, before = int(detector["n_normal"]), int(detector["reviewed"])
    state["next_review"] = state["n_learned"] + min(max(n_normal // 2, FIRST_REVIEW), LONGEST_PAUSE)
    if n_normal > before:
        _measure_inputs(net)
        _set_surprises(net)
        # A young detector changes fast, so its early tallies fade sooner than `memory` would have them.
        youth = max(before / n_normal, 0.5)
        net.tallies[: S.FIRST_INPUT] *= youth
        net.tallies[S.FIRST_INPUT :] *= math.sqrt(youth)
        fade(net, math.exp((before - n_normal) / detector["memory"]))
        detector["reviewed"] = n_normal
        detector["reviews"] += 1


def fade(net: Block, share: float) -> None:
    """Keep this share of all that has been counted."""
    net.tallies[:] = np.where(net.tallies > 1e-6, net.tallies * share, 0.0)
    table, recent = net.input_table, net.term_weights[:, S.STATUS, S.RECENT]
    for counts in (table[L.COUNT], table[S.GAPS], recent):
        counts[:] = np.where(counts > 1e-6, counts * share, 0.0)


def _measure_inputs(net: Block) -> None:
    """Each number's median and spread among the nodes that are past probation, and the odds of each gap."""
    state, detector = net.state, net.detector[0]
    n_nodes, n_inputs = int(state["n_nodes"]), int(state["n_inputs"])
    table, parts = net.input_table[:, :n_inputs], net.inputs["part"][:n_inputs]
    trusted = (net.nodes["born"][:n_nodes] < detector["trusted"]) | (detector["n_normal"] < 50)
    if not trusted.any():
        return
    values = np.sort(net.incoming[:n_nodes, :n_inputs][trusted].T)
    count, each = (values == values).sum(axis=1), np.arange(n_inputs)
    numbers = (parts == L.NUMBER) & (count >= 4)
    centre = np.where(numbers, values[each, count // 2], 0.0)
    offsets = np.fmax(np.abs(values - centre[:, None]), 0.0)
    # The farthest twentieth on each side counts as no farther than the rest, unless the rest are all alike.
    outer = count // 20 + 1
    reach = np.maximum(
        offsets[each, outer % offsets.shape[1]], offsets[each, np.maximum(count - 1 - outer, 0)]
    )
    reach[reach == 0] = np.inf
    spread = np.minimum(offsets, reach[:, None]).sum(axis=1) * numbers / np.maximum(count, 1)
    table[L.CENTRE], table[L.DEVIATION] = centre, spread
    table[L.REACH] = np.where(numbers | (parts == L.CODE), MEASURED, UNMEASURED)
    # A number that seldom varies has a tiny spread, and would drown the others in the distance.
    scale = spread**0.7 * np.minimum(offsets.max(axis=1), 30 * spread) ** 0.3 / 1.5
    table[L.INVERSE] = np.where(parts == L.CODE, 2.0, (spread > 1e-30) / np.maximum(scale, 1e-30))
    steadiness = S.WANDERING * table[L.STEP] / np.maximum(spread, 1e-30)
    table[S.STEADINESS] = np.where((spread > 0) & (table[L.STEP] > 0), np.minimum(steadiness, 1.0), 1.0)
    rows = table[L.COUNT] + table[S.GAPS]
    judged = (rows >= 30) & ((parts <= L.SECONDS) | (parts == L.CODE))
    for surprise, counts in ((S.GAP_SURPRISE, S.GAPS), (S.VALUE_SURPRISE, L.COUNT)):
        table[surprise] = judged * np.log((rows + 1e-4) / (np.maximum(table[counts] - _LEAKED, 0) + 1e-4))
    detector["fields"] = fields = int(np.count_nonzero(table[L.INVERSE])) or 1
    detector["floor"], detector["handicap"] = 0.01 * fields, math.log(fields) + 3
    for i in np.flatnonzero(np.abs(centre) > 1000 * spread).tolist():
        _move_origin(net, i)


def _move_origin(net: Block, i: int) -> None:
    """Count an input from its latest normal value, if that is a usual one, so that float32 holds it well."""
    table, column = net.input_table[:, i], net.inputs[i]
    shift = table[S.LAST_NORMAL]
    if abs(shift - table[L.CENTRE]) <= 10 * table[L.DEVIATION]:
        column["origin"] = column["latest"]
        table[[L.CENTRE, L.PREVIOUS, S.LAST_NORMAL]] -= shift
        net.incoming[:, i] -= shift
        net.term_weights[:, S.MEAN, i] -= shift


def _set_surprises(net: Block) -> None:
    """For each view and place: -ln(the share of tallied rows that lie higher)."""
    tallies = net.tallies[: S.FIRST_INPUT + net.state["n_inputs"]]
    higher = tallies[:, ::-1].cumsum(axis=1)[:, ::-1]
    rows = higher[:, :1] + 1e-6
    higher = np.log(rows / (higher - tallies / 2 + 1e-6))
    known = np.log(rows / np.minimum(rows / 8, np.clip(rows / 150, 5, TAIL_ROWS)))
    inner = np.log(rows / np.minimum(rows / 2.5, 4 * TAIL_ROWS))
    edge = _place_of(higher, known)
    # The tail's scale comes from the rows just below the edge, which a few anomalies among them hardly move.
    scale = np.maximum((edge - _place_of(higher, inner)) / (known - inner), 0.25)
    tail = (_PLACES - edge) / scale
    tail[S.FINAL] = _final_tail(_PLACES - edge[S.FINAL], float(scale[S.FINAL, 0]), float(rows[S.FINAL, 0]))
    net.surprises[: len(tallies)] = np.where(edge < _PLACES, known + tail, np.maximum(higher, 0.0)) * (
        rows >= 6
    )


def _final_tail(beyond: np.ndarray, scale: float, rows: float) -> np.ndarray:
    """The last view's places are surprises already, so its scale is drawn toward theirs. Doubt thickens the tail."""
    evidence = min(rows / 3, 3 * TAIL_ROWS)
    scale = (evidence * scale + 20 * S.PLACES_A_NAT) / (evidence + 20)
    return (evidence + 20) * np.log1p(np.maximum(beyond, 0.0) / ((evidence + 20) * scale))


def _place_of(surprises: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each row of surprises reaches the wanted one."""
    above = np.clip((surprises < wanted).sum(axis=1), 1, L.PLACES - 1)
    each = np.arange(len(above))
    low, high = surprises[each, above - 1, None], surprises[each, above, None]
    return above[:, None] - 1 + np.clip((wanted - low) / np.maximum(high - low, 1e-6), 0.0, 1.0)
