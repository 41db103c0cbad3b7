"""SECoS as a river anomaly detector."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, Answer, AnswerOptions, Answers
from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.learners.classes import NO_CLASSES, Numbering, Span
from stream_ecos.learners.estimator import Parameter
from stream_ecos.learners.examples import Examples, Outputs
from stream_ecos.learners.feeder import Part
from stream_ecos.learners.tasks import DETECT
from stream_ecos.rows import Piece, Reading, count_rows
from stream_ecos.secos import causes, explain
from stream_ecos.secos.detector_network import DetectorNetwork
from stream_ecos.secos.estimator import OnNetwork
from stream_ecos.secos.kernels import layout, strangeness
from stream_ecos.secos.parameters import DetectorParameters


def _scores(parts: list[Part]) -> np.ndarray:
    return np.fmax(np.concatenate([outputs.answers for outputs, _ in parts]), 0.0)


class SECoSAnomalyDetector(OnNetwork, base.AnomalyDetector):
    """Scores rows from 0 to 1, without labels: the share of normal rows that are less strange.

    A row is strange if it is far from the nodes, which are a sample of normal rows, or if one of its values is
    unusual, overall or for its category or its hour of the day. Gaps count as values.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows to call anomalies. A row is one if its score reaches 1 less this.
    max_nodes
        The size of the sample.
    warm_up
        Rows to learn before the first score. Until then every score is 0.
    probation
        Rows before a new node counts as normal. In a young detector it is a third of the rows so far.
    patience
        Rows for which a run of anomalies is kept from being learned. After that it is the new normal.
    memory
        Rows over which what is normal fades.
    kinds
        Fixes how some fields are read, such as `{"store": "category"}`.

    Examples
    --------
    >>> import random
    >>> rng, detector = random.Random(1), SECoSAnomalyDetector()
    >>> for _ in range(1000):
    ...     detector.learn_one({"volts": rng.gauss(230, 2), "amps": rng.gauss(5, 1)})
    >>> report = detector.explain_one({"volts": 250, "amps": 5})
    >>> report["prediction"], report["causes"][0]["feature"], round(report["causes"][0]["usual"])
    (True, 'volts', 230)
    """

    task = DETECT
    network: DetectorNetwork

    false_alarm_rate = Parameter()
    max_nodes = Parameter()
    warm_up = Parameter()
    probation = Parameter()
    patience = Parameter()
    memory = Parameter()

    def __init__(
        self,
        false_alarm_rate: float = 0.001,
        max_nodes: int = 448,
        warm_up: int = 100,
        probation: int = 500,
        patience: int = 2000,
        memory: int = 20_000,
        kinds: Mapping[Any, str] | None = None,
    ) -> None:
        settings = DetectorParameters(false_alarm_rate, max_nodes, warm_up, probation, patience, memory)
        self._assemble(DetectorNetwork(settings), Reading(kinds, terms=False))

    def score_one(self, x: Any) -> float:
        """The share of normal rows that are less strange, or 0 during the warm-up."""
        with self._lock:
            score = self._answer_one(x)
        return score if score > 0 else 0.0

    def predict_one(self, x: Any, **kwargs: Any) -> bool | None:
        """Whether the row is an anomaly, or None during the warm-up."""
        with self._lock:
            return self._verdict(self._answer_one(x))

    def learn_one(self, x: Any, y: Any = None, w: float = 1.0, *, delay: int | None = None) -> None:
        """Learn a row, unless it belongs to a run of anomalies or its weight is 0. A label is not used."""
        if type(w) is not float or w != 1:
            return super().learn_one(x, y, w)
        with self._lock:
            self._learn_one(x, 0.0, w, None, None)

    def score_many(self, X: Any) -> Any:
        """A score for each row: a series for a frame, otherwise an array."""
        scores = _scores(self._recall_many(X))
        if not hasattr(X, "columns"):
            return scores
        return dataframe.to_native_series(scores, name=None, like=dataframe.into_frame(X))

    def test_then_train(self, X: Any, y: Any = None, w: Any = None) -> np.ndarray:
        """The loop of `score_one` and `learn_one` in one compiled call."""
        return _scores(self._test_then_train(X, [None] * count_rows(X) if y is None else y, w))

    def learn_many(self, X: Any, y: Any = None, w: Any = None) -> None:
        self.test_then_train(X, y, w)

    def serve_one(self, x: Any, label: Any, weight: float = 1.0, options: AnswerOptions = PLAIN) -> Answer:
        if self.n_learned:
            return super().serve_one(x, label, weight, options)
        self.learn_one(dict(enumerate(x.tolist())) if type(x) is np.ndarray else x, None, weight)
        return None, [], [], {"score": math.nan} | ({"novelty": 1.0} if options.novelty else {})

    @property
    def accepted_changes(self) -> int:
        """How often a run of anomalies in the whole stream has lasted long enough to become normal."""
        return int(self.network.net.detector["changes"][0])

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's part in the distance, largest first. Times, and numbers that never vary, have none."""
        with self._lock:
            net, names = self.network.net, self.reading.names
            table = net.input_table[:, : net.state["n_inputs"]]
            parts = (table[layout.INVERSE] > 0) * table[strangeness.STEADINESS]
            parts = explain.by_column(net, parts / (parts.sum() or 1.0), len(names))
            return {
                names[i]: float(parts[i]) for i in np.argsort(-parts, kind="stable") if names[i] is not None
            }

    def node_table(self) -> dict[str, Any]:
        """The nodes in the user's units: arrays `wins` and `age`, and by name, `features`."""
        with self._lock:
            return explain.node_table(self.network, self.reading, None)

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        raise InputError("a detector learns without labels, so there is nothing to tune it for")

    def _verdict(self, score: float) -> bool | None:
        return None if math.isnan(score) else score >= 1 - self.network.settings.false_alarm_rate

    def _numbering(self, labels: list[Any]) -> Numbering:
        return Numbering(np.zeros(len(labels)), [Span(len(labels), [], [])], NO_CLASSES)

    def _target(self, label: Any) -> float:
        return 0.0

    def _answer(self, answer: float, classes: list[Any], probabilities: list[float]) -> Answer:
        return self._verdict(answer), classes, [], {"score": answer}

    def _answers(self, outputs: Outputs, classes: list[Any]) -> Answers:
        scores = outputs.answers
        verdicts = (scores >= 1 - self.network.settings.false_alarm_rate).astype(object)
        verdicts[np.isnan(scores)] = None
        extras = {"score": scores, **(outputs.extras or {})}
        return Answers(verdicts.tolist(), np.empty((len(scores), 0)), [], extras=extras)

    @property
    def _network_parameters(self) -> dict[str, Any]:
        return dict(vars(self.network.settings))

    def _configure(self, parameters: dict[str, Any]) -> None:
        self.network.set(DetectorParameters(**parameters))

    def _step(
        self, row: Piece, target: float, weight: float, into: list[float] | None, delay: int | None
    ) -> float:
        return self.network.step(row.cells, row.terms, 0.0, weight)

    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        recalled = self.network.run(*examples[:3])
        extras = {"novelty": recalled.novelties} if options and options.novelty else None
        return Outputs(recalled.answers, recalled.probabilities, extras)

    def _reasons(self, row: Piece, x: Any) -> dict[str, Any]:
        return causes.explain(self.network, row, self.reading, x)

    def _network_state(self) -> dict[str, Any]:
        return {"network": self.network.to_state()}

    @classmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> DetectorNetwork:
        return DetectorNetwork.from_state(state["network"], n_columns)
