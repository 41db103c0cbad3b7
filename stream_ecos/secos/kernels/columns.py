"""From the user's raw values to float32 near 1, and the robust running statistics behind that.

The same code serves features and regression targets. `weights` is then the nodes' incoming or outgoing array.
"""

import math

import numpy as np

from stream_ecos.learners import simd as v
from stream_ecos.learners.simd import WIDTH, kernel
from stream_ecos.rows.cells import CATEGORY_TAG, HUGE, PAYLOAD
from stream_ecos.secos.kernels.layout import (
    CAP,
    CATEGORY,
    CENTRE,
    CONSTANT,
    COUNT,
    DEVIATION,
    INVERSE,
    NUMERIC,
    PREVIOUS,
    REACH,
    UNSEEN,
    VALUE,
)

CODE_MASK = 0xFFFFFF  # category codes are exact in float32

WILD = 1e9  # so many times the column's reach from its centre, a value counts as missing
PATIENCE = 8  # rows in a row that must contradict a column before it starts afresh
YOUTH = 32  # changes of value during which a column may find that its first values were wild
MEMORY = 5000.0  # rows over which centre and spread are averaged


@kernel
def _is_category(raw: float) -> bool:
    return v.bits_of(raw) & ~PAYLOAD == CATEGORY_TAG


@kernel
def usable(raw: float) -> bool:
    return abs(raw) < HUGE or _is_category(raw)


@kernel
def encode(raw: float, columns: np.ndarray, table: np.ndarray, i: int) -> float:
    """What a node would hold for this value of column `i`; NaN if it is missing, wild or of the wrong kind."""
    column = columns[i]
    if column.kind == NUMERIC:
        value = (raw - column.origin) * column.factor
        return value if abs(value - table[CENTRE, i]) < WILD * table[REACH, i] else math.nan
    if column.kind == CONSTANT and abs(raw) < HUGE:
        return 0.0
    if column.kind == CATEGORY and _is_category(raw):
        return float(v.bits_of(raw) & CODE_MASK)
    return math.nan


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
    return columns[i].misfits == 0 and (columns[i].changes >= YOUTH or columns[i].kind == CATEGORY)


@kernel
def settle(
    row: np.ndarray, columns: np.ndarray, table: np.ndarray, weights: np.ndarray, n_nodes: int, blank: float
) -> bool:
    """Fix or correct each column's kind, origin and unit before `row` is learned. True if any changed.

    Nodes hold `blank` in a column that starts afresh.
    """
    changed = False
    for i in range(len(row)):
        raw, column = row[i], columns[i]
        if is_settled(columns, i) and not math.isnan(encode(raw, columns, table, i)):
            continue
        if not usable(raw):
            continue
        is_category = _is_category(raw)
        if math.isnan(encode(raw, columns, table, i)):
            column.misfits += 1
            if column.kind != UNSEEN and column.misfits < PATIENCE:
                continue
            column.kind = CATEGORY if is_category else CONSTANT
            column.origin = column.latest = 0.0 if is_category else raw
            column.factor = 1.0
            column.changes = column.tiny_changes = 0
            table[CENTRE, i] = table[DEVIATION, i] = table[REACH, i] = table[COUNT, i] = 0.0
            table[INVERSE, i] = 2.0 if is_category else 0.0
            table[CAP, i] = 1.0 if is_category else math.inf
            for node in range(n_nodes):
                weights[node, i] = blank
            changed = True
        elif not is_category and raw != column.latest and column.changes < YOUTH:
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
                table[CENTRE, i] = table[DEVIATION, i] = 0.0
                table[REACH, i], table[INVERSE, i] = 1.0, 2.0
                changed = True
            column.latest = raw
        column.misfits = 0
    return changed


@kernel
def track(
    values: np.ndarray, width: int, columns: np.ndarray, table: np.ndarray, weights: np.ndarray, n_nodes: int
) -> bool:
    """Average a row into each column's centre and spread. True if that moved an origin, and so the nodes.

    spread = mean |x - centre| + reach / 50, where reach is the largest recent |x - centre|. One row counts
    for at most four times the reach, and the reach fades only while the column changes.
    """
    strayed = 0
    for i in range(0, width, WIDTH):
        x, centre, reach = v.load(values, (VALUE, i)), v.load(table, (CENTRE, i)), v.load(table, (REACH, i))
        numeric = v.if_less(1.0, v.load(table, (CAP, i)), v.if_nan(x, 0.0, 1.0), 0.0)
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
        strayed |= v.bits_at_most(
            1e6, v.maximum(v.magnitude(centre) * inverse * 4e3, v.maximum(reach, inverse))
        )
    if not strayed:
        return False
    for i in range(width):
        column = columns[i]
        if column.kind == NUMERIC:
            shift = float(table[CENTRE, i])
            ratio = _unit_factor(table[REACH, i] / column.factor) / column.factor
            _shift(weights, n_nodes, i, shift, ratio)
            column.origin += shift / column.factor
            column.factor *= ratio
            table[CENTRE, i] = table[PREVIOUS, i] = 0.0
            table[DEVIATION, i] *= ratio
            table[REACH, i] *= ratio
            table[INVERSE, i] /= ratio
    return True
