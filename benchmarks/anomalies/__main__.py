"""The anomaly detector and the drift alarms."""

import argparse
from pathlib import Path

from benchmarks.anomalies.accuracy import accuracy
from benchmarks.anomalies.alarms import drift, false_alarms
from benchmarks.anomalies.speed import speed, watching

parser = argparse.ArgumentParser(description=__doc__)
parts = parser.add_subparsers(required=True)
for function, about, sizes in (
    (accuracy, "ROC AUC beside two peers", {}),
    (speed, "beside the half-space trees", {"rows": 20_000}),
    (false_alarms, "steady streams, and jumps", {"rows": 100_000}),
    (drift, "changes, and steady streams", {"rows": 1_000_000, "trials": 10}),
    (watching, "the cost of drift alarms", {"rows": 52_000, "poll": 2000}),
):
    command = parts.add_parser(function.__name__.replace("_", "-"), help=about)
    command.set_defaults(function=function)
    if function in (accuracy, speed):
        command.add_argument("data", type=Path, help="the data folder")
    for name, default in sizes.items():
        command.add_argument(f"--{name}", type=int, default=default)

arguments = vars(parser.parse_args())
arguments.pop("function")(**arguments)
