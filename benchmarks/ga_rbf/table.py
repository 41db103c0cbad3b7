"""The paper's Table 1 by repeated 10-fold cross-validation; with --others, on further small sets."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.ga_rbf.common import parser, read
from benchmarks.streams import show
from stream_ecos import GARBFClassifier
from stream_ecos.rbf.baselines import NAPClassifier, RBFClassifier

NOISE = 0.5
"""Gaussian, on every value, in standard deviations of its feature. Each repeat draws it afresh."""

MODELS: dict[str, Callable[[int], Any]] = {
    "GA-RBF": lambda seed: GARBFClassifier(threads=1, random_state=seed),
    "RBF": lambda seed: RBFClassifier(learn_distance=False, random_state=seed),
    "MLP": lambda seed: make_pipeline(
        StandardScaler(), MLPClassifier((16,), solver="lbfgs", alpha=1.0, max_iter=2000, random_state=seed)
    ),
    "NAP": lambda seed: NAPClassifier(learn_distance=False, random_state=seed),
    "No evolution": lambda seed: RBFClassifier(random_state=seed),
    "`folds=5`": lambda seed: GARBFClassifier(folds=5, threads=1, random_state=seed),
    "`finalists=1`": lambda seed: GARBFClassifier(finalists=1, threads=1, random_state=seed),
}
PUBLISHED = {
    "Iris": (96.3, 96.3, 96.0, 95.6),
    "Iris, noisy": (84.4, 81.7, 83.0, 79.9),
    "Diabetes": (95.6, 95.1, 96.0, 95.2),
    "Diabetes, noisy": (89.6, 89.0, 85.1, 86.3),
}
PUBLISHED["Mean"] = tuple(np.mean(list(PUBLISHED.values()), axis=0))

Sets = Iterator[tuple[str, np.ndarray, np.ndarray, float]]


def paper_sets(data: Path) -> Sets:
    for name, (X, y) in (
        ("Iris", datasets.load_iris(return_X_y=True)),
        ("Diabetes", read(data / "diabetes.csv")),
    ):
        yield name, X, y, 0.0
        yield f"{name}, noisy", X, y, NOISE


def other_sets(data: Path) -> Sets:
    yield "Wine", *datasets.load_wine(return_X_y=True), 0.0
    yield "Breast cancer", *datasets.load_breast_cancer(return_X_y=True), 0.0
    for name in ("weather", "elec2", "letter"):
        yield f"{name}, 600 rows", *read(data / f"streams/{name}.csv.gz", 600), 0.0
    yield "Two moons", *datasets.make_moons(300, noise=0.2, random_state=0), 0.0


def one_repeat(X: np.ndarray, y: np.ndarray, noise: float, repeat: int) -> tuple[list[float], list[int]]:
    """Each model's accuracy over the ten folds, and GA-RBF's number of centroids in each class and fold."""
    warnings.simplefilter("ignore", ConvergenceWarning)  # the MLP may use all its iterations
    X = X + noise * X.std(axis=0) * np.random.default_rng(repeat).normal(size=X.shape)
    right, centroids = dict.fromkeys(MODELS, 0), []
    for fold, (train, test) in enumerate(StratifiedKFold(10, shuffle=True, random_state=repeat).split(X, y)):
        for name, make in MODELS.items():
            model = make(10 * repeat + fold).fit(X[train], y[train])
            right[name] += (model.predict(X[test]) == y[test]).sum()
            if name == "GA-RBF":
                centroids += np.bincount(model.centroid_labels_).tolist()
    return [100 * count / len(y) for count in right.values()], centroids


def summary(name: str, accuracies: np.ndarray, centroids: np.ndarray) -> list[object]:
    """`accuracies` are repeats by models."""
    cells = [f"{value:.1f}" for value in accuracies.mean(axis=0)]
    for column, published in enumerate(PUBLISHED.get(name, ())):
        cells[column] += f" ({published:.1f})"
    error = accuracies[:, 0].std(ddof=1) / np.sqrt(len(accuracies))
    typical = np.mean((centroids >= 2) & (centroids <= 4))
    return [name, *cells, f"{error:.2f}", centroids.mean(), f"{typical:.0%}"]


def rows(sets: Sets, repeats: int, last: str) -> Iterator[list[object]]:
    accuracies, centroids = [], []
    for name, X, y, noise in sets:
        runs = Parallel(-1)(delayed(one_repeat)(X, y, noise, repeat) for repeat in range(repeats))
        accuracies.append(np.array([scores for scores, _ in runs]))
        centroids.append(np.concatenate([counts for _, counts in runs]))
        yield summary(name, accuracies[-1], centroids[-1])
    yield summary(last, np.mean(accuracies, 0), np.concatenate(centroids))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=10)
    arguments.add_argument("--others", action="store_true")
    options = arguments.parse_args()
    header = ["Set", *MODELS, "Standard error", "Centroids a class", "With 2 to 4"]
    if options.others:
        show(
            "Other small sets", header, rows(other_sets(options.data), options.repeats, "Mean of the others")
        )
    else:
        show("The paper's Table 1", header, rows(paper_sets(options.data), options.repeats, "Mean"))


if __name__ == "__main__":
    main()
