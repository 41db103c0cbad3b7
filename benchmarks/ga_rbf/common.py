"""Reading the data folder."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

SPEECH = "speech/phonemes.csv.gz"


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="folder with diabetes.csv, speech/ and streams/")
    return arguments


def read(path: Path, sample: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Numeric features and class numbers: all rows in order, or a random `sample` of them."""
    table = pd.read_csv(path)
    if sample:
        table = table.sample(sample, random_state=0)
    labels = pd.factorize(table.pop("label"))[0]
    return np.ascontiguousarray(table.select_dtypes("number"), float), labels
