"""A network that follows a stream of numbered rows: it grows for new classes, and is refitted to a window."""

import copy
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from stream_ecos.learners.breeding import Generation, Progress
from stream_ecos.machine import cached_kernel
from stream_ecos.rbf.explain import nearest
from stream_ecos.rbf.fitting import Search, fit_evolved, fit_plain, one_blas_thread, require_integer
from stream_ecos.rbf.network import RBFNetwork
from stream_ecos.rbf.operators import FREE_CENTROIDS
from stream_ecos.rbf.space import Space, with_times_as_numbers
from stream_ecos.rbf.window import Sample, Window

NODE_BUDGET = 1024
"""A row costs the square of the centroids, so with many classes each gets fewer, down to one."""


@dataclass(frozen=True, slots=True)
class StreamParameters:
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

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        return cls(
            values["window"], values["refit_every"], values["memory"], values["seed"], Search.of(values)
        )

    def flat(self) -> dict[str, Any]:
        """The inverse of `of`."""
        values = asdict(self)
        values.update(values.pop("search"))
        return {name: value if value is None else int(value) for name, value in values.items()}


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
    parameters: StreamParameters
    rbf: RBFNetwork
    window: Window
    n_learned: int = 0
    evolved: bool = False
    """Until the genetic algorithm has run, plain K-means refits the network whenever the rows double."""
    replaced: int = 0
    """Centroids that refits have discarded."""
    usual_distance: float = 0.0
    """The median distance to the nearest centroid at the last fit."""

    @classmethod
    def empty(cls, parameters: StreamParameters) -> Self:
        return cls(parameters, RBFNetwork.empty(), Window.empty(parameters.window))

    @property
    def n_nodes(self) -> int:
        return len(self.rbf.owners)

    @property
    def nbytes(self) -> int:
        window = self.window
        return sum(
            a.nbytes for a in (*self.rbf.to_state().values(), window.rows, window.labels, window.weights)
        )

    def reserve(self, features: int, outputs: int) -> None:
        """The arrays grow as rows are learned, so there is nothing to do."""

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def configure(self, parameters: StreamParameters) -> None:
        if parameters.window != self.parameters.window:
            self.window = self.window.rebuilt(parameters.window, np.arange(len(self.rbf.support)))
        self.parameters = parameters

    def step(self, cells: np.ndarray, label: int, weight: float) -> list[float]:
        """`run` for a matrix of one row, whose class is known."""
        row = with_times_as_numbers(cells)
        if not weight:
            return self.rbf.probabilities(row)[0].tolist()
        return self.run(Sample(row, np.array([label]), np.array([weight], float)), len(self.rbf.support))[
            0
        ].tolist()

    def run(self, sample: Sample, n_classes: int) -> np.ndarray:
        """Each row's probabilities from before it was learned. A label of -1 only predicts."""
        labels = sample.labels
        probabilities = np.zeros((len(labels), n_classes))
        start = 0
        while start < len(labels):
            support, due = self.rbf.support, self._next_chore()
            stop = start + _routine_rows(labels[start:], support, due - self.n_learned)
            if stop > start:
                if len(support):
                    probabilities[start:stop, : len(support)] = self._learn(sample.take(slice(start, stop)))
                start = stop
                continue
            row, label = sample.take(slice(start, start + 1)), int(labels[start])
            probabilities[start, : len(support)] = self.rbf.probabilities(row.matrix)[0]
            if label == len(support) or (support[label] < FREE_CENTROIDS and self._has_room(label)):
                self.rbf.add_centroid(row.matrix, label)
            self._learn(row)
            if self.n_learned == due:
                self._do_chore(row.matrix.shape[1])
            start += 1
        return probabilities

    def _learn(self, sample: Sample) -> np.ndarray:
        probabilities = self.rbf.serve(*sample, self.parameters.memory)
        self.window.push(sample, len(self.rbf.support))
        self.n_learned += int(np.count_nonzero(sample.labels >= 0))
        return probabilities

    def _has_room(self, label: int) -> bool:
        owners = self.rbf.owners
        return len(owners) < NODE_BUDGET and (owners == label).sum() < self.parameters.search.max_centroids

    def _next_chore(self) -> int:
        """The count of learned rows at which `_do_chore` next has something to do."""
        count = self.n_learned
        periods = filter(None, (self.parameters.refit_every, self.parameters.memory))
        due = min(count + period - count % period for period in periods)
        return due if self.evolved else min(due, 1 << max(count.bit_length(), 1))

    def _do_chore(self, width: int) -> None:
        every, count = self.parameters.refit_every, self.n_learned
        seed = int(self.parameters.seed) << 64 | count
        if every and count % every == 0:
            self._evolve(self._with_every_class(self.window.contents(width)), seed, None, None)
        elif not self.evolved and count.bit_count() == 1:
            matrix, labels, weights = self._with_every_class(self.window.contents(width))
            each = min(FREE_CENTROIDS, self._most_centroids())
            self._install(fit_plain(matrix, labels, each, seed, row_weights=weights), matrix)
        else:
            self._rehearse(width)

    def _rehearse(self, width: int) -> None:
        """Show the output layer the last rows of rare and silent classes again before they fade."""
        scarce = self.window.contents(width, scarce_in=self.window.held)
        replace(self.rbf, support=self.rbf.support.copy()).serve(*scarce, self.parameters.memory)

    def refit(
        self, sample: Sample, seed: int, threads: int | None, progress: Progress | None
    ) -> list[Generation]:
        """Learn labelled rows by evolving a network on them. Older rows fill the window, or a class."""
        counts, width = np.bincount(sample.labels, minlength=len(self.rbf.support)), sample.matrix.shape[1]
        older = self.window.contents(width, scarce_in=counts)
        self.window.push(sample, len(counts))
        self.n_learned += len(sample.labels)
        short = len(sample.labels) < self.parameters.window
        sample = self.window.contents(width) if short else older.followed_by(sample)
        counts[: len(self.rbf.support)] += self.rbf.support
        self.rbf.support = counts
        return self._evolve(self._with_every_class(sample), seed, threads, progress)

    def adopt(self, other: RBFNetwork, numbers: np.ndarray, width: int) -> None:
        """Take the inputs and centroids of a network that branched off earlier, and fit them to the window.

        `numbers` gives each of the other's classes as one of ours, or -1.
        """
        ours, theirs = self.rbf, numbers[other.owners]
        later = ~np.isin(ours.owners, theirs)
        carried = np.nan_to_num(other.space.points(ours.space.rows(ours.centroids.T[later], width)))
        centroids = np.vstack([other.centroids.T[theirs >= 0], carried])
        owners = np.append(theirs[theirs >= 0], ours.owners[later])
        self._solve(other.space, centroids, owners, width)
        self.evolved = True

    def _solve(self, space: Space, centroids: np.ndarray, owners: np.ndarray, width: int) -> None:
        matrix, labels, weights = self._with_every_class(self.window.contents(width))
        with one_blas_thread():
            network = RBFNetwork.solved(space, space.points(matrix), labels, centroids, owners, weights)
        self._install(network, matrix)

    def clear_column(self, column: int, width: int) -> None:
        """The column's inputs go, and the output layer is fitted to the window without them."""
        self.window.rows[:, column : column + 1] = np.nan
        rbf = self.rbf
        if not (others := rbf.space.columns != column).all():
            space = rbf.space.only(others)
            centroids = np.nan_to_num(space.points(rbf.space.rows(rbf.centroids.T, width)))
            self._solve(space, centroids, rbf.owners, width)

    def drop_classes(self, numbers: list[int]) -> None:
        kept, before = np.setdiff1d(np.arange(len(self.rbf.support)), numbers), self.n_nodes
        self.window = self.window.rebuilt(self.parameters.window, kept)
        self.rbf.drop_classes(numbers)
        self.replaced += before - self.n_nodes

    def _with_every_class(self, sample: Sample) -> Sample:
        """Centroids stand in for the rows of a class that a crowded window has no room for."""
        rbf = self.rbf
        lost = ~np.isin(rbf.owners, sample.labels)
        if not lost.any():
            return sample
        stand_ins = rbf.space.rows(rbf.centroids.T[lost], sample.matrix.shape[1])
        return Sample(stand_ins, rbf.owners[lost], np.ones(len(stand_ins))).followed_by(sample)

    def _most_centroids(self) -> int:
        return max(min(self.parameters.search.max_centroids, NODE_BUDGET // len(self.rbf.support)), 1)

    def _evolve(
        self, sample: Sample, seed: int, threads: int | None, progress: Progress | None
    ) -> list[Generation]:
        search = replace(self.parameters.search, max_centroids=self._most_centroids())
        network, history = fit_evolved(
            sample.matrix, sample.labels, search, seed, threads, progress, sample.weights
        )
        self._install(network, sample.matrix)
        self.evolved = True
        return history

    def _install(self, network: RBFNetwork, matrix: np.ndarray) -> None:
        network.support = self.rbf.support
        self.usual_distance = float(np.median(nearest(network, matrix)[1]))
        self.replaced += len(self.rbf.owners)
        self.rbf = network

    def to_state(self) -> dict[str, Any]:
        return {
            "network": copy.deepcopy(self.rbf.to_state()),
            "learned": self.n_learned,
            "window": self.window.to_state(),
            "evolved": self.evolved,
            "replaced": self.replaced,
            "usual_distance": self.usual_distance,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], parameters: StreamParameters, n_columns: int, n_classes: int
    ) -> Self:
        network = RBFNetwork.from_state(state["network"], n_columns, n_classes)
        window = Window.from_state(state["window"], parameters.window, n_columns, n_classes)
        progress = bool(state["evolved"]), int(state["replaced"]), float(state["usual_distance"])
        require_integer("learned", state["learned"], int(network.support.sum()))
        return cls(parameters, network, window, state["learned"], *progress)
