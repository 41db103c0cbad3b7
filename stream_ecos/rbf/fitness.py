"""From starting rows to centroids, and from centroids to a fitness."""

from itertools import chain
from random import Random

import numpy as np

from stream_ecos.rbf.clustering import k_means, nearest, tiled
from stream_ecos.rbf.operators import Breeder, Chromosome, punished

HELD_OUT = 3
"""Without cross-validation, one row in this many is for evaluation."""


class ClusteringSet:
    """Points grouped by class, ready for K-means."""

    def __init__(self, points: np.ndarray, labels: np.ndarray, n_classes: int) -> None:
        self._points = points[np.argsort(labels, kind="stable")]
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(labels, minlength=n_classes))])
        self._tiles = np.concatenate([tiled(own) for own in np.split(self._points, self._bounds[1:-1])])

    def centroids(self, starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return k_means(self._points, self._tiles, self._bounds, starts, counts)


def nearest_centroids(tiles: np.ndarray, count: int, centroids: np.ndarray) -> np.ndarray:
    winners = np.empty(count, np.int64)
    nearest(tiles, 0, count, centroids, len(centroids), winners)
    return winners


def starts_of(chromosome: Chromosome, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starting positions, with the origin for a missing value, and how many each class has."""
    starts = points.take(list(chain.from_iterable(chromosome)), axis=0)
    starts[np.isnan(starts)] = 0
    return starts, np.array([len(genes) for genes in chromosome], np.int64)


def candidates_of(points: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> list[list[int]]:
    """For each class, those of `rows` that may be genes: one for each distinct point."""
    distinct: list[dict[bytes, int]] = [{} for _ in range(labels.max() + 1)]
    for row in rows.tolist():
        distinct[labels[row]].setdefault(points[row].tobytes(), row)
    return [list(own.values()) for own in distinct]


def centroids_of(
    chromosome: Chromosome, points: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centroids that K-means on all of `points` reaches from `chromosome`, and their classes."""
    return ClusteringSet(points, labels, len(chromosome)).centroids(*starts_of(chromosome, points))


def plain_centroids(
    points: np.ndarray, labels: np.ndarray, each: int, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """K-means from `each` random starts a class, with no evolution."""
    candidates = candidates_of(points, labels, np.arange(len(points)))
    return centroids_of(Breeder(candidates, each, random).drawn([each] * len(candidates)), points, labels)


def deal(labels: np.ndarray, hands: int, generator: np.random.Generator) -> np.ndarray:
    """Give each row a fold, evenly within each class. A class's only row gets -1: it is never held out."""
    order = np.lexsort((generator.random(len(labels)), labels))
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.arange(len(labels)) % hands
    return np.where(np.bincount(labels)[labels] > 1, folds, -1)


def clustering_sets(
    points: np.ndarray, labels: np.ndarray, folds: int, seed: int
) -> list[tuple[ClusteringSet, np.ndarray]]:
    """For each fold, the rows to cluster and a mask of those held out. The paper has one fold."""
    dealt = deal(labels, folds if folds > 1 else HELD_OUT, np.random.default_rng(seed))
    masks = (dealt == fold for fold in range(min(folds, len(labels))))
    return [(ClusteringSet(points[~held], labels[~held], labels.max() + 1), held) for held in masks]


class Fitness:
    """The punished percentage of held-out rows that NAP gets right, after K-means on the other rows.

    Every class from 0 to the highest must have a row.
    """

    def __init__(self, points: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> None:
        splits = clustering_sets(points, labels, folds, seed)
        self._points = points
        self._splits = [(clustering, tiled(points[held]), labels[held]) for clustering, held in splits]
        self._evaluated = max(sum(len(truth) for _, _, truth in self._splits), 1)
        clustered = np.any([~held for _, held in splits], axis=0)
        self.candidates = candidates_of(points, labels, np.flatnonzero(clustered))

    def __call__(self, chromosome: Chromosome) -> float:
        starts = starts_of(chromosome, self._points)
        correct = 0
        for clustering, tiles, truth in self._splits:
            centroids, owners = clustering.centroids(*starts)
            correct += int(np.count_nonzero(owners[nearest_centroids(tiles, len(truth), centroids)] == truth))
        return punished(100 * correct / self._evaluated, chromosome)
