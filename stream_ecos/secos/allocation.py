"""Allocating the arrays that `layout` describes."""

import ctypes
import math
from typing import Any

import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.kernels.layout import TILE, Net, Work

_NOT_SHARED = np.empty((0, 0), np.float32), np.empty(0, np.int64), np.empty(0, np.int64)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], fill: Any = 0.0) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + WIDTH, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) // 4 % WIDTH
    array = memory[start : start + size].reshape(shape)
    array[...] = fill
    return array


def allocate(nodes: int, features: int, outputs: int, regression: bool, old: Net | None = None) -> Net:
    """Arrays with room for so many. Those of `old` are taken over if they fit, and are otherwise copied in."""
    wide, deep, targets = round_up(features, WIDTH), round_up(outputs, WIDTH), outputs * regression
    plans: list[tuple[tuple[int, ...], Any]] = [  # a shape, and a type of record or a value to fill with
        ((1,), layout.STATE),
        ((features,), layout.COLUMN),
        ((len(layout.NEW_COLUMN), wide), layout.NEW_COLUMN),
        ((targets,), layout.COLUMN),
        ((len(layout.NEW_COLUMN), deep * regression), layout.NEW_COLUMN),
        ((outputs,), layout.CLASS),
        ((nodes,), layout.NODE),
        ((nodes, wide), np.nan),
        ((nodes, deep), 0.0),
        ((features + 1, deep), 0.0),
        ((round_up(nodes, TILE) // TILE, features + 1, TILE), 0.0),
    ]
    arrays = []
    for i, (shape, blank) in enumerate(plans):
        if old and old[i].shape == shape:
            arrays.append(old[i])
            continue
        arrays.append(np.zeros(shape, blank) if isinstance(blank, np.dtype) else aligned(shape, blank))
        if old and old[i].size:
            arrays[i][tuple(map(slice, old[i].shape))] = old[i]
    return Net._make([*arrays, *_NOT_SHARED])


def allocate_work(net: Net) -> Work:
    n_tiles = len(net.tiles)
    work = Work(
        np.zeros(1, layout.RECALL),
        np.zeros(len(net.features)),
        np.zeros(len(net.features) + 1, np.uint32),
        np.zeros(2 * WIDTH, np.uint32),
        np.zeros(n_tiles * TILE + 2 * WIDTH, np.uint32),
        aligned((layout.DENOMINATOR + 1, n_tiles * TILE + WIDTH)),
        aligned((layout.PACKED_SCALE + 1, net.incoming.shape[1])),
        aligned((layout.ERROR + 1, net.outgoing.shape[1])),
        aligned((layout.SPARE + 1, 2 * WIDTH)),
    )
    work.recall["learned"] = -1
    work.per_feature[layout.VALUE] = np.nan
    return work


def in_use(net: Net, nodes: int, features: int, outputs: int) -> dict[str, np.ndarray]:
    """Views of all that has been learned, without the padding."""
    return {
        "features": net.features[:features],
        "feature_table": net.feature_table[:, :features],
        "targets": net.targets[:outputs],
        "target_table": net.target_table[:, :outputs],
        "classes": net.classes[:outputs],
        "nodes": net.nodes[:nodes],
        "incoming": net.incoming[:nodes, :features],
        "outgoing": net.outgoing[:nodes, :outputs],
        "linear": net.linear[: features + 1, :outputs],
    }
