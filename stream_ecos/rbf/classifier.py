"""GA-RBF as a scikit-learn estimator."""

from dataclasses import astuple
from numbers import Integral
from typing import Any, Self

import numpy as np

import stream_ecos
from stream_ecos.errors import InputError
from stream_ecos.learners.breeding import Generation
from stream_ecos.learners.saved import reading_from
from stream_ecos.rbf.base import CentroidClassifier
from stream_ecos.rbf.fitting import Search, fit_evolved, require_integer
from stream_ecos.rbf.network import STATE_VERSION, RBFNetwork, require_version


class GARBFClassifier(CentroidClassifier):
    """An RBF network whose centroids, and their number in each class, a genetic algorithm chooses.

    Features may be in any units, and a frame may hold categories and times. NaN and infinity are missing values.

    Parameters
    ----------
    population
        Individuals alive at a time. The paper uses 30 to 60.
    generations
        The most generations to breed.
    patience
        Stop after this many generations without a fitter individual.
    max_centroids
        The most centroids a class.
    folds
        Cross-validation folds in the fitness. 1 is the paper's single split.
    finalists
        How many of the fittest individuals are cross-validated as whole networks, to choose among them.
        1 takes the fittest, as the paper does.
    threads
        Threads that score individuals; None is every core allowed. The result does not depend on it.
    random_state
        A seed, a `numpy.random.RandomState` or None.

    Attributes
    ----------
    classes_, centroids_, centroid_labels_, feature_importances_
    history_
        The best and mean fitness of each generation.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GARBFClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        population: int = 40,
        generations: int = 100,
        patience: int = 15,
        max_centroids: int = 7,
        folds: int = 1,
        finalists: int = 12,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.population = population
        self.generations = generations
        self.patience = patience
        self.max_centroids = max_centroids
        self.folds = folds
        self.finalists = finalists
        self.threads = threads
        self.random_state = random_state

    def _fit(self, matrix: np.ndarray, labels: np.ndarray, seed: int) -> RBFNetwork:
        if self.threads is not None:
            require_integer("threads", self.threads, 1)
        search = Search.of(self.get_params())
        network, self.history_ = fit_evolved(matrix, labels, search, seed, self.threads)
        return network

    def to_secos(self, **parameters: Any) -> "stream_ecos.SECoSClassifier":
        """A SECoS that starts with a node on each centroid, and takes the same columns or feature names."""
        centroids = self.centroids_.tolist()
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        rows = [dict(zip(names, centroid, strict=True)) for centroid in centroids]
        return stream_ecos.SECoSClassifier.from_prototypes(rows, self.centroid_labels_.tolist(), **parameters)

    def to_state(self) -> dict[str, Any]:
        """A tree for `stream_ecos.save`. A `RandomState` is saved as None: only another fit would use it."""
        parameters = {
            name: int(value) if isinstance(value, Integral) else None
            for name, value in self.get_params().items()
        }
        state: dict[str, Any] = {"version": STATE_VERSION, "parameters": parameters}
        if hasattr(self, "network_"):
            classes = [c.item() if isinstance(c, np.generic) else c for c in self.classes_]
            if not all(isinstance(label, str | int | float) for label in classes):
                raise InputError(f"cannot save labels such as {classes[0]!r}: use text, numbers or booleans")
            state["fitted"] = {
                "network": self.network_.to_state(),
                "classes": classes,
                "class_type": self.classes_.dtype.str,
                "features": self.n_features_in_,
                "names": list(getattr(self, "feature_names_in_", [])),
                "reading": self._reading and self._reading.to_state(),
                "history": [astuple(generation) for generation in self.history_],
            }
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        require_version(state)
        model = cls(**state["parameters"])
        if fitted := state.get("fitted"):
            require_integer("features", fitted["features"], 1)
            model.n_features_in_ = fitted["features"]
            model.classes_ = np.array(fitted["classes"], fitted["class_type"])
            if model.classes_.ndim != 1 or not len(model.classes_):
                raise ValueError("it has no list of classes")
            if fitted["names"]:
                model.feature_names_in_ = np.array(fitted["names"], object).reshape(model.n_features_in_)
            model.network_ = RBFNetwork.from_state(
                fitted["network"], model.n_features_in_, len(model.classes_)
            )
            model._reading = reading_from(fitted["reading"], terms=False) if fitted["reading"] else None
            model.history_ = [Generation(*line) for line in fitted["history"]]
        return model
