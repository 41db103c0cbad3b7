"""One model as the live page draws it: what it attends to, and where its nodes lie."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import scipy.linalg

from stream_ecos.learners.contract import Learner
from stream_ecos.service.metrics.text import short_name

MAP_NODES = 1500
MAP_FEATURES = 128
SHOWN_RELEVANCES = 12
SHOWN_KINDS = 500
_TARGET_BANDS = 8
_SHRINKAGE = 0.05


def describe(model: Learner, importances: Mapping[str, float]) -> dict[str, Any]:
    relevances = model.feature_relevances
    ranked = heapq.nlargest(MAP_FEATURES, relevances.items(), key=lambda item: item[1])
    return {
        "nodes": model.n_nodes,
        "learned": model.n_learned,
        "parameters": model.parameters,
        "features": len(relevances),
        "fields": len(model.reading.kinds),
        "kinds": [
            (short_name(name), kind) for name, kind in islice(model.reading.kinds.items(), SHOWN_KINDS)
        ],
        "importances": [(short_name(name), rise) for name, rise in importances.items()],
        "relevances": [(short_name(name), value) for name, value in ranked[:SHOWN_RELEVANCES]],
        "map": _node_map(model, dict(ranked)) if model.n_nodes else None,
    }


def _node_map(model: Learner, relevances: dict[Any, float]) -> dict[str, Any]:
    table = model.node_table()
    shown = slice(None, None, -(-model.n_nodes // MAP_NODES))
    columns = np.array([_numbers(table["features"][name][shown]) for name in relevances], float)
    wins = np.asarray(table["wins"][shown])
    nodes = _spread(columns).T * [*relevances.values()] if relevances else np.zeros((len(wins), 1))
    if "label" in table:
        values = [short_name(label) for label in table["label"][shown]]
        groups = np.unique(values, return_inverse=True)[1]
    elif "target" in table:
        targets = table["target"][shown]
        values, groups = targets.tolist(), targets.argsort().argsort() * _TARGET_BANDS // len(targets)
    else:
        values, groups = ["a usual pattern"] * len(wins), np.zeros(len(wins), int)
    x, y = _project(nodes, groups).T.round(4).tolist()
    return {"x": x, "y": y, "values": values, "wins": wins.tolist()}


def _numbers(column: np.ndarray) -> np.ndarray:
    """Categories are ranked by their counts."""
    if column.dtype.kind in "fiub":
        return column
    values = column.tolist()
    ranks = {value: rank for rank, (value, _) in enumerate(Counter(values).most_common())}
    return np.array([ranks.get(value, 0) for value in values])


def _spread(columns: np.ndarray) -> np.ndarray:
    """Each column, given as a row, centred and scaled, with outliers reined in."""
    known = np.isfinite(columns)
    ordered = np.sort(np.where(known, columns, np.inf))
    medians = np.take_along_axis(ordered, known.sum(axis=1, keepdims=True) // 2, axis=1)
    offsets = np.subtract(columns, medians, out=np.zeros_like(columns), where=known)
    sizes = np.sort(abs(offsets))
    usual, most = sizes[:, [sizes.shape[1] * 9 // 10]], sizes[:, -1:]
    scaled = np.clip(offsets / np.where(usual > 0, usual, np.where(most > 0, most, 1)), -2, 2)
    return scaled - scaled.mean(axis=1, keepdims=True)


def _project(nodes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Fisher's two best directions for parting the groups. Where there are fewer, variance decides."""
    nodes = np.column_stack([nodes, np.zeros(len(nodes))]) / (nodes.std() or 1)
    members = (groups[:, None] == np.unique(groups)).astype(float)
    means = members @ (members.T @ nodes / members.sum(axis=0)[:, None])
    between, within = means.T @ means, (nodes - means).T @ (nodes - means)
    ridge = _SHRINKAGE * len(nodes) * np.eye(nodes.shape[1])
    _, directions = scipy.linalg.eigh(between + 1e-3 * within, within + ridge)
    places = nodes @ directions[:, [-1, -2]]
    # An eigenvector's sign is arbitrary. Fix it, or the map would flip between refreshes.
    return places * np.where((places**3).sum(axis=0) < 0, -100, 100)
