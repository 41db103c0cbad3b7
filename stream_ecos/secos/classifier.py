"""SECoS as a river classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.learners.contract import Answers, Rows
from stream_ecos.secos.estimator import SECoS


class SECoSClassifier(SECoS, base.Classifier):
    """A Simple Evolving Connectionist System: a bounded set of prototype nodes, learned in one pass.

    It takes raw features: numbers in any units, bools, times, strings as categories, and None, NaN or an absent
    key as missing. Features and classes may appear at any time. The same rows in the same order give the same
    model, bit for bit, however they are batched.

    Parameters
    ----------
    max_nodes
        The node budget. At the budget, a new node replaces one that is redundant or contradicted.
    active_nodes
        How many of the nearest nodes vote, up to 16.
    sensitivity_threshold
        A row that activates no node this much becomes a node. Activation is 1 on a node and falls with distance.
    error_threshold
        So does a row that is misclassified, or whose own class misses a full vote by more than this.
    learning_rate_one
        How far the winning node moves toward any other row.
    learning_rate_two
        How far active nodes' outputs move toward a row's label.
    aggregation_distance, aggregation_difference
        Two nodes merge when they are closer than the first (as 1 - activation), and no output differs by as
        much as the second. Zero merges none.
    relevance_rate
        The step with which feature relevances are learned.
    linear_rate
        The step of the linear model whose opinion joins the nodes' vote. Zero leaves it out.
    rules
        "adaptive", or "paper" for the published network; see `paper`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.ImageSegments(), SECoSClassifier(), metrics.Accuracy()).get() > 0.95
    True
    """

    _n_targets = 0

    @property
    def _multiclass(self) -> bool:
        return True

    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        return self._labels.numbers(labels)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row with sample weight `w`. A label of None or NaN teaches nothing."""
        try:
            target = self._labels.index.get(y)
        except TypeError:
            target = None
        self._learn_one(x, y, w, target)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The likeliest label, or None before anything is learned."""
        best = int(self._answer_one(x))
        return self._labels.classes[best] if best >= 0 else None

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities: list[float] = []
        self._answer_one(x, probabilities)
        return dict(zip(self._labels.classes, probabilities, strict=False))

    def predict_many(self, X: Any) -> Any:
        """A label for each row: a series for a frame, otherwise an array."""
        labels = self._labels.decode(self._recall_many(X).answers[:, 0])
        if {type(label) for label in self._labels.classes} in ({int}, {float}, {bool}):
            labels = labels.astype(np.array(self._labels.classes).dtype)
        if not hasattr(X, "columns"):
            return labels
        return dataframe.to_native_series(labels.tolist(), name=None, like=dataframe.into_frame(X))

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`: a frame for a frame, otherwise an array."""
        probabilities = self._recall_many(X, probabilities=True).probabilities
        if not hasattr(X, "columns"):
            return probabilities
        return dataframe.to_native_frame(
            dict(zip(self.classes, probabilities.T, strict=True)), like=dataframe.into_frame(X)
        )

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call. Returns an object array of labels."""
        answers = self._test_then_train(X, y, w)
        return self._labels.decode(answers)

    def serve(self, rows: Rows, labels: Sequence[Any]) -> Answers:
        if len(labels) == 1 == len(rows) and type(labels[0]) in (str, int):
            # With a model for each key, most batches are one familiar row.
            target, classes = self._labels.index.get(labels[0]), self._labels.classes
            if target is not None and (values := self._features.familiar(rows[0])):
                probabilities: list[float] = []
                best = int(self.network.step(values, target, 1.0, probabilities))
                return Answers([classes[best]], np.array([probabilities[: len(classes)]]), classes)
        batch = self._run(rows, labels, probabilities=True)
        classes = self._labels.classes
        predictions = [
            classes[best] if best >= 0 else None for best in map(int, batch.answers[:, 0].tolist())
        ]
        return Answers(predictions, batch.probabilities, classes)
