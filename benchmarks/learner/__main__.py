"""Accuracy, speed and memory of the default SECoS, beside its peers."""

from benchmarks.learner import accuracy, cost, order
from benchmarks.streams import main

main(
    __doc__,
    [accuracy.seven, accuracy.river_sets, accuracy.unseen, accuracy.regression]
    + [order.late_labels, order.sorted_rows, order.first_speakers, cost.speed, cost.scaling, cost.memory],
)
