"""From the user's raw values to float32 near 1, and the robust running statistics behind that.

The same code serves inputs and a regression target. `weights` is then the nodes' incoming or outgoing array.
"""

import math
from typing import Any

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.rows.cells import HUGE
from stream_ecos.secos.kernels.layout import (
    BENT,
    CAP,
    CENTRE,
    CODE,
    CONSTANT,
    COUNT,
    DEVIATION,
    INVERSE,
    NUMERIC,
    PREVIOUS,
    REACH,
    RUN,
    STEP,
    UNSEEN,
    VALUE,
)

WILD = 1e9  # so many times the column's reach from its centre, a value counts as missing
PATIENCE = 8  # rows in a row that must contradict a young column before it starts afresh
MATURITY = 48.0  # values after which a column's statistics are trusted over a few rows that contradict them
LASTING = 100.0  # rows that must contradict it then
ABSURD = 100.0  # reaches from the centre, beyond which a target teaches nothing unless it lasts
YOUTH = 32  # changes of value during which a column may find that its first values were wild
LOPSIDED = 1e6  # beyond this, float32 no longer suits the column's origin or unit
MEMORY = 5000.0  # rows over which centre and spread are averaged


def looks_like_sentinel(raw: float) -> bool:
    """Such as -999, 9999.9, 1e30 or 65535. Any other value that recurs far out may well mean what it says."""
    tens, twos = math.log10(abs(raw) + 1), math.log2(abs(raw) + 1)
    return (tens > 2.9 and abs(tens - round(tens)) < 1e-4) or (twos > 14.9 and abs(twos - round(twos)) < 1e-4)


_looks_like_sentinel = kernel(looks_like_sentinel)


@kernel
def _is_sentinel(raw: float, column: Any) -> bool:
    """A review finds a sentinel among the nodes, and so knows it only as well as float32 can hold it."""
    return abs(raw - column.sentinel) <= 1e-6 * abs(column.sentinel)


@kernel
def encode(raw: float, columns: np.ndarray, table: np.ndarray, i: int) -> float:
    """What a node would hold for this number of column `i`, before any bending; NaN if it is missing or wild."""
    column = columns[i]
    if column.kind == NUMERIC:
        value = (raw - column.origin) * column.factor
        usual = abs(value - table[CENTRE, i]) < WILD * table[REACH, i]
        return value if usual and not _is_sentinel(raw, column) else math.nan
    return 0.0 if column.kind == CONSTANT and abs(raw) < HUGE else math.nan


@kernel
def _unit_factor(size: float) -> float:
    """The power of two that brings `size` near 1. Powers of two scale without rounding."""
    return math.ldexp(1.0, -math.frexp(max(size, 1 / HUGE))[1])


@kernel
def _shift(weights: np.ndarray, n_nodes: int, i: int, shift: float, ratio: float) -> None:
    for node in range(n_nodes):
        value = (weights[node, i] - shift) * ratio
        weights[node, i] = 0.0 if abs(value) > WILD else value


@kernel
def is_settled(columns: np.ndarray, i: int) -> bool:
    """Whether `settle` has nothing to do for a value that `encode` accepts."""
    return columns[i].misfits == 0 and columns[i].changes >= YOUTH


@kernel
def settle(
    row: np.ndarray,
    width: int,
    columns: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    n_nodes: int,
    blank: float,
) -> bool:
    """Fix or correct each column's origin and unit before `row` is learned. True if any changed.

    Nodes hold `blank` in a column that starts afresh.
    """
    changed = False
    for i in range(width):
        raw, column = row[i], columns[i]
        if column.part >= CODE or not abs(raw) < HUGE or _is_sentinel(raw, column):
            continue
        if math.isnan(encode(raw, columns, table, i)):
            mature, repeated = table[COUNT, i] >= MATURITY, raw == column.stray
            column.stray = raw
            if mature and repeated:
                column.sentinel = raw
                continue
            column.misfits += 1
            if column.kind != UNSEEN and column.misfits < (LASTING if mature else PATIENCE):
                continue
            column.kind, column.origin, column.latest, column.factor = CONSTANT, raw, raw, 1.0
            column.changes = column.tiny_changes = 0
            for statistic in (CENTRE, DEVIATION, REACH, COUNT, INVERSE, BENT, STEP, RUN):
                table[statistic, i] = 0.0
            for node in range(n_nodes):
                weights[node, i] = blank
            changed = True
        elif raw != column.latest and column.changes < YOUTH:
            step = abs(raw - column.latest)
            column.changes += 1
            tiny = step * column.factor < table[REACH, i] / 300
            column.tiny_changes = column.tiny_changes + 1 if tiny else 0
            if column.kind == CONSTANT or column.tiny_changes == PATIENCE:
                factor = _unit_factor(step)
                if column.kind == NUMERIC:
                    held = np.float32(encode(column.latest, columns, table, i))
                    _shift(weights, n_nodes, i, float(held), factor / column.factor)
                    table[COUNT, i] = 1.0
                column.kind, column.origin, column.factor = NUMERIC, column.latest, factor
                column.tiny_changes = 0
                table[CENTRE, i] = table[DEVIATION, i] = table[STEP, i] = table[PREVIOUS, i] = 0.0
                table[REACH, i], table[INVERSE, i] = 1.0, 2.0
                changed = True
            column.latest = raw
        column.misfits = 0
    return changed


@kernel
def _note_unusual(
    raw: float, column: Any, table: np.ndarray, i: int, distance: float, sentinels: bool
) -> None:
    """Describe the run of unusual values that this one belongs to. One that recurs far out is a sentinel."""
    if sentinels and raw == column.stray and distance > 4 * table[REACH, i] and _looks_like_sentinel(raw):
        column.sentinel = raw
    column.stray = raw
    if table[RUN, i] < 5:
        column.run_rows = 0
    column.run_rows = min(column.run_rows + 1, 200)
    column.run_mean += (raw - column.run_mean) / column.run_rows
    column.run_spread += (abs(raw - column.run_mean) - column.run_spread) / column.run_rows
    if column.run_rows == 1:
        column.run_mean, column.run_spread = raw, 0.0


@kernel
def track(
    values: np.ndarray, raw: np.ndarray, width: int, columns: np.ndarray, table: np.ndarray, sentinels: bool
) -> bool:
    """Average a row into each column's centre and spread. True if some column needs a review.

    spread = mean |x - centre| + reach / 50, where reach is the largest recent |x - centre|. The reach fades
    only while the column changes. In a young column one row counts for at most four times the reach. In a
    mature one such a row does not count, nor do its followers: it takes a lasting run to change the column.
    A run of steps that are tiny beside the usual ones is noted in the same way.
    """
    unfit = 0
    for i in range(0, width, WIDTH):
        x, centre, reach = v.load(values, (VALUE, i)), v.load(table, (CENTRE, i)), v.load(table, (REACH, i))
        numeric = v.if_less(1.0, v.load(table, (CAP, i)), v.if_nan(x, 0.0, 1.0), 0.0)
        mature = v.if_less(v.load(table, (COUNT, i)), MATURITY, 0.0, numeric)
        run, step = v.load(table, (RUN, i)), v.load(table, (STEP, i))
        change = v.if_less(0.0, numeric, v.magnitude(x - v.load(table, (PREVIOUS, i))), 0.0)
        far = v.if_less(
            reach * v.if_less(run, 2.0, 4.0 if sentinels else ABSURD, 1.0),
            v.magnitude(x - centre),
            mature,
            0.0,
        )
        tiny = v.if_less(0.0, change, v.if_less(change * 50.0, step, mature, 0.0), 0.0) * (1.0 - far)
        usual = v.if_less(0.0, change, numeric - far - tiny, 0.0)
        run = v.fma(tiny, 0.4, run * v.fma(usual, -0.1, 1.0) + far)
        v.store(table, (RUN, i), v.if_less(run, 1e-3, 0.0, run))
        v.store(table, (STEP, i), v.fma(v.if_less(0.0, step, 0.02, 1.0) * usual, change - step, step))
        unusual = v.bits_at_most(1.0, far + v.if_less(4.0, run, tiny, 0.0))
        while unusual:
            at = i + v.lowest_bit(unusual)
            unusual &= unusual - 1
            _note_unusual(
                raw[at], columns[at], table, at, abs(values[VALUE, at] - table[CENTRE, at]), sentinels
            )
        numeric -= far
        count = v.minimum(v.load(table, (COUNT, i)) + numeric, MEMORY)
        rate = numeric / v.maximum(count, 1.0)
        x = v.if_less(0.0, numeric, x, v.load(table, (PREVIOUS, i)))
        offset = v.clip(x - centre, reach * -4.0, reach * 4.0) * numeric
        size = v.magnitude(offset)
        deviation = v.load(table, (DEVIATION, i))
        deviation = v.maximum(v.fma(rate, size - rate * size - deviation, deviation), reach * 1e-9)
        fading = v.if_less(0.0, v.magnitude(x - v.load(table, (PREVIOUS, i))), rate * 0.5, 0.0)
        reach = v.maximum(reach - reach * fading, size)
        centre = v.fma(rate, offset, centre)
        inverse = v.if_less(0.0, reach, 1.0 / v.fma(reach, 0.02, deviation), v.load(table, (INVERSE, i)))
        v.store(table, (COUNT, i), count)
        v.store(table, (PREVIOUS, i), x)
        v.store(table, (CENTRE, i), v.if_less(v.magnitude(centre), 1e-20, 0.0, centre))
        v.store(table, (DEVIATION, i), deviation)
        v.store(table, (REACH, i), reach)
        v.store(table, (INVERSE, i), inverse)
        lopsided = v.maximum(v.magnitude(centre) * inverse * 4e3, v.maximum(reach, inverse))
        unfit |= v.bits_at_most(LOPSIDED, lopsided) | v.bits_at_most(LASTING, run)
    return unfit != 0
