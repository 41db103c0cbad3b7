"""Seeded streams, and ways to compare what models make of them."""

import numpy as np

from stream_ecos.storage.archive import pack


def blobs(rows, features=6, classes=3, noise=0.8, seed=0):
    """Overlapping clusters. Their centres depend on the sizes alone, so another seed gives held-out rows."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    centres = np.random.default_rng(99).normal(size=(classes, features))
    return centres[y] + rng.normal(0, noise, (rows, features)), y


def rings(rows, seed=0):
    """Four features, of which the first two matter, and classes that no linear model parts."""
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 4))
    return X, (np.hypot(X[:, 0], X[:, 1]) * 2.5).astype(int) % 2


def as_dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def row_loop(model, rows, labels):
    predictions = []
    for x, y in zip(rows, labels, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return predictions


def accuracy(predictions, labels, last=0):
    return np.mean((np.array(predictions, object) == np.array(labels, object))[-last:])


def snapshot(model):
    return pack(model.to_state())
