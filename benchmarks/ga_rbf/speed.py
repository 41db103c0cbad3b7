"""The time that a fit takes once compiled, and that the stream classifier takes for a row."""

import time
from statistics import median

import numpy as np
from sklearn.datasets import load_iris

from benchmarks.ga_rbf.common import SPEECH, parser, read
from benchmarks.streams import show
from stream_ecos import GARBFClassifier, GARBFStreamClassifier


def timed(X: np.ndarray, y: np.ndarray, **settings: int) -> tuple[float, GARBFClassifier]:
    start = time.perf_counter()
    model = GARBFClassifier(**settings).fit(X, y)
    return time.perf_counter() - start, model


def one_fit(X: np.ndarray, y: np.ndarray, settings: dict[str, int]) -> list[object]:
    seconds, model = timed(X, y, random_state=0, **settings)
    shown = ", ".join(f"`{name}={value}`" for name, value in settings.items()) or "defaults"
    generations, centroids = model.history_[-1].number, len(model.centroids_)
    return [f"{len(y):,}", shown, seconds, generations, centroids, round(seconds / len(y) * 1e6)]


def row_by_row(name: str, X: np.ndarray, y: np.ndarray) -> list[object]:
    """The longest pause of a model that has never evolved, then the cost of a row between refits."""
    model = GARBFStreamClassifier(refit_every=None)
    times = np.empty((len(y), 2))
    for number, (x, label) in enumerate(zip(map(dict, map(enumerate, X.tolist())), y.tolist(), strict=True)):
        start = time.perf_counter()
        model.predict_one(x)
        middle = time.perf_counter()
        model.learn_one(x, label)
        times[number] = middle - start, time.perf_counter() - middle
    return [name, model.n_nodes, *np.median(times, axis=0) * 1e6, times[100:].max() * 1e3]


def main() -> None:
    speech, phones = read(parser(__doc__).parse_args().data / SPEECH, 36_000)
    iris = load_iris(return_X_y=True)
    timed(*iris)
    times = [timed(*iris, random_state=seed)[0] for seed in range(30)]
    print(f"Iris, 30 seeds: median {median(times):.3f} s, slowest {max(times):.3f} s")

    runs = [(5000, {}), (5000, {"threads": 1}), (5000, {"patience": 100})]
    runs += [(rows, {"generations": 15}) for rows in (4500, 9000, 18_000, 36_000)]
    show(
        "Time to fit",
        ["Speech rows", "Settings", "Seconds", "Generations", "Centroids", "µs a row"],
        (one_fit(speech[:rows], phones[:rows], settings) for rows, settings in runs),
    )
    show(
        "Row by row",
        ["Rows", "Centroids", "`predict_one`, µs", "`learn_one`, µs", "Longest plain refit, ms"],
        [
            row_by_row("Iris, repeated", np.tile(iris[0], (40, 1)), np.tile(iris[1], 40)),
            row_by_row("Speech", speech[:6000], phones[:6000]),
        ],
    )


if __name__ == "__main__":
    main()
