"""The paper's SECoS in plain NumPy, written from the paper and sharing nothing with the kernels."""

import numpy as np


class Reference:
    """Targets are vectors of desired outputs. With `classify` they are one-hot."""

    def __init__(self, features, outputs, parameters, classify=True, capacity=4096, dtype=np.float64):
        self.incoming = np.zeros((capacity, features), dtype)
        self.outgoing = np.zeros((capacity, outputs), dtype)
        self.n = 0
        self.parameters = parameters
        self.classify = classify

    @staticmethod
    def distance(nodes, x):
        return np.abs(nodes - x).sum(axis=-1) / np.maximum(np.abs(nodes + x).sum(axis=-1), 1e-30)

    def recall(self, x):
        """The distances, the winner, its activation and the outputs."""
        distances = self.distance(self.incoming[: self.n], x)
        winner = distances.argmin()
        activation = max(1 - distances[winner], 0)
        return distances, winner, activation, np.clip(activation * self.outgoing[winner], 0, 1)

    def learn(self, x, desired):
        p = self.parameters
        if self.n == 0:
            self.add(x, desired)
            return
        distances, winner, activation, output = self.recall(x)
        if self.classify:
            label = desired.argmax()
            bad = output.argmax() != label or not output.any() or 1 - output[label] > p["error_threshold"]
        else:
            bad = np.abs(desired - output).max() > p["error_threshold"]
        if bad or activation < p["sensitivity_threshold"]:
            self.add(x, desired)
            self.aggregate(self.n - 1, winner)
        else:
            self.incoming[winner] += p["learning_rate_one"] * (x - self.incoming[winner])
            self.outgoing[winner] += p["learning_rate_two"] * activation * (desired - output)
            if self.n > 1:
                distances[winner] = np.inf
                self.aggregate(winner, distances.argmin())

    def add(self, x, desired):
        self.incoming[self.n], self.outgoing[self.n] = x, desired
        self.n += 1

    def aggregate(self, changed, neighbour):
        p = self.parameters
        if (
            np.abs(self.outgoing[changed] - self.outgoing[neighbour]).max() < p["aggregation_difference"]
            and self.distance(self.incoming[changed], self.incoming[neighbour]) < p["aggregation_distance"]
        ):
            self.n -= 1
            for weights in (self.incoming, self.outgoing):
                weights[neighbour] = (weights[neighbour] + weights[changed]) / 2
                weights[changed] = weights[self.n]
