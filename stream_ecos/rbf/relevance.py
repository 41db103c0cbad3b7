"""The distance: how inputs are decorrelated, and how much each one counts.

The paper measures plain distances on two tables that happen to suit them. Standardising is no cure for
other tables, since it gives noise the same voice as signal, so the weights are learned from the labels.
"""

from random import Random

import numpy as np
from scipy.optimize import minimize

from stream_ecos.rbf.fitness import plain_centroids

DECORRELATION = 0.6
"""The share of the within-class correlation that is taken out. The rest guards against a small sample."""
MOST_ROWS = 2000
"""The weights are learned on a sample of about this size."""
PRIOR = 0.3
"""Pull of the log weights toward their first guess."""
SHARPNESS = 3.0
SLACK = 0.1
"""Added to each likelihood, so that a mislabelled row has a bounded say."""
FLOOR = 0.005
"""Added to each squared gap, in variances, so that no distance is zero."""


def _class_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each point, the mean of its class."""
    return np.array([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])[labels]


def decorrelation(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A matrix that makes the classes of the standardised `points` rounder, and leaves them standardised.

    It is the symmetric inverse root of their correlations, so each result still stands for its own input.
    """
    points = np.nan_to_num(points).astype(np.float64)
    residuals = points - _class_means(points, labels)
    spread = residuals.std(axis=0) + 0.05
    residuals /= spread
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(points))
    mixing = axes / np.sqrt(1 + DECORRELATION * (variances - 1)) @ axes.T / spread[:, None]
    return mixing / (points @ mixing).std(axis=0)


def learn_weights(points: np.ndarray, labels: np.ndarray, random: Random) -> np.ndarray:
    """A factor for each column of the standardised `points`, with a mean square of 1.

    Twice over: place three centroids a class, then raise the likelihood of the labels under their
    memberships. The first guess is a softened ratio of between-class to within-class spread.
    """
    if not points.shape[1]:
        return np.ones(0)
    if len(points) > MOST_ROWS:
        rows = random.sample(range(len(points)), MOST_ROWS)
        points, labels = points[rows], np.unique(labels[rows], return_inverse=True)[1]
    points = np.nan_to_num(points).astype(np.float64)
    means = _class_means(points, labels)
    within = ((points - means) ** 2).mean(axis=0) + 0.02
    between = (means**2).mean(axis=0) + 0.02
    guess = np.append(np.log(between / within) / 2, np.log(SHARPNESS))
    logs = guess
    for _ in range(2):
        loss = _Loss(points, labels, np.exp(logs[:-1] / 2), guess, random)
        limits = np.column_stack([guess - 12, guess + 12])
        logs = minimize(loss, logs, jac=True, method="L-BFGS-B", bounds=limits, options={"maxiter": 10}).x
    squares = np.exp(logs[:-1])
    return np.sqrt(squares / squares.mean())


class _Loss:
    """`-sum(log(P(own class) + SLACK))` plus the prior, and its gradient, for fixed centroids.

    The variables are the logs of the squared weights and, last, of the sharpness `b`: a centroid's
    membership is in proportion to `squared distance ** -b`.
    """

    def __init__(
        self, points: np.ndarray, labels: np.ndarray, weights: np.ndarray, guess: np.ndarray, random: Random
    ) -> None:
        centroids, owners = plain_centroids((points * weights).astype(np.float32), labels, 3, random)
        self._points, self._centroids, self._guess = points, centroids / weights, guess
        self._own = owners == labels[:, None]
        # A row's own centroid is measured as if the row had not been averaged into it.
        homes = np.where(self._own, self._distances(weights**2), np.inf).argmin(axis=1)
        members = np.bincount(homes)[homes]
        self._stretch = np.ones(self._own.shape)
        self._stretch[np.arange(len(homes)), homes] = (members / np.maximum(members - 1, 1)) ** 2
        self._alone = np.flatnonzero(members == 1), homes[members == 1]

    def _distances(self, squares: np.ndarray) -> np.ndarray:
        points, centroids = self._points, self._centroids
        return (points**2 @ squares)[:, None] - 2 * points @ (centroids * squares).T + centroids**2 @ squares

    def __call__(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        points, centroids = self._points, self._centroids
        squares, sharpness = np.exp(logs[:-1]), np.exp(logs[-1])
        distances = self._distances(squares) * self._stretch + FLOOR * squares.sum()
        scores = -sharpness * np.log(distances)
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares[self._alone] = 0
        shares /= shares.sum(axis=1, keepdims=True) + 1e-300
        likelihood = (shares * self._own).sum(axis=1, keepdims=True)
        by_score = shares * (likelihood - self._own) / (likelihood + SLACK)
        by_distance = -sharpness * by_score / distances
        by_gap = by_distance * self._stretch
        by_square = (
            by_gap.sum(axis=1) @ points**2
            - 2 * (by_gap @ centroids * points).sum(axis=0)
            + by_gap.sum(axis=0) @ centroids**2
            + FLOOR * by_distance.sum()
        )
        drift = logs - self._guess
        loss = PRIOR / 2 * drift @ drift - np.log(likelihood + SLACK).sum()
        return loss, PRIOR * drift + np.append(by_square * squares, (by_score * scores).sum())
