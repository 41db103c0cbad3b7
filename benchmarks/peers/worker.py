"""Runs one peer, inside the peers' environment, and writes `result.json` to the working folder."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

MOA = {
    "moa_forest": ("AdaptiveRandomForestClassifier", {"ensemble_size": 100}),
    "moa_patches": ("StreamingRandomPatches", {"ensemble_size": 100}),
    "moa_sam_knn": ("SAMkNN", {}),
}


def moa(name: str, features: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Accuracy and seconds. From an ARFF file CapyMOA runs the whole loop in Java, its fastest way."""
    from capymoa import classifier
    from capymoa.evaluation import prequential_evaluation
    from capymoa.stream import ARFFStream

    columns = "".join(f"@attribute f{column} numeric\n" for column in range(features.shape[1]))
    classes = ",".join(map(str, range(labels.max() + 1)))
    data = pd.DataFrame(features).assign(label=labels).to_csv(header=False, index=False, na_rep="?")
    Path("stream.arff").write_text(
        f"@relation stream\n{columns}@attribute label {{{classes}}}\n@data\n{data}"
    )
    stream = ARFFStream("stream.arff")
    kind, settings = MOA[name]
    learner = getattr(classifier, kind)(schema=stream.get_schema(), **settings)
    start = time.perf_counter()
    results = prequential_evaluation(stream, learner, window_size=len(labels))
    return results.cumulative.accuracy() / 100, time.perf_counter() - start


def vowpal_wabbit(features: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Accuracy and seconds. Vowpal Wabbit's own driver reads the file, and its loss is test-then-train."""
    from vowpalwabbit import Workspace

    with open("stream.vw", "w") as file:
        for row, label in zip(features.tolist(), labels.tolist(), strict=True):
            print(
                label + 1, "|", *(f"f{i}:{value}" for i, value in enumerate(row) if value == value), file=file
            )
    start = time.perf_counter()
    workspace = Workspace(f"--oaa {labels.max() + 1} --quiet --data stream.vw")
    seconds = time.perf_counter() - start
    accuracy = 1 - workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return accuracy, seconds


def main(name: str, path: str, prefix: int | None) -> None:
    table = pd.read_csv(path, nrows=prefix, converters={"label": str})
    labels = pd.factorize(table.pop("label"))[0]
    features = table.select_dtypes(["number", "bool"]).to_numpy(float)
    accuracy, seconds = (
        vowpal_wabbit(features, labels) if name == "vowpal_wabbit" else moa(name, features, labels)
    )
    Path("result.json").write_text(json.dumps([accuracy, len(labels) / seconds]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
