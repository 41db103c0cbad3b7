"""Test-then-train accuracy beside each stream's best peer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import datasets, forest, neighbors, preprocessing
from river.datasets import synth

from benchmarks.learner.rivals import RIVER, external, percent, recorded, row_by_row
from benchmarks.streams import Stream, bundled, from_river, generated, keel, shared, show, with_mean
from stream_ecos import SECoSClassifier, SECoSRegressor

PREFIX = 5000
HEADER = ["Stream", "Rows", "SECoS", "Best peer", "Which", "Lead", "Last label"]


def _line(stream: Stream, peers: dict[str, float]) -> list[Any]:
    ours, best = (
        percent(SECoSClassifier().test_then_train(stream.X, stream.y), stream),
        max(peers, key=peers.__getitem__),
    )
    return [
        stream.name,
        len(stream.y),
        ours,
        peers[best],
        best,
        ours - peers[best],
        percent([None, *stream.y[:-1]], stream),
    ]


def _all_peers(stream: Stream) -> dict[str, float]:
    peers = {name: percent(row_by_row(make(), stream)[0], stream) for name, make in RIVER.items()}
    return peers | {name: right for name, (right, _) in external(stream).items()}


def _beside_all_peers(part: str, streams: list[Stream]) -> Iterator[list[Any]]:
    return (_line(stream, recorded(part, stream, _all_peers)) for stream in streams)


def seven(data: Path) -> None:
    scores = pd.read_csv(data / "peers.csv", index_col="stream")
    lines = (_line(stream, scores.loc[stream.name].dropna().to_dict()) for stream in shared(data))
    show("The seven streams, beside peers.csv", HEADER, with_mean(lines))


def river_sets(_: Path) -> None:
    streams = [*bundled(), from_river("Shuttle", datasets.Shuttle(), PREFIX), *generated(2 * PREFIX)]
    show("river's sets and generators", HEADER, with_mean(_beside_all_peers("river_sets", streams)))


def unseen(data: Path) -> None:
    """Sets that no default was chosen on."""
    show(
        "KEEL's sets",
        HEADER,
        with_mean(_beside_all_peers("unseen", [stream.head(3000) for stream in keel(data)])),
    )


def regression(_: Path) -> None:
    sets = (
        datasets.TrumpApproval(),
        datasets.ChickWeights(),
        datasets.SP500Stocks(),
        datasets.WaterFlow(),
        datasets.AirlinePassengers(),
    )
    streams = [from_river(type(dataset).__name__, dataset) for dataset in sets]
    for kind, positions in (("gra", (3500, 7000)), ("lea", (2500, 5000, 7500))):
        streams.append(
            from_river(f"FriedmanDrift {kind}", synth.FriedmanDrift(kind, positions, seed=7), 10_000)
        )

    def error(model: Any, stream: Stream) -> float:
        return float(np.abs(np.array(row_by_row(model, stream)[0]) - stream.y).mean())

    def peers(stream: Stream) -> dict[str, float]:
        models = neighbors.KNNRegressor(engine=neighbors.LazySearch(1000)), forest.ARFRegressor(seed=1)
        return {
            type(model).__name__: error(preprocessing.StandardScaler() | model, stream) for model in models
        }

    def lines() -> Iterator[list[Any]]:
        for stream in streams:
            errors = [error(SECoSRegressor(), stream), *recorded("regression", stream, peers).values()]
            yield [
                stream.name,
                *(f"{error:.4g}" for error in errors),
                float(100 * errors[0] / min(errors[1:])),
            ]

    show(
        "Mean absolute error",
        ["Stream", "SECoS", "KNNRegressor", "ARFRegressor", "% of the better peer's"],
        with_mean(lines()),
    )
