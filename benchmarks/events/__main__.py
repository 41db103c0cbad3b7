"""Loss, calibration, recovery, intervals, memory and speed on tables as businesses keep them."""

from benchmarks.events import cost, loss, robustness
from benchmarks.streams import main

main(
    __doc__,
    [
        loss.ten,
        loss.unseen,
        robustness.calibration,
        robustness.wrong_labels,
        robustness.intervals,
        cost.memory,
        cost.speed,
    ],
)
