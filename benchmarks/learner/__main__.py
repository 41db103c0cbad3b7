"""Accuracy, speed and memory of the default SECoS, beside its peers."""

from benchmarks.learner import accuracy, cost, order
from benchmarks.streams import main

ACCURACY = accuracy.seven, accuracy.river_sets, accuracy.unseen, accuracy.regression
ORDER = order.late_labels, order.sorted_rows, order.first_speakers

main(__doc__, [*ACCURACY, *ORDER, cost.speed, cost.every_peer, cost.scaling, cost.memory])
