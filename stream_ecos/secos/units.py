"""Following a column whose values have left their usual range for good.

If only its units have changed, a new origin and unit put the new values where the old ones were, and all that
was learned holds again. If the stream has moved somewhere new, that would lay the new rows over unrelated old
ones. The labels tell which it is.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from stream_ecos.secos.allocation import Block
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels.columns import LASTING, YOUTH

TARGET = -1
"""Stands for a regressor's target among the columns that have changed."""
_SAMPLE = 1024  # old nodes


class Columns(NamedTuple):
    """The inputs, or the target."""

    records: np.ndarray
    table: np.ndarray
    held: np.ndarray  # nodes by columns

    @classmethod
    def of(cls, net: Block) -> tuple["Columns", "Columns"]:
        n_nodes, n_inputs = int(net.state["n_nodes"]), int(net.state["n_inputs"])
        return (
            cls(net.inputs[:n_inputs], net.input_table[:, :n_inputs], net.incoming[:n_nodes, :n_inputs]),
            cls(net.target, net.target_table[:, :1], net.outgoing[:n_nodes]),
        )


class _Change(NamedTuple):
    columns: Columns
    column: int
    origin: float
    factor: float

    def convert(self, held: np.ndarray) -> np.ndarray:
        """Values that were encoded in the old way. Those that still lie far out go to the centre."""
        record, (centre, _, reach) = (
            self.columns.records[self.column],
            self.columns.table[:3, self.column].tolist(),
        )
        values = (held.astype(np.float64) / record["factor"] + record["origin"] - self.origin) * self.factor
        return np.where(np.abs(values - centre) > 2 * reach, centre, values)


def follow(net: Block) -> list[int]:
    """Returns the columns that have changed for good."""
    inputs, target = Columns.of(net)
    changes = [
        change
        for columns in (inputs, target)
        for i in np.flatnonzero(columns.table[L.RUN] >= 0.8 * LASTING).tolist()
        if (change := _proposal(columns, i))
    ]
    if not changes:
        return []
    rows = min(change.columns.records["run_rows"][change.column] for change in changes)
    young = net.state["n_learned"] - net.nodes["born"][: len(inputs.held)] <= rows
    points, answers = inputs.held.copy(), target.held.copy()
    for change in changes:
        held = points if change.columns is inputs else answers
        held[young, change.column] = change.convert(held[young, change.column])
    # The run has worn down the relevance of its columns, which would hide how well they fit once converted.
    relevances, moved = inputs.table[L.RELEVANCE], [c.column for c in changes if c.columns is inputs]
    relevances[moved] = np.maximum(relevances[moved], relevances.max(initial=0) / 2)
    if not _agree(net, (points, answers), (inputs.held, target.held), young):
        for change in changes:
            _widen(change.columns, change.column)
    else:
        inputs.held[:], target.held[:] = points, answers
        for (records, table, _), i, origin, factor in changes:
            records["origin"][i] = records["latest"][i] = origin
            records["factor"][i], records["sentinel"][i], records["changes"][i] = factor, math.nan, YOUTH
            table[L.PREVIOUS, i] = table[L.CENTRE, i]
    return [int(inputs.records["source"][c.column]) if c.columns is inputs else TARGET for c in changes]


def _proposal(columns: Columns, i: int) -> _Change | None:
    """The origin and unit that would put a run's values where the old ones were. The run ends here either way."""
    record, (centre, deviation, reach) = columns.records[i], columns.table[:3, i].tolist()
    columns.table[[L.RUN, L.STEP], i] = 0.0
    origin, factor, mean, spread = (
        float(record[name]) for name in ("origin", "factor", "run_mean", "run_spread")
    )
    if record["part"] != L.NUMBER or columns.table[L.BENT, i] or not (spread and deviation):
        _widen(columns, i)
        return None
    ratio = spread * factor / deviation
    ratio = 1.0 if 2 / 3 < ratio < 1.5 else ratio
    away = abs((mean - origin) * factor - centre) > reach or ratio > 4
    # Small steps near the usual level are a quiet spell. Only those that shrank toward zero are new units.
    shrunk = ratio < 1 / 20 and abs(mean) < 3 * ratio * (abs(origin + centre / factor) + deviation / factor)
    if not ((away or shrunk) and 1e-290 < factor / ratio < 1e290):
        return None
    return _Change(columns, i, mean - centre * ratio / factor, factor / ratio)


def _widen(columns: Columns, i: int) -> None:
    """Let the column's statistics take in the run's values from now on."""
    record, table = columns.records[i], columns.table
    if record["part"] < L.CODE:
        far = abs(record["run_mean"] - record["origin"]) + 3 * record["run_spread"]
        held = min(float(far * record["factor"]), 1e30)
        held = math.log1p(held) if table[L.BENT, i] else held
        table[L.REACH, i] = max(table[L.REACH, i], held if held == held else 0.0)


def _disagreement(
    net: Block, points: np.ndarray, answers: np.ndarray, nodes: np.ndarray, old: np.ndarray
) -> float:
    """How far these nodes answer otherwise than their nearest old ones, from about 0 to 1."""
    table = net.input_table[:, : points.shape[1]]
    counted = (table[L.CAP] > 1) & (net.inputs["part"][: points.shape[1]] != L.DIRECTION)
    scaled = np.nan_to_num((points - table[L.CENTRE]) * table[L.RELEVANCE] * table[L.INVERSE] * counted)
    distances = cdist(scaled[nodes], scaled[old], "cityblock")
    nearest = old[np.where(old == nodes[:, None], np.inf, distances).argmin(axis=1)]
    if net.state["regression"]:
        return float(np.abs(answers[nodes] - answers[nearest]).mean() * net.target_table[L.INVERSE, 0] / 2)
    return float(np.mean(net.nodes["label"][nodes] != net.nodes["label"][nearest]))


def _agree(
    net: Block,
    converted: tuple[np.ndarray, np.ndarray],
    held: tuple[np.ndarray, np.ndarray],
    young: np.ndarray,
) -> bool:
    """Whether, once converted, the young nodes fit in as well as old ones do, or far better than they did."""
    new, old = np.flatnonzero(young), np.flatnonzero(~young)
    old = old[:: len(old) // _SAMPLE + 1]
    if len(old) < 2 or not len(new):
        return len(old) >= 2  # the run's rows were all answered well
    usual, before = (_disagreement(net, *held, nodes, old) for nodes in (old[:200], new))
    return _disagreement(net, *converted, new, old) < max(usual + 0.15, min(before, 1.0) - 0.15)
