"""A network that follows a stream of numbered rows: it grows for new classes, and is refitted to a window."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stream_ecos.evolution.engine import Progress
from stream_ecos.machine import cached_kernel
from stream_ecos.rbf.explain import nearest
from stream_ecos.rbf.fitting import Search, fit_evolved, fit_plain, one_blas_thread, require_integer
from stream_ecos.rbf.network import Network
from stream_ecos.rbf.operators import FREE_CENTROIDS
from stream_ecos.rbf.window import Window

NODE_BUDGET = 1024
"""A row costs the square of the centroids, so with many classes each gets fewer, down to one."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """When and how the network is refitted. `GARBFStreamClassifier` describes the fields."""

    window: int
    refit_every: int | None
    memory: int
    seed: int
    search: Search

    def __post_init__(self) -> None:
        require_integer("window", self.window, 2)
        require_integer("memory", self.memory, 2)
        require_integer("seed", self.seed, 0)
        if self.refit_every is not None:
            require_integer("refit_every", self.refit_every, 1)


@cached_kernel
def _routine_rows(labels: np.ndarray, support: np.ndarray, until_chore: int) -> int:
    """How many rows come before one that is among its class's first, or that a chore follows."""
    for row in range(len(labels)):
        if labels[row] >= 0:
            until_chore -= 1
            if until_chore == 0 or labels[row] >= len(support) or support[labels[row]] < FREE_CENTROIDS:
                return row
    return len(labels)


@dataclass(slots=True)
class OnlineNetwork:
    schedule: Schedule
    network: Network
    window: Window
    n_learned: int = 0
    evolved: bool = False
    """Until the genetic algorithm has run, plain K-means refits the network whenever the rows double."""
    replaced: int = 0
    """Centroids that refits have discarded."""
    usual_distance: float = 0.0
    """The median distance to the nearest centroid at the last fit."""

    @classmethod
    def empty(cls, schedule: Schedule) -> Self:
        return cls(schedule, Network.empty(), Window.empty(schedule.window))

    def run(self, matrix: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """Each row's probabilities from before it was learned. A label of -1 only predicts."""
        probabilities = np.zeros((len(labels), n_classes))
        start = 0
        while start < len(labels):
            support, due = self.network.support, self._next_chore()
            stop = start + _routine_rows(labels[start:], support, due - self.n_learned)
            if stop > start:
                if len(support):
                    probabilities[start:stop, : len(support)] = self._learn(
                        matrix[start:stop], labels[start:stop]
                    )
                start = stop
                continue
            row, label = matrix[start : start + 1], int(labels[start])
            probabilities[start, : len(support)] = self.network.probabilities(row)[0]
            if label == len(support) or (support[label] < FREE_CENTROIDS and self._has_room(label)):
                self.network.add_centroid(row, label)
            self._learn(row, labels[start : start + 1])
            if self.n_learned == due:
                self._do_chore(matrix.shape[1])
            start += 1
        return probabilities

    def _learn(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        probabilities = self.network.serve(matrix, labels, self.schedule.memory)
        self.window.push(matrix, labels, len(self.network.support))
        self.n_learned += int(np.count_nonzero(labels >= 0))
        return probabilities

    def _has_room(self, label: int) -> bool:
        owners = self.network.owners
        return len(owners) < NODE_BUDGET and (owners == label).sum() < self.schedule.search.max_centroids

    def _next_chore(self) -> int:
        """The count of learned rows at which `_do_chore` next has something to do."""
        count = self.n_learned
        periods = filter(None, (self.schedule.refit_every, self.schedule.memory))
        due = min(count + period - count % period for period in periods)
        return due if self.evolved else min(due, 1 << max(count.bit_length(), 1))

    def _do_chore(self, width: int) -> None:
        every, count = self.schedule.refit_every, self.n_learned
        seed = int(self.schedule.seed) << 64 | count
        if every and count % every == 0:
            self._evolve(*self._with_every_class(*self.window.contents(width)), seed, None, None)
        elif not self.evolved and count.bit_count() == 1:
            matrix, labels = self._with_every_class(*self.window.contents(width))
            self._install(
                fit_plain(matrix, labels, min(FREE_CENTROIDS, self._most_centroids()), seed), matrix
            )
        else:
            self._rehearse(width)

    def _rehearse(self, width: int) -> None:
        """Show the output layer the last rows of rare and silent classes again before they fade."""
        matrix, labels = self.window.contents(width, scarce_in=self.window.held)
        replace(self.network, support=self.network.support.copy()).serve(matrix, labels, self.schedule.memory)

    def refit(
        self,
        matrix: np.ndarray,
        labels: np.ndarray,
        seed: int,
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        """Learn labelled rows by evolving a network on them. Older rows fill the window, or a class."""
        counts = np.bincount(labels, minlength=len(self.network.support))
        older, older_labels = self.window.contents(matrix.shape[1], scarce_in=counts)
        self.window.push(matrix, labels, len(counts))
        self.n_learned += len(labels)
        if len(labels) < self.schedule.window:
            matrix, labels = self.window.contents(matrix.shape[1])
        else:
            matrix, labels = np.vstack([older, matrix]), np.append(older_labels, labels)
        counts[: len(self.network.support)] += self.network.support
        self.network.support = counts
        self._evolve(*self._with_every_class(matrix, labels), seed, threads, progress)

    def adopt(self, other: Network, width: int) -> None:
        """Take the inputs and centroids of a network that branched off earlier; fit them to the window."""
        ours = self.network
        later = ours.owners >= len(other.support)
        carried = np.nan_to_num(other.space.points(ours.space.rows(ours.centroids.T[later], width)))
        centroids, owners = (
            np.vstack([other.centroids.T, carried]),
            np.append(other.owners, ours.owners[later]),
        )
        matrix, labels = self._with_every_class(*self.window.contents(width))
        with one_blas_thread():
            network = Network.solved(other.space, other.space.points(matrix), labels, centroids, owners)
        self._install(network, matrix)
        self.evolved = True

    def _with_every_class(self, matrix: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Centroids stand in for the rows of a class that a crowded window has no room for."""
        network = self.network
        lost = ~np.isin(network.owners, labels)
        if not lost.any():
            return matrix, labels
        stand_ins = network.space.rows(network.centroids.T[lost], matrix.shape[1])
        return np.vstack([stand_ins, matrix]), np.append(network.owners[lost], labels)

    def _most_centroids(self) -> int:
        return max(min(self.schedule.search.max_centroids, NODE_BUDGET // len(self.network.support)), 1)

    def _evolve(
        self,
        matrix: np.ndarray,
        labels: np.ndarray,
        seed: int,
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        search = replace(self.schedule.search, max_centroids=self._most_centroids())
        network, _ = fit_evolved(matrix, labels, search, seed, threads, progress)
        self._install(network, matrix)
        self.evolved = True

    def _install(self, network: Network, matrix: np.ndarray) -> None:
        network.support = self.network.support
        self.usual_distance = float(np.median(nearest(network, matrix)[1]))
        self.replaced += len(self.network.owners)
        self.network = network

    def to_state(self) -> dict[str, Any]:
        return {
            "network": self.network.to_state(),
            "window": self.window.to_state(),
            "evolved": self.evolved,
            "replaced": self.replaced,
            "usual_distance": self.usual_distance,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], schedule: Schedule, n_columns: int, n_classes: int) -> Self:
        network = Network.from_state(state["network"], n_columns, n_classes)
        window = Window.from_state(state["window"], schedule.window, n_columns, n_classes)
        progress = bool(state["evolved"]), int(state["replaced"]), float(state["usual_distance"])
        return cls(schedule, network, window, int(network.support.sum()), *progress)
