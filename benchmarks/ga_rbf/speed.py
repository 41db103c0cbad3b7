"""The time that a fit takes once compiled, and that the stream classifier takes for a row."""

import time
from statistics import median

import numpy as np
from sklearn.datasets import load_iris

from benchmarks.ga_rbf.common import SPEECH, heading, line, parser, read
from stream_ecos import GARBFClassifier, GARBFStreamClassifier


def timed(X: np.ndarray, y: np.ndarray, **settings: int) -> tuple[float, GARBFClassifier]:
    start = time.perf_counter()
    model = GARBFClassifier(**settings).fit(X, y)
    return time.perf_counter() - start, model


def row_by_row(name: str, X: np.ndarray, y: np.ndarray) -> None:
    """The longest pause of a model that has never evolved, then the cost of a row between refits."""
    model = GARBFStreamClassifier(refit_every=None)
    times = np.empty((len(y), 2))
    for number, (x, label) in enumerate(zip(map(dict, map(enumerate, X.tolist())), y.tolist(), strict=True)):
        start = time.perf_counter()
        model.predict_one(x)
        middle = time.perf_counter()
        model.learn_one(x, label)
        times[number] = middle - start, time.perf_counter() - middle
    line([name, model.n_nodes, *np.median(times, axis=0) * 1e6, times[100:].max() * 1e3])


def main() -> None:
    speech, phones = read(parser(__doc__).parse_args().data / SPEECH, 36_000)
    iris = load_iris(return_X_y=True)
    timed(*iris)
    times = [timed(*iris, random_state=seed)[0] for seed in range(30)]
    print(f"Iris, 30 seeds: median {median(times):.3f} s, slowest {max(times):.3f} s")

    heading("Speech rows", "Settings", "Seconds", "Generations", "Centroids", "Microseconds a row")
    runs = [(5000, {}), (5000, {"threads": 1}), (5000, {"patience": 100})]
    runs += [(rows, {"generations": 15}) for rows in (4500, 9000, 18_000, 36_000)]
    for rows, settings in runs:
        seconds, model = timed(speech[:rows], phones[:rows], random_state=0, **settings)
        shown = ", ".join(f"`{name}={value}`" for name, value in settings.items()) or "defaults"
        line(
            [
                rows,
                shown,
                seconds,
                model.history_[-1].number,
                len(model.centroids_),
                round(seconds / rows * 1e6),
            ]
        )

    heading("Rows", "Centroids", "`predict_one`, µs", "`learn_one`, µs", "Longest plain refit, ms")
    row_by_row("Iris, repeated", np.tile(iris[0], (40, 1)), np.tile(iris[1], 40))
    row_by_row("Speech", speech[:6000], phones[:6000])


if __name__ == "__main__":
    main()
