"""The cost of reading values, the same answers from each form, and `evaluate`'s memory on a large file.

python -m benchmarks.reading DATA [--rows N] [--megabytes N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from river import feature_extraction

from benchmarks.tables import show
from stream_ecos import SECoSClassifier
from stream_ecos.rows import Reading
from stream_ecos.tables import read_parts

TABLES = [f"events/{name}.parquet" for name in ("flights", "ratings", "loans", "intrusions", "intents")]
TABLES += ["streams/elec2.csv.gz", "speech/phonemes.csv.gz"]


def microseconds(read, batches, rows):
    """For each row, once the reading has met the fields."""
    reading, times = Reading(), []
    for _ in range(3):
        began = time.perf_counter()
        read(reading, batches)
        times.append(time.perf_counter() - began)
    return f"{min(times[1:]) / rows * 1e6:.2f}"


def one_by_one(reading, rows):
    for x in rows:
        reading.one(x, False)
        reading.one(x, True)


def in_batches(reading, batches):
    for batch in batches:
        for _ in reading.many(batch, np.ones(len(batch), bool)):
            pass


def costs(name, dicts, frame=None):
    def cut(rows, size):
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    frames = [
        microseconds(in_batches, cut(frame, size), len(dicts)) if frame is not None else ""
        for size in (100, 1000)
    ]
    one, many = (
        microseconds(one_by_one, dicts, len(dicts)),
        microseconds(in_batches, cut(dicts, 1000), len(dicts)),
    )
    return [name, round(np.mean(list(map(len, dicts)))), one, many, *frames]


def all_costs(data, rows):
    for name in TABLES:
        frame = (
            pd.read_parquet(data / name)[:rows] if "parquet" in name else pd.read_csv(data / name, nrows=rows)
        )
        frame = frame.drop(columns=["label", "speaker", "utterance"], errors="ignore")
        yield costs(Path(name).name.partition(".")[0], frame.to_dict("records"), frame)
        if "text" in frame:
            tfidf = feature_extraction.TFIDF()
            yield costs(
                "intents through TFIDF", [tfidf.learn_one(t) or tfidf.transform_one(t) for t in frame["text"]]
            )


def agreement(data, rows):
    """Whether the flights give the very same probabilities in each form as they do from dicts, row by row."""
    frame = pd.read_parquet(data / "events" / "flights.parquet")[:rows]
    model, expected = SECoSClassifier(), []
    for x in frame.to_dict("records"):
        label = x.pop("label")
        expected.append(model.predict_proba_one(x).get(True, 0.0))
        model.learn_one(x, label)
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            name: Path(folder, f"flights.{name.split()[0].lower()}")
            for name in ("CSV", "JSON Lines", "Parquet")
        }
        frame.to_csv(paths["CSV"], index=False)
        frame.to_json(paths["JSON Lines"], orient="records", lines=True)
        frame.assign(scheduled=pd.to_datetime(frame["scheduled"])).to_parquet(paths["Parquet"])
        forms = {"A frame": [(frame.drop(columns="label"), frame["label"].tolist())]}
        forms |= {
            name: [(part.batch(), part.labels) for part in read_parts(path)] for name, path in paths.items()
        }
    for name, batches in forms.items():
        model = SECoSClassifier()
        found = np.concatenate([model.serve(X, y).probability_of([True] * len(y)) for X, y in batches])
        yield name, len(found), int(np.count_nonzero(found != expected))


def memory(megabytes):
    values = np.random.default_rng(0).random((1000, 20)).round(4)
    block = "".join(",".join(map(str, [*row, row[0] > 0.5])) + "\n" for row in values.tolist())
    with tempfile.TemporaryDirectory() as folder:
        for size in (1, megabytes):
            with (path := Path(folder, "large.csv")).open("w") as file:
                file.write(",".join([*(f"x{i}" for i in range(20)), "label\n"]))
                file.writelines([block] * (size * 10**6 // len(block)))
            command = [sys.executable, "-m", "stream_ecos", "evaluate", path, "--rows", "1000"]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            yield size, usage.ru_maxrss // 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--megabytes", type=int, default=1000, help="of the large file; 0 leaves it out")
    options = parser.parse_args()
    header = [
        "Table",
        "Values",
        "A dict, to predict and to learn",
        "1,000 dicts",
        "A frame of 100",
        "A frame of 1,000",
    ]
    show("Reading, in microseconds a row", header, all_costs(options.data, options.rows))
    show(
        "The flights in each form",
        ["Form", "Rows", "Answers that differ"],
        agreement(options.data, 8 * options.rows),
    )
    if options.megabytes:
        show(
            "Evaluating a CSV file's first 1,000 rows",
            ["File, MB", "Peak memory, MB"],
            memory(options.megabytes),
        )
