"""Compiled recall of an RBF network, and the row-by-row update of its output layer.

`centroids` are inputs by centroids here, so that the loops vectorise across centroids.
"""

import numpy as np

from stream_ecos.machine import cached_kernel

RIDGE = 0.01
"""Each centroid counts as this much of a row of its own class, which keeps the output layer well posed."""


@cached_kernel
def memberships(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The hidden layer: `d ** -2` to each centroid, normalised. All zero for a point with no values."""
    k = centroids.shape[1]
    hidden = np.zeros((len(points), k))
    distances = np.empty(k, np.float32)
    for row in range(len(points)):
        known = False
        for j in range(k):
            distances[j] = 0
        for i in range(points.shape[1]):
            value = points[row, i]
            if value == value:
                known = True
                for j in range(k):
                    gap = centroids[i, j] - value
                    distances[j] += gap * gap
        if known:
            total = 0.0
            for j in range(k):
                hidden[row, j] = 1 / (distances[j] + 1e-12)
                total += hidden[row, j]
            for j in range(k):
                hidden[row, j] /= total
    return hidden


@cached_kernel
def _outputs(hidden: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`hidden @ weights`, summed in a fixed order."""
    outputs = np.zeros(weights.shape[1])
    for j in range(len(hidden)):
        share = hidden[j]
        if share != 0:
            for c in range(len(outputs)):
                outputs[c] += share * weights[j, c]
    return outputs


@cached_kernel
def _observe(hidden: np.ndarray, label: int, weights: np.ndarray, inverse: np.ndarray, fade: float) -> None:
    """One step of recursive least squares toward `label`'s one-hot target, then fade all that went before.

    The target is scaled by the sum of `hidden`, so a scaled `hidden` is a weighted row.
    """
    errors = _outputs(hidden, weights)
    gain = _outputs(hidden, inverse)
    spread = 1.0
    for j in range(len(hidden)):
        errors[label] -= hidden[j]
        spread += hidden[j] * gain[j]
    root, growth = np.sqrt(max(spread, 1.0)), 1 / fade
    for j in range(len(hidden)):
        gain[j] /= root
    for j in range(len(hidden)):
        own = gain[j]
        step = own / root
        for c in range(len(errors)):
            weights[j, c] -= step * errors[c]
        for i in range(len(hidden)):
            inverse[j, i] = (inverse[j, i] - own * gain[i]) * growth  # stays exactly symmetric


@cached_kernel
def answer(hidden: np.ndarray, weights: np.ndarray, support: np.ndarray, probabilities: np.ndarray) -> None:
    """Write each row's outputs, clipped at 0 and normalised; the class prior where none is positive."""
    for row in range(len(hidden)):
        outputs = _outputs(hidden[row], weights)
        total = count = 0.0
        for c in range(len(outputs)):
            total += max(outputs[c], 0.0)
            count += support[c]
        for c in range(len(outputs)):
            probabilities[row, c] = (
                max(outputs[c], 0.0) / total if total > 0 else support[c] / max(count, 1.0)
            )


@cached_kernel
def serve(
    hidden: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    inverse: np.ndarray,
    support: np.ndarray,
    memory: int,
    probabilities: np.ndarray,
) -> None:
    """Answer each row, then learn it unless its label is negative. A row's weight fades over `memory` rows.

    Fading alone lets `inverse` grow without bound wherever the stream stops varying. So each step also
    renews the ridge of one centroid, in turn. `hidden` is overwritten.
    """
    k = len(owners)
    fade = 1 - 1 / max(memory, 2 * k)
    ridge = np.zeros(k)
    step = 0
    for c in range(len(support)):
        step += support[c]
    for row in range(len(hidden)):
        answer(hidden[row : row + 1], weights, support, probabilities[row : row + 1])
        if labels[row] >= 0:
            turn = step % k
            ridge[turn] = np.sqrt(RIDGE * k * (1 - fade))
            _observe(ridge, owners[turn], weights, inverse, fade)
            ridge[turn] = 0
            hidden[row] *= np.sqrt(row_weights[row])
            _observe(hidden[row], labels[row], weights, inverse, 1.0)
            support[labels[row]] += 1
            step += 1
