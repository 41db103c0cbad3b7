"""Now and then, a look over all the nodes: for heavy tails, sentinels, changed units and useful directions.

Reviews come after fixed counts of rows, or when a column asks for one, so batching does not move them.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.secos import growth, units
from stream_ecos.secos.allocation import Block
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels.columns import LOPSIDED, YOUTH, looks_like_sentinel
from stream_ecos.secos.units import Columns

if TYPE_CHECKING:
    from stream_ecos.secos.network import Network

FIRST_REVIEW, GROWN_UP, INTERVAL = 64, 256, 8192
"""In rows. Reviews come at four times the rows of the last, until they are `INTERVAL` apart."""
_SAMPLE = 256  # nodes
_UNITS = 32  # of the hidden layer; twice as many where categories or times bring more interactions
_HEAVY = (
    12.0  # a tail is heavy if a hundredth of the values lie so many times the usual offset from the median
)
_SHRINKAGE = 0.1  # of the covariance within classes, toward none


def review(network: "Network") -> list[int]:
    """Returns the columns that were found to have changed their units."""
    net, state = network.net, network.net.state
    now, n_nodes, n_inputs = (int(state[name]) for name in ("n_learned", "n_nodes", "n_inputs"))
    state["next_review"] = _next_review(now)
    inputs, target = Columns.of(net)
    changed = units.follow(net)
    moved, reshaped = _recentre(inputs), _tame_tails(inputs, bend=True)
    for i in reshaped:
        net.lines[i + 1] = net.curves[i * L.CURVE_ROWS : (i + 1) * L.CURVE_ROWS] = inputs.table[
            L.SLOPE, i
        ] = 0.0
    if state["regression"]:
        _recentre(target)
        _tame_tails(target, bend=False)
    state["unit_changes"] += len(changed)
    if moved or reshaped or changed or now <= GROWN_UP:
        state["period_end"] = 0
    if now >= INTERVAL and n_inputs:  # only their ratios count, so they could all drift to a bound
        inputs.table[L.RELEVANCE] /= np.sqrt(
            inputs.table[L.RELEVANCE].max() * np.median(inputs.table[L.RELEVANCE])
        )
    if state["n_coded"]:
        effects = inputs.records["part"] == L.EFFECT
        inputs.table[L.REACH, effects] = np.maximum(inputs.table[L.REACH, effects], growth.EFFECT_REACH)
    ragged = bool((inputs.records["part"] == L.CODE).any() or np.isnan(inputs.held).any())
    if ragged != state["ragged"] or state["unrounded"]:
        state["ragged"], state["unrounded"], inputs.table[L.GRID_DENSITY] = ragged, False, 0.0

    room = network.capacity._replace(rounded=True)
    directions = None
    if (
        not state["regression"]
        and now >= GROWN_UP
        and (moved or reshaped or changed or _next_review(now - 1) == now)
    ):
        directions = _discriminants(inputs, net.nodes["label"][:n_nodes])
    if directions is not None:
        wanted = n_inputs - int(state["n_directions"]) + directions.shape[1]
        room = room._replace(directions=True, inputs=max(room.inputs, wanted))
    starting = now >= GROWN_UP and not room.curves and 0 < n_inputs <= growth.MOST_CURVES
    if starting:
        room = room._replace(curves=True, units=_UNITS * (2 if state["n_coded"] else 1))
    network.resize(room)
    if directions is not None:
        _take_directions(network.net, directions)
    if starting:
        growth.seed_units(network.net, slice(0, int(network.net.state["n_inputs"])))
    return changed


def _next_review(now: int) -> int:
    due = FIRST_REVIEW
    while due <= now and due < INTERVAL // 2:
        due *= 4
    return due if due > now else (now // INTERVAL + 1) * INTERVAL


def _recentre(columns: Columns) -> bool:
    """Move the origin and the unit of columns that have wandered from where float32 is precise."""
    records, table, held = columns
    centre, reach, inverse = table[L.CENTRE], table[L.REACH], table[L.INVERSE]
    lopsided = np.maximum(np.abs(centre) * inverse * 4e3, np.maximum(reach, inverse)) >= LOPSIDED / 2
    for i in np.flatnonzero(lopsided).tolist():
        if records["part"][i] >= L.CODE or table[L.BENT, i]:
            table[L.REACH, i] = min(max(abs(centre[i]), reach[i], 0.01), LOPSIDED / 8)
            table[L.CENTRE, i] = np.clip(centre[i], -reach[i], reach[i])
            continue
        shift, factor = float(centre[i]), float(records["factor"][i])
        ratio = math.ldexp(1.0, -math.frexp(max(float(reach[i]) / factor, 1e-300))[1]) / factor
        held[:, i] = np.clip((held[:, i].astype(np.float64) - shift) * ratio, -1e9, 1e9)
        records["origin"][i] += shift / factor
        records["factor"][i] *= ratio
        table[[L.CENTRE, L.PREVIOUS], i] = 0.0
        table[[L.DEVIATION, L.REACH, L.STEP], i] *= ratio
        table[L.INVERSE, i] /= ratio
    return bool(lopsided.any())


def _tame_tails(columns: Columns, bend: bool) -> list[int]:
    """Set aside values that lie wholly apart from the rest, and bend heavy tails. Returns the columns reshaped."""
    records, table, held = columns
    plain = np.flatnonzero(
        (records["part"] == L.NUMBER) & (records["kind"] == L.NUMERIC) & (table[L.BENT] == 0)
    )
    if len(held) < 16 or not len(plain):
        return []
    sample, each = np.sort(held[:: -(-len(held) // _SAMPLE), plain].T), np.arange(len(plain))
    counts = (sample == sample).sum(axis=1)
    medians = sample[each, counts // 2 - (counts > 0)]
    offsets = np.sort(np.abs(sample - medians[:, None]))
    knees = offsets[each, np.maximum(((offsets == 0).sum(axis=1) + counts - 1) // 2, 0)]
    heavy = (
        (offsets[each, np.maximum(counts - 2 - counts // 100, 0)] > _HEAVY * knees)
        & (knees > 0)
        & (counts >= 16)
    )
    reshaped = []
    for at in np.flatnonzero(heavy).tolist():
        i, median, knee, sizes = (
            int(plain[at]),
            float(medians[at]),
            float(knees[at]),
            offsets[at, : counts[at]],
        )
        record, values = records[i], held[:, i]
        gaps = [
            k
            for k in np.flatnonzero(sizes[1:] > 30 * sizes[:-1]).tolist()
            if k > 0.65 * len(sizes) and sizes[k] > 0
        ]
        if gaps and len(np.unique(sizes[: gaps[0]])) >= 8:
            apart = np.abs(values - median) > 4 * sizes[gaps[0]]
            commonest, repeats = max(
                zip(*np.unique(values[apart], return_counts=True), strict=True), key=lambda pair: pair[1]
            )
            if not bend:
                values[apart] = median
            elif repeats > 1 and looks_like_sentinel(
                raw := float(commonest) / record["factor"] + record["origin"]
            ):
                record["sentinel"] = raw
                values[apart] = math.nan
            if table[L.REACH, i] < 8 * sizes[gaps[0]]:
                continue
            values = values[~apart]
        elif bend:
            record["origin"] += median / record["factor"]
            record["factor"] /= knee
            values[:] = np.sign(values - median) * np.log1p(np.abs(values - median) / knee)
            table[L.BENT, i] = 1.0
        else:
            continue
        record["changes"] = YOUTH
        _describe(table[:, i : i + 1], values[values == values, None])
        reshaped.append(i)
    return reshaped


def _describe(table: np.ndarray, values: np.ndarray) -> None:
    """Start these columns' statistics again, from the nodes' values."""
    table[L.CENTRE] = table[L.PREVIOUS] = values.mean(axis=0)
    offsets = np.abs(values - table[L.CENTRE])
    table[L.DEVIATION], table[L.REACH] = offsets.mean(axis=0), np.maximum(offsets.max(axis=0), 1e-4)
    table[L.INVERSE] = 1 / (table[L.DEVIATION] + table[L.REACH] / 50)
    table[L.COUNT], table[L.STEP], table[L.RUN] = min(len(values), 1000), 0.0, 0.0


def _discriminants(inputs: Columns, labels: np.ndarray) -> np.ndarray | None:
    """Fisher's directions among the numbers: a row of offsets, then a row for each input."""
    records, table, held = inputs
    used = np.flatnonzero(
        (records["part"] == L.NUMBER) & (records["changes"] >= YOUTH) & (table[L.INVERSE] > 0)
    )
    every = -(-len(held) // 2048) or 1
    classes, labels, sizes = np.unique(labels[::every], return_inverse=True, return_counts=True)
    count = min(WIDTH, len(classes) - 1, len(used))
    if (
        count < 1
        or not 3 <= len(used) <= growth.MOST_CURVES
        or len(labels) < 2 * (len(used) + len(classes))
        or len(classes) > 256
    ):
        return None
    centre, inverse = table[L.CENTRE, used], table[L.INVERSE, used]
    points = np.clip((held[::every, used] - centre) * inverse, -8, 8)
    points[points != points] = 0.0
    order = np.argsort(labels, kind="stable")
    means = np.add.reduceat(points[order], np.cumsum(sizes) - sizes) / sizes[:, None].astype(np.float32)
    points -= means[labels]
    within = (points.T @ points).astype(np.float64) / len(points)
    within += np.eye(len(used)) * (_SHRINKAGE * within.trace() / len(used) + 1e-6)
    between = (means - sizes @ means / len(points)) * np.sqrt(sizes)[:, None]
    pulls = np.linalg.solve(within, between.T)
    strengths, mixtures = np.linalg.eigh(between @ pulls)
    weights = pulls @ mixtures[:, : -count - 1 : -1] / np.sqrt(np.maximum(strengths[: -count - 1 : -1], 1e-6))
    directions = np.zeros((len(records) + 1, count), np.float32)
    directions[used + 1] = weights * inverse[:, None]
    directions[0] = -(centre @ directions[used + 1])
    return directions


def _take_directions(net: Block, directions: np.ndarray) -> None:
    """Replace the inputs that are directions, and place the nodes along the new ones."""
    state, count = net.state, directions.shape[1]
    n_inputs, n_nodes = int(state["n_inputs"]), int(state["n_nodes"])
    held, former = net.incoming[:n_nodes, :n_inputs], net.inputs["part"][:n_inputs] == L.DIRECTION
    positions = (
        np.where(held == held, held, net.input_table[L.CENTRE, :n_inputs]) @ directions[1:] + directions[0]
    )
    net.directions[:] = 0.0
    net.directions[: n_inputs + 1, :count] = directions
    if count != state["n_directions"]:
        relevances = net.input_table[L.RELEVANCE, :n_inputs]
        relevance = relevances[former].mean() if former.any() else np.median(relevances)
        growth.drop_inputs(net, former)
        growth.add_inputs(net, [(0, L.DIRECTION, 0)] * count)
        net.input_table[L.RELEVANCE, state["first_direction"] : state["n_inputs"]] = relevance
    block = slice(int(state["first_direction"]), int(state["first_direction"]) + count)
    net.incoming[:n_nodes, block] = positions
    _describe(net.input_table[:, block], positions)
