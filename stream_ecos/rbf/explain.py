"""A stream network's centroids and reasons, in the user's names and units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_ecos.learners.explanations import plain
from stream_ecos.rbf.clustering import tiled
from stream_ecos.rbf.fitness import nearest_centroids
from stream_ecos.rbf.network import RBFNetwork
from stream_ecos.rows import Reading
from stream_ecos.rows.cells import SHORT_CODE, present

_SHOWN_NODES, _SHOWN_FEATURES = 5, 10


def category_codes(values: np.ndarray) -> np.ndarray:
    """The code of each raw value that is a category, and -1 for the others."""
    return np.where(np.isnan(values) & present(values), values.view(np.int64) & SHORT_CODE, -1)


def texts_among(values: np.ndarray, texts: Mapping[int, str]) -> dict[int, str]:
    """Those of `texts` whose categories occur in the raw `values`."""
    return {code: texts[code] for code in np.unique(category_codes(values)).tolist() if code in texts}


def in_units(
    network: RBFNetwork, names: list[Any], texts: Mapping[int, str], nodes: Any
) -> dict[Any, np.ndarray]:
    """For each column that has a name, its value at `nodes`."""
    rows = network.space.rows(network.centroids.T[nodes], len(names))
    return {
        name: np.array([texts.get(code) for code in codes], object) if max(codes, default=-1) >= 0 else values
        for name, values, codes in zip(names, rows.T, category_codes(rows).T.tolist(), strict=True)
        if name is not None
    }


def nearest(network: RBFNetwork, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centroid, and its distance."""
    points, centroids = network.space.points(matrix), np.ascontiguousarray(network.centroids.T)
    winners = nearest_centroids(tiled(points), len(points), centroids)
    return winners, np.sqrt(np.nansum((points - centroids[winners]) ** 2, axis=1))


def novelty(network: RBFNetwork, usual: float, row: np.ndarray) -> float:
    """d / (d + usual d) for the nearest centroid; 1 for a row that cannot be compared with any."""
    if not network.hidden(row).any():
        return 1.0
    distance = float(nearest(network, row)[1][0])
    return distance / (distance + max(usual, 1e-6))


def reasons(
    network: RBFNetwork, reading: Reading, classes: list[Any], row: np.ndarray, x: Mapping[Any, Any]
) -> dict[str, Any]:
    """The centroids nearest to a matrix's single row, and the features that most set them apart.

    A feature's `support` is how much nearer it puts the row to the nearest centroid than to the nearest one
    of another class.
    """
    point = network.space.points(row)[0]
    if np.isnan(point).all():
        return {"nodes": [], "features": []}
    gaps = np.nan_to_num((network.centroids.T - point) ** 2).astype(np.float64)
    distances, shares = np.sqrt(gaps.sum(axis=1)), network.hidden(row)[0]
    ranked = np.argsort(distances, kind="stable").tolist()
    leader = ranked[0]
    rival = next((node for node in ranked if network.owners[node] != network.owners[leader]), leader)
    support = network.space.shares(gaps[rival] - gaps[leader], row.shape[1])
    relevances, values = (
        network.space.relevances(row.shape[1]),
        in_units(network, reading.names, reading.texts, [leader]),
    )
    used = np.unique(network.space.columns[~np.isnan(point)])
    return {
        "nodes": [
            {
                "node": node,
                "label": plain(classes[network.owners[node]]),
                "share": float(shares[node]),
                "distance": float(distances[node]),
            }
            for node in ranked[:_SHOWN_NODES]
        ],
        "features": [
            {
                "feature": plain(name := reading.names[column]),
                "value": plain(x[name]),
                "node_value": plain(values[name][0]),
                "relevance": float(relevances[column]),
                "support": float(support[column]),
            }
            for column in used[np.argsort(-support[used], kind="stable")[:_SHOWN_FEATURES]]
        ],
    }
