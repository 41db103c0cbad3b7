"""What re-optimisation costs and what it buys."""

from benchmarks.ga import online, paper
from benchmarks.streams import main

main(
    __doc__,
    [
        paper.speed,
        paper.tables,
        online.on_and_off,
        online.on_tables,
        online.rescue,
        online.gate,
        online.gate_on_streams,
    ],
)
