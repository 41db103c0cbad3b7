"""Compiled K-means and the nearest-attracting-prototype (NAP) count, the two halves of the fitness.

Points are float32, with NaN for a missing value, which is left out of distances and means. Distances are
summed one feature at a time over many points, so the loops vectorise with each sum in a fixed order.
"""

import numpy as np

from stream_ecos.machine import cached_kernel

MAX_ITERATIONS = 12
TILE = 128
"""Points measured together. `tiled` stores each such run feature by feature."""


def tiled(points: np.ndarray) -> np.ndarray:
    """`points` as tiles by features by `TILE`, padded with zeros."""
    padded = np.pad(points, ((0, -len(points) % TILE), (0, 0)))
    return np.ascontiguousarray(padded.reshape(len(padded) // TILE, TILE, points.shape[1]).transpose(0, 2, 1))


@cached_kernel
def nearest(
    tiles: np.ndarray, first: int, count: int, centroids: np.ndarray, n_centroids: int, winners: np.ndarray
) -> None:
    """Write to `winners` the nearest centroid of each of `count` points, from tile `first` on."""
    best = np.empty(TILE, np.float32)
    total = np.empty(TILE, np.float32)
    zero = np.float32(0)
    for start in range(0, count, TILE):
        tile = first + start // TILE
        width = min(TILE, (count - start + 31) // 32 * 32)
        for centroid in range(n_centroids):
            for i in range(width):
                total[i] = zero
            for feature in range(tiles.shape[1]):
                position = centroids[centroid, feature]
                for i in range(width):
                    gap = tiles[tile, feature, i] - position
                    square = gap * gap
                    total[i] += square if square > zero else zero
            for i in range(min(TILE, count - start)):
                if centroid == 0 or total[i] < best[i]:
                    best[i] = total[i]
                    winners[start + i] = centroid


@cached_kernel
def k_means(
    points: np.ndarray, tiles: np.ndarray, bounds: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster each class by itself; return the centroids and their classes.

    Class `c` has the points from `bounds[c]` to `bounds[c + 1]`, which begin a new tile, and the next
    `counts[c]` of the `starts`. A centroid that ends with no points is dropped.
    """
    width = points.shape[1]
    centroids = np.empty((len(starts), width), np.float32)
    owners = np.empty(len(starts), np.int64)
    winners = np.empty(len(points), np.int64)
    homes = np.empty(len(points), np.int64)
    kept = used = 0
    tile = bounds[0]  # zero, but not a literal, for which `nearest` would be compiled again
    for label in range(len(counts)):
        k, low = counts[label], bounds[label]
        count = bounds[label + 1] - low
        moving = starts[used : used + k].copy()
        sums = np.zeros((k + 1, width))  # the extra cluster is where every point begins
        seen = np.zeros((k + 1, width))
        members = np.zeros(k + 1)
        for i in range(count):
            homes[i] = k
        for _ in range(MAX_ITERATIONS):
            nearest(tiles, tile, count, moving, k, winners)
            settled = True
            for i in range(count):
                if homes[i] != winners[i]:
                    for cluster, sign in ((homes[i], -1.0), (winners[i], 1.0)):
                        members[cluster] += sign
                        for feature in range(width):
                            value = points[low + i, feature]
                            sums[cluster, feature] += sign * value if value == value else 0.0
                            seen[cluster, feature] += sign if value == value else 0.0
                    homes[i] = winners[i]
                    settled = False
            if settled:
                break
            for cluster in range(k):
                for feature in range(width):
                    if seen[cluster, feature] > 0:
                        moving[cluster, feature] = sums[cluster, feature] / seen[cluster, feature]
        for cluster in range(k):
            if members[cluster] > 0:
                for feature in range(width):
                    centroids[kept, feature] = moving[cluster, feature]
                owners[kept] = label
                kept += 1
        used += k
        tile += (count + TILE - 1) // TILE
    return centroids[:kept], owners[:kept]
