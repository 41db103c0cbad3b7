"""Each compiled loop against an independent implementation."""

from random import Random

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from stream_ecos.rbf.clustering import MAX_ITERATIONS
from stream_ecos.rbf.fitness import Fitness, centroids_of, deal
from stream_ecos.rbf.fitting import fit_plain
from stream_ecos.rbf.network import held_out_error
from stream_ecos.rbf.recall import RIDGE, memberships
from stream_ecos.rbf.relevance import _Loss

CHROMOSOME = ((0, 3, 6, 9), (1,), (2, 5))


@pytest.fixture
def table():
    """Three overlapping classes, each of more rows than a tile holds."""
    labels = np.arange(900) % 3
    points = (np.random.default_rng(0).normal(size=(900, 5)) + labels[:, None]).astype(np.float32)
    points[30] = 0
    return points, labels


def reference_centroids(points, labels, starts):
    settings = {"max_iter": MAX_ITERATIONS, "tol": 0}
    runs = [KMeans(len(own), init=own, **settings).fit(points[labels == c]) for c, own in enumerate(starts)]
    return np.vstack([run.cluster_centers_ for run in runs])


def test_k_means_matches_scikit_learn(table):
    points, labels = table
    centroids, owners = centroids_of(CHROMOSOME, points, labels)
    expected = reference_centroids(points, labels, [points[list(genes)] for genes in CHROMOSOME])
    np.testing.assert_allclose(centroids, expected, atol=1e-4)
    assert owners.tolist() == [0, 0, 0, 0, 1, 2, 2]


def test_k_means_leaves_out_missing_values_and_drops_empty_clusters():
    points = np.array([[0, 4], [2, np.nan], [0, 4], [50, 50]], np.float32)
    assert centroids_of(((0,), (3,)), points, np.array([0, 0, 0, 1]))[0][0] == pytest.approx([2 / 3, 4])
    assert centroids_of(((0, 1),), points[[0, 2]], np.array([0, 0]))[0].tolist() == [[0, 4]]


@pytest.mark.parametrize(("folds", "hands"), [(1, 3), (4, 4)])
def test_fitness_is_the_punished_accuracy_of_the_nearest_centroid_on_held_out_rows(table, folds, hands):
    points, labels = table
    dealt = deal(labels, hands, np.random.default_rng(7))
    starts, owners = [points[list(genes)] for genes in CHROMOSOME], np.array([0, 0, 0, 0, 1, 2, 2])
    right = []
    for held in (dealt == fold for fold in range(folds)):
        centroids = reference_centroids(points[~held], labels[~held], starts)
        right.extend(owners[cdist(points[held], centroids).argmin(axis=1)] == labels[held])
    expected = 100 * np.mean(right) * (1 - 0.0138 / 3)
    assert Fitness(points, labels, folds, 7)(CHROMOSOME) == pytest.approx(expected)


def test_genes_are_distinct_points_of_the_clustering_set():
    points, labels = np.arange(30, dtype=np.float32)[:, None], np.arange(30) // 15
    points[15:] = 99
    first, second = Fitness(points, labels, 1, 0).candidates
    assert first == np.flatnonzero(deal(labels, 3, np.random.default_rng(0))[:15] != 0).tolist()
    assert len(second) == 1


def test_memberships_are_normalised_inverse_square_distances():
    centroids = np.array([[1, 2, 0], [0, 0, 2]], np.float32)
    points = np.array([[0, 0], [2, 0], [3, np.nan], [np.nan, np.nan]], np.float32)
    expected = [[4 / 6, 1 / 6, 1 / 6], [0, 1, 0], [9 / 49, 36 / 49, 4 / 49], [0, 0, 0]]
    np.testing.assert_allclose(memberships(points, centroids), expected, atol=1e-9)


def least_squares(network, hidden, labels):
    design = np.vstack([hidden, np.sqrt(RIDGE) * np.eye(len(network.owners))])
    return np.linalg.lstsq(
        design, np.vstack([np.eye(3)[labels], np.sqrt(RIDGE) * np.eye(3)[network.owners]])
    )[0]


def test_the_output_layer_is_the_least_squares_solution_before_and_after_updates(table):
    matrix, labels = table[0].astype(float), table[1]
    network = fit_plain(matrix[:300], labels[:300], 3, 0)
    hidden = network.hidden(matrix)
    np.testing.assert_allclose(network.weights, least_squares(network, hidden[:300], labels[:300]), atol=1e-8)
    network.serve(matrix[300:], labels[300:], np.ones(len(labels) - 300), memory=10**15)
    np.testing.assert_allclose(network.weights, least_squares(network, hidden, labels), atol=1e-8)


def test_the_held_out_error_is_that_of_an_output_layer_fitted_to_the_other_rows(table):
    matrix, labels = table[0].astype(float), table[1]
    network = fit_plain(matrix, labels, 2, 0)
    hidden, held = network.hidden(matrix), np.arange(900) < 100
    errors = hidden[held] @ least_squares(network, hidden[~held], labels[~held]) - np.eye(3)[labels[held]]
    error = held_out_error(network.space.points(matrix), labels, held, network.centroids.T, network.owners)
    assert error == pytest.approx((errors**2).sum())


def test_updates_stay_bounded_when_the_stream_stops_varying(table):
    matrix, labels = table[0].astype(float), table[1]
    network = fit_plain(matrix, labels, 3, 0)
    network.serve(
        np.repeat(matrix[:1], 50_000, axis=0), np.zeros(50_000, np.int64), np.ones(50_000), memory=20
    )
    assert np.linalg.eigvalsh(network.inverse).min() > 0
    assert network.inverse.max() < 2 / RIDGE
    assert (network.probabilities(matrix).argmax(axis=1) == labels).mean() > 0.6


def test_the_relevance_gradient_matches_finite_differences(table):
    logs = np.random.default_rng(1).normal(size=6) / 2
    loss = _Loss(table[0][:14].astype(float), table[1][:14], np.ones(5), np.zeros(6), Random(0))
    np.testing.assert_allclose(loss(logs)[1], approx_fprime(logs, lambda at: loss(at)[0]), atol=1e-4)
