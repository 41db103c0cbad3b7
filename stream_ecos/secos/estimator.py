"""What the SECoS classifier and regressor share: parameters, learning, batches, introspection and state."""

import abc
import dataclasses
import struct
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.contract import Rows
from stream_ecos.learners.labels import MAX_WEIGHT, Labels, as_list, from_json, sample_weights, to_json
from stream_ecos.rows.features import Additions, Features, count_rows
from stream_ecos.secos import explain
from stream_ecos.secos.kernels.layout import CATEGORY, Batch
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import Parameters, Rules


class _Parameter:
    """An attribute that lives in the network, so that setting it takes effect."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "SECoS | None", owner: type) -> Any:
        return self if model is None else getattr(model.network.parameters, self._name)

    def __set__(self, model: "SECoS", value: Any) -> None:
        if self._name == "rules" and value != model.rules:
            raise InputError("a model's rules cannot change: make a new model")
        model.network.configure(dataclasses.replace(model.network.parameters, **{self._name: value}))


class SECoS(abc.ABC):
    """The base of `SECoSClassifier` and `SECoSRegressor`."""

    _n_targets: ClassVar[int]

    max_nodes = _Parameter()
    active_nodes = _Parameter()
    sensitivity_threshold = _Parameter()
    error_threshold = _Parameter()
    learning_rate_one = _Parameter()
    learning_rate_two = _Parameter()
    aggregation_distance = _Parameter()
    aggregation_difference = _Parameter()
    relevance_rate = _Parameter()
    linear_rate = _Parameter()
    rules = _Parameter()

    def __init__(
        self,
        max_nodes: int = 4096,
        active_nodes: int = 16,
        sensitivity_threshold: float = 0.5,
        error_threshold: float = 0.05,
        learning_rate_one: float = 0.2,
        learning_rate_two: float = 0.3,
        aggregation_distance: float = 0.0,
        aggregation_difference: float = 0.0,
        relevance_rate: float = 0.015,
        linear_rate: float = 0.3,
        rules: Rules = "adaptive",
    ) -> None:
        parameters = Parameters(
            max_nodes,
            active_nodes,
            sensitivity_threshold,
            error_threshold,
            learning_rate_one,
            learning_rate_two,
            aggregation_distance,
            aggregation_difference,
            relevance_rate,
            linear_rate,
            rules,
        )
        self._assemble(Network(parameters, self._n_targets), Features(), Labels())

    def _assemble(self, network: Network, features: Features, labels: Labels) -> Self:
        self.network, self._features, self._labels = network, features, labels
        self._texts_allowed = len(features.texts) + 4096
        return self

    @classmethod
    def paper(
        cls,
        sensitivity_threshold: float = 0.5,
        error_threshold: float = 0.1,
        learning_rate_one: float = 0.5,
        learning_rate_two: float = 0.5,
        *,
        aggregation_distance: float = 0.0,
        aggregation_difference: float = 0.0,
        active_nodes: int = 1,
        max_nodes: int = 1_000_000,
    ) -> Self:
        """The network of Watts and Kasabov, with their Table III as defaults. Scale its inputs to [0, 1]."""
        thresholds, rates = (sensitivity_threshold, error_threshold), (learning_rate_one, learning_rate_two)
        aggregation = aggregation_distance, aggregation_difference
        return cls(max_nodes, active_nodes, *thresholds, *rates, *aggregation, 0.0, 0.0, "paper")

    @classmethod
    def from_prototypes(cls, X: Any, y: Any, **parameters: Any) -> Self:
        """A model that starts with a node at each row of `X`, such as GA-RBF's centroids."""
        model = cls(**parameters)
        wanted = model.network.parameters
        still = dict.fromkeys(
            ("learning_rate_two", "aggregation_distance", "relevance_rate", "linear_rate"), 0.0
        )
        model.network.configure(dataclasses.replace(wanted, sensitivity_threshold=1.0, **still))  # type: ignore[arg-type]
        model.learn_many(X, y)
        model.network.configure(wanted)
        return model

    @property
    def _mutable_attributes(self) -> set[str]:
        return self.parameters.keys() - {"rules"}

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as they are now."""
        return dict(vars(self.network.parameters))

    @property
    def n_nodes(self) -> int:
        return self.network.n_nodes

    @property
    def n_learned(self) -> int:
        return int(self.network.state["n_learned"])

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + 100 * (len(self._features.names) + len(self._features.texts))

    @property
    def counters(self) -> dict[str, int]:
        """Nodes added, merged and evicted so far."""
        return {name: int(self.network.state[name]) for name in ("added", "merged", "evicted")}

    @property
    def classes(self) -> list[Any]:
        """The labels learned, in order of arrival. A regressor has none."""
        return list(self._labels.classes)

    @property
    def feature_names(self) -> list[Any]:
        """The features learned. An array's columns are named 0, 1, ..."""
        return list(self._features.names)

    @abc.abstractmethod
    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Labels as the network's numbers (NaN for no label), and the classes that are new."""

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None: ...

    def _accept(self, additions: Additions, new_classes: list[Any]) -> None:
        if additions.texts:
            if self.rules == "paper":
                raise InputError(
                    f"the paper's rules take numbers, not categories such as {min(additions.texts)!r}"
                )
            if len(self._features.texts) > self._texts_allowed:
                self._features.texts = self._texts_in_use()
                self._texts_allowed = 2 * len(self._features.texts) + 4096
        self._features.accept(additions)
        self._labels.accept(new_classes)
        if additions.names or new_classes:
            self.network.reserve(len(self._features.names), len(self._labels.classes))

    def _texts_in_use(self) -> dict[int, str]:
        if not (texts := self._features.texts):
            return {}
        learned = self.network.learned
        codes = np.unique(learned["incoming"][:, learned["features"]["kind"] == CATEGORY]).tolist()
        return {int(code): texts[code] for code in codes if code in texts}

    def _read(self, x: Any) -> list[float]:
        return self._features.read(x, Additions(), learning=False)

    def _answer_one(self, x: Any, probabilities: list[float] | None = None) -> float:
        if type(x) is dict:
            try:
                return self.network.step(self._features.pick(x), 0.0, 0.0, probabilities)
            except (KeyError, struct.error):
                pass
        return self.network.step(self._read(x), 0.0, 0.0, probabilities)

    def _learn_one(self, x: Any, y: Any, w: float, target: float | None) -> float:
        """Learn a row, and return the answer from before. `target` is `y` as a number, if that is known."""
        features = self._features
        new_classes: list[Any] = []
        if target is None or type(w) is not float or not 0 < w <= MAX_WEIGHT:
            w = float(sample_weights(w, 1)[0])
            (target,), new_classes = self._targets([y])
            if not w or target != target:
                return self._answer_one(x)
        elif type(x) is dict and len(x) == len(features.names):
            try:
                return self.network.step(features.pick(x), target, w)
            except (KeyError, struct.error):
                pass
        additions = Additions()
        values = features.read(x, additions, learning=True)
        self._accept(additions, new_classes)
        return self.network.step(values, target, w)

    def encode(self, rows: Any, labels: Any, w: Any = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, targets and weights for `network.run`, which must then learn these rows in this order.

        The features and classes that they bring are numbered from now on.
        """
        labels = as_list(labels, "labels")
        weights = sample_weights(w, len(labels))
        if w is not None and not weights.all():
            labels = [label if weight else None for label, weight in zip(labels, weights, strict=True)]
        targets, new_classes = self._targets(labels)
        weights[np.isnan(targets)] = 0.0
        values, additions = self._features.matrix(rows, weights > 0)
        self._accept(additions, new_classes)
        return values, targets, weights

    def _run(self, rows: Any, labels: Any, w: Any = None, *, probabilities: bool = False) -> Batch:
        encoded = self.encode(rows, labels, w)
        return self.network.run(*encoded, classes=len(self._labels.classes), probabilities=probabilities)

    def _recall_many(self, X: Any, *, probabilities: bool = False) -> Batch:
        self.check_fits(X)
        nothing = np.zeros(count_rows(X))
        return self.network.run(self._features.matrix(X)[0], nothing, nothing, probabilities=probabilities)

    def _test_then_train(self, X: Any, y: Any, w: Any) -> np.ndarray:
        if not hasattr(X, "columns"):
            self.check_fits(X)
        return self._run(X, y, w).answers[:, 0]

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a frame, a 2-D array or a list of dicts, exactly as `learn_one` would in turn."""
        self._test_then_train(X, y, w)

    def learn(self, rows: Rows, labels: Sequence[Any]) -> None:
        if len(labels) == 1 == len(rows) and isinstance(rows, list):
            self.learn_one(rows[0], labels[0])
        else:
            self._run(rows, labels)

    def check_fits(self, X: Any) -> None:
        """Raise `InputError` for an array or frame that cannot be meant for this model's features."""
        self._features.check_fits(X)

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's learned part in the distance, largest first. They sum to 1."""
        return explain.relevances(self.network, self._features)

    def node_table(self) -> dict[str, Any]:
        """The nodes in the user's units: arrays `label` (or `target`), `wins` and `age`, and by name, `features`."""
        return explain.node_table(self.network, self._features, self._labels)

    def novelty_one(self, x: Any) -> float:
        """How far `x` is from every node: 0 on a node, 0.5 as far as rows usually are, and toward 1 beyond."""
        return explain.novelty(self.network, self.network.working(self._read(x)))

    def explain_one(self, x: Any) -> dict[str, Any]:
        """The prediction, its novelty, and the nodes and features behind it, as plain data."""
        work = self.network.working(self._read(x))
        return {
            "prediction": self.predict_one(x),
            **explain.explain(self.network, work, self._features, self._labels, x),
        }

    def debug_one(self, x: Any) -> str:
        """`explain_one` as text."""
        return explain.as_text(self.explain_one(x))

    def copy(self) -> Self:
        """An independent model with all that this one has learned; river's `clone` starts afresh."""
        features, labels = Features(self._features.names, self._features.texts), Labels(self._labels.classes)
        return object.__new__(type(self))._assemble(self.network.copy(), features, labels)

    def adopting(self, other: Self) -> Self:
        """A copy of this model that has `other`'s parameters."""
        twin = self.copy()
        twin.network.configure(other.network.parameters)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {
            "network": self.network.to_state(),
            "features": self._features.names,
            "categories": list(self._texts_in_use().items()),
            "classes": self._labels.classes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        network = Network.from_state(state["network"])
        features = Features(state["features"], {int(code): str(text) for code, text in state["categories"]})
        labels = Labels(state["classes"])
        sizes = network.state["n_features"], network.state["n_outputs"], network.state["regression"]
        if sizes != (len(set(features.names)), self._n_targets or len(labels.index), self._n_targets > 0) or (
            sizes[:2] != (len(features.names), self._n_targets or len(labels.classes))
        ):
            raise ValueError("its features or classes do not match its network")
        self._assemble(network, features, labels)

    def to_state(self) -> dict[str, Any]:
        state = self.__getstate__()
        return state | {key: [to_json(name) for name in state[key]] for key in ("features", "classes")}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = object.__new__(cls)
        model.__setstate__(
            state | {key: [from_json(name) for name in state[key]] for key in ("features", "classes")}
        )
        return model
