"""Late labels on Apache Kafka. It needs Linux, Java and Maven."""

import argparse
from pathlib import Path

from benchmarks.labels.capacity import overload, speed, waiting
from benchmarks.labels.faults import faults
from benchmarks.labels.mishaps import CASES, mishaps
from benchmarks.labels.positives import positives

parser = argparse.ArgumentParser(description=__doc__)
parts = parser.add_subparsers(required=True)


def part(function, about):
    command = parts.add_parser(function.__name__, help=about)
    command.set_defaults(function=function)
    return command.add_argument


option = part(mishaps, "streams on which labels are easily lost")
option("names", nargs="*", help=f"any of: {', '.join(case.__name__ for case in CASES)}; by default all")
option("--scale", type=float, default=1, help="of the four large streams")
part(waiting, "memory, disk and restart")("--rows", dest="count", type=int, default=10_000_000)
part(speed, "against rows that carry their labels")("--rows", dest="count", type=int, default=1_000_000)
part(overload, "twice the disk limit")("--limit-rows", type=int, default=100_000)
part(positives, "labels only for positives")("data", type=Path, help="the data folder")
option = part(faults, "kills, freezes and rebalances")
option("--rows", dest="count", type=int, default=1_000_000)
option("--rounds", type=int, default=3, help="how often each fault strikes")

arguments = vars(parser.parse_args())
arguments.pop("function")(**arguments)
