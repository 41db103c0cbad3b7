"""One model as the live page draws it: what it attends to, and where its nodes lie."""

import heapq
from collections import Counter
from typing import Any

import numpy as np

MAP_NODES = 1500
MAP_FEATURES = 128
SHOWN_RELEVANCES = 12
_NAME_CHARACTERS = 80


def portrait(model: Any) -> dict[str, Any]:
    relevances = getattr(model, "feature_relevances", {})
    ranked = heapq.nlargest(MAP_FEATURES, relevances.items(), key=lambda item: item[1])
    return {
        "nodes": model.n_nodes,
        "learned": model.n_learned,
        "parameters": model.parameters,
        "features": len(relevances),
        "relevances": [(str(name)[:_NAME_CHARACTERS], value) for name, value in ranked[:SHOWN_RELEVANCES]],
        "map": _node_map(model, dict(ranked)) if model.n_nodes and hasattr(model, "node_table") else None,
    }


def _node_map(model: Any, relevances: dict[Any, float]) -> dict[str, Any]:
    table = model.node_table()
    shown = slice(None, None, -(-model.n_nodes // MAP_NODES))
    columns = [_spread(table["features"][name][shown]) * weight for name, weight in relevances.items()]
    wins = np.asarray(table["wins"][shown])
    nodes = np.column_stack(columns) if columns else np.zeros((len(wins), 1))
    if "label" in table:
        labels = [str(label)[:_NAME_CHARACTERS] for label in table["label"][shown]]
        values: list[Any] = labels
        # With enough classes, look along the directions that part them rather than those of most variance.
        names, groups = np.unique(labels, return_inverse=True)
        guide = _group_means(nodes, groups) if len(names) > 2 else nodes
    else:
        values, guide = table["target"][shown].tolist(), nodes
    x, y = (nodes @ _two_axes(guide)).T.round(4).tolist()
    return {"x": x, "y": y, "values": values, "wins": wins.tolist()}


def _spread(column: np.ndarray) -> np.ndarray:
    """The column centred and scaled, with outliers reined in. Categories are ranked by their counts."""
    if column.dtype.kind not in "fiub":
        values = column.tolist()
        ranks = {value: rank for rank, (value, _) in enumerate(Counter(values).most_common())}
        column = np.array([ranks.get(value, 0) for value in values])
    column = column.astype(float)
    known = np.isfinite(column)
    if not known.any():
        return np.zeros(len(column))
    offsets = np.where(known, column - np.median(column[known]), 0)
    scale = np.quantile(abs(offsets), 0.9) or abs(offsets).max() or 1
    scaled = np.clip(offsets / scale, -2, 2)
    return scaled - scaled.mean()


def _group_means(nodes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's mean, weighted by the root of its size."""
    sums = np.zeros((groups.max() + 1, nodes.shape[1]))
    np.add.at(sums, groups, nodes)
    return sums / np.sqrt(np.bincount(groups))[:, None]


def _two_axes(points: np.ndarray) -> np.ndarray:
    """The first two principal axes, as columns, signed so that the map does not flip between refreshes."""
    _, vectors = np.linalg.eigh(points.T @ points)
    axes = np.column_stack([vectors[:, ::-1], np.zeros(len(vectors))])[:, :2]
    return axes * np.where(axes[abs(axes).argmax(axis=0), [0, 1]] < 0, -1, 1)
