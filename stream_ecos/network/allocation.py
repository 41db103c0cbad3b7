"""Allocating the arrays that `layout` describes."""

import math
from typing import Any

import numpy as np

from stream_ecos.network import layout
from stream_ecos.network.lanes import WIDTH
from stream_ecos.network.layout import TILE, Net, Work

_NOT_SHARED = np.empty((0, 0), np.float32), np.empty(0, np.int64), np.empty(0, np.int64)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], fill: Any = 0.0) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + WIDTH, np.float32)
    start = -memory.__array_interface__["data"][0] // 4 % WIDTH
    array = memory[start : start + size].reshape(shape)
    array[...] = fill
    return array


def allocate(nodes: int, features: int, outputs: int, regression: bool) -> Net:
    wide, deep, targets = round_up(features, WIDTH), round_up(outputs, WIDTH), outputs * regression
    return Net(
        np.zeros(1, layout.STATE),
        np.zeros(features, layout.COLUMN),
        aligned((len(layout.NEW_COLUMN), wide), layout.NEW_COLUMN),
        np.zeros(targets, layout.COLUMN),
        aligned((len(layout.NEW_COLUMN), deep * regression), layout.NEW_COLUMN),
        np.zeros(outputs, layout.CLASS),
        np.zeros(nodes, layout.NODE),
        aligned((nodes, wide), np.nan),
        aligned((nodes, deep)),
        aligned((features + 1, deep)),
        aligned((round_up(nodes, TILE) // TILE, features + 1, TILE)),
        *_NOT_SHARED,
    )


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
