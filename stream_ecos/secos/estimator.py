"""What the SECoS classifier and regressor share: their parameters, and the way to the network."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.learners.estimator import Estimator, Parameter
from stream_ecos.learners.examples import Examples, Outputs, with_novelty
from stream_ecos.rows import Piece, Reading
from stream_ecos.secos import explain
from stream_ecos.secos.breeding import breed
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import Parameters, Rules


class SECoS(Estimator):
    """The base of `SECoSClassifier` and `SECoSRegressor`."""

    _n_targets: ClassVar[int]
    _fixed_parameters = frozenset({"rules"})
    network: Network

    max_nodes = Parameter()
    active_nodes = Parameter()
    sensitivity_threshold = Parameter()
    error_threshold = Parameter()
    learning_rate_one = Parameter()
    learning_rate_two = Parameter()
    aggregation_distance = Parameter()
    aggregation_difference = Parameter()
    relevance_rate = Parameter()
    linear_rate = Parameter()
    rules = Parameter()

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
        kinds: Mapping[Any, str] | None = None,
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
        self._assemble(Network(parameters, self._n_targets), Reading(kinds, terms=rules != "paper"))

    def _assemble(self, *parts: Any) -> Self:
        super()._assemble(*parts)
        self._only_numbers = self.network.parameters.rules == "paper"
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
        kinds: Mapping[Any, str] | None = None,
    ) -> Self:
        """The network of Watts and Kasabov, with their Table III as defaults. Scale its inputs to [0, 1]."""
        thresholds, rates = (sensitivity_threshold, error_threshold), (learning_rate_one, learning_rate_two)
        aggregation = aggregation_distance, aggregation_difference
        return cls(max_nodes, active_nodes, *thresholds, *rates, *aggregation, 0.0, 0.0, "paper", kinds)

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
    def _network_parameters(self) -> dict[str, Any]:
        return dict(vars(self.network.parameters))

    def _configure(self, parameters: dict[str, Any]) -> None:
        self.network.configure(Parameters(**parameters))

    @property
    def n_learned(self) -> int:
        return int(self.network.state["n_learned"])

    @property
    def counters(self) -> dict[str, int]:
        """Nodes added, merged and evicted so far."""
        return {name: int(self.network.state[name]) for name in ("added", "merged", "evicted")}

    def _step(
        self, row: Piece, target: float, weight: float, into: list[float] | None, delay: int | None
    ) -> float:
        return self.network.step(row.cells[0].tolist(), target, weight, into)

    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        if options and options.novelty:
            return with_novelty(examples, self._novelty, self._run)
        classes = examples.n_classes
        batch = self.network.run(*examples[:3], classes=classes, probabilities=bool(options and classes))
        return Outputs(
            batch.answers[:, 0], batch.probabilities if classes else np.empty((len(batch.order), 0))
        )

    def _clear_column(self, column: int) -> None:
        tree = self.network.to_state()
        if column >= self.network.state["n_features"]:
            return
        tree["features"].view(layout.COLUMN)[column] = 0
        tree["feature_table"][:, column] = layout.NEW_COLUMN[:, 0]
        tree["incoming"][:, column], tree["linear"][column + 1] = np.nan, 0.0
        self.network, self._width = Network.from_state(tree), 0

    def _drop_outputs(self, numbers: list[int]) -> None:
        tree, learned = self.network.to_state(), self.network.learned
        kept = np.setdiff1d(np.arange(len(learned["classes"])), numbers)
        stay = np.isin(learned["nodes"]["label"], kept)
        nodes = learned["nodes"][stay]
        nodes["label"] = np.searchsorted(kept, nodes["label"])
        tree["state"] |= {"n_nodes": len(nodes), "n_outputs": len(kept)}
        tree |= {
            "nodes": nodes,
            "classes": learned["classes"][kept],
            "incoming": learned["incoming"][stay],
            "outgoing": learned["outgoing"][stay][:, kept],
            "linear": learned["linear"][:, kept],
        }
        self.network = Network.from_state(tree)

    def _codes_in_use(self) -> list[int]:
        learned = self.network.learned
        codes = np.unique(learned["incoming"][:, learned["features"]["kind"] == layout.CATEGORY])
        return codes[~np.isnan(codes)].astype(np.int64).tolist()

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's learned part in the distance, largest first. They sum to 1."""
        with self._lock:
            return explain.relevances(self.network, self.reading)

    def node_table(self) -> dict[str, Any]:
        """The nodes in the user's units: arrays `label` (or `target`), `wins` and `age`, and by name, `features`."""
        with self._lock:
            return explain.node_table(self.network, self.reading, self._classes)

    def _novelty(self, row: Piece) -> float:
        return explain.novelty(self.network, self.network.working(row.cells[0].tolist()))

    def _reasons(self, row: Piece, x: Any) -> dict[str, Any]:
        return explain.explain(
            self.network, self.network.working(row.cells[0].tolist()), self.reading, self._classes, x
        )

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        """A copy of this model with the fittest parameters, after it has learned the window."""
        return breed(self, breeding, threads, progress)

    def adopting(self, other: Self) -> Self:
        """A copy of this model that has `other`'s parameters."""
        return self.clone(other.parameters, include_attributes=True)

    def _network_state(self) -> dict[str, Any]:
        return {"network": self.network.to_state()}

    @classmethod
    def _takes_terms(cls, state: dict[str, Any]) -> bool:
        return state["network"]["parameters"]["rules"] != "paper"

    @classmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> Network:
        network = Network.from_state(state["network"])
        sizes = network.state["n_features"], network.state["n_outputs"], network.state["regression"]
        if sizes != (n_columns, cls._n_targets or n_classes, cls._n_targets > 0):
            raise ValueError("its features or classes do not match its network")
        return network
