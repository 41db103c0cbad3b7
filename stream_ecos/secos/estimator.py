"""What the SECoS classifier and regressor share: their parameters, and the way to the network."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.learners.estimator import Estimator, Parameter
from stream_ecos.learners.examples import Examples, Outputs
from stream_ecos.rows import Piece, Reading
from stream_ecos.secos import explain, saving, units
from stream_ecos.secos.breeding import breed
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import Parameters, Rules

log = logging.getLogger(__name__)


class OnNetwork(Estimator):
    """What a SECoS estimator of any task asks of its network."""

    network: Network

    @property
    def n_learned(self) -> int:
        return self.network.n_learned

    @property
    def counters(self) -> dict[str, int]:
        """Nodes added, merged and evicted so far."""
        state = self.network.net.state
        return {name: int(state[name]) for name in ("added", "merged", "evicted")}

    @property
    def unit_changes(self) -> int:
        return int(self.network.net.state["unit_changes"])

    def _clear_column(self, column: int) -> None:
        self.network.clear_column(column)

    def _drop_outputs(self, numbers: list[int]) -> None:
        self.network.drop_outputs(numbers)

    def _codes_in_use(self) -> list[int]:
        net = self.network.net
        codes = np.unique(net.incoming[: self.n_nodes, np.flatnonzero(net.inputs["part"] == layout.CODE)])
        return codes[np.isfinite(codes)].astype(np.int64).tolist()

    def _novelty(self, row: Piece) -> float:
        return self.network.novelty(row.cells, row.terms)

    def adopting(self, other: Self) -> Self:
        """A copy of this model that has `other`'s parameters."""
        return self.clone(other.parameters, include_attributes=True)


class SECoS(OnNetwork):
    """The base of `SECoSClassifier` and `SECoSRegressor`."""

    _regression: ClassVar[bool]
    _fixed_parameters = frozenset({"rules"})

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
    label_delay = Parameter()
    hidden_rate = Parameter()
    forgetting_rate = Parameter()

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
        label_delay: int = 0,
        kinds: Mapping[Any, str] | None = None,
        hidden_rate: float = 0.005,
        forgetting_rate: float = 1e-6,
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
            hidden_rate,
            forgetting_rate,
            label_delay,
        )
        self._assemble(Network(parameters, self._regression), Reading(kinds, terms=rules != "paper"))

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
        return cls(
            max_nodes, active_nodes, *thresholds, *rates, *aggregation, 0.0, 0.0, "paper", 0, kinds, 0.0, 0.0
        )

    @classmethod
    def from_prototypes(cls, X: Any, y: Any, **parameters: Any) -> Self:
        """A model that starts with a node at each row of `X`, such as GA-RBF's centroids."""
        model = cls(**parameters)
        wanted = model.network.parameters
        still = dict.fromkeys(
            ("learning_rate_two", "aggregation_distance", "relevance_rate", "linear_rate", "hidden_rate"), 0.0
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

    def _step(
        self, row: Piece, target: float, weight: float, into: list[float] | None, delay: int | None
    ) -> float:
        network = self.network
        delay = -1 if delay is None else max(delay, network.parameters.label_delay)
        answer = network.step(row.cells, row.terms, target, weight, delay, into)
        if network.changed_units:
            self._log_changed_units()
        return answer

    def _log_changed_units(self) -> None:
        for column in self.network.changed_units:
            name = "The target" if column == units.TARGET else f"Field {self.reading.names[column]!r}"
            log.warning("%s has changed its units or its level for good, and the model now follows it", name)
        self.network.changed_units = ()

    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        coverage = options.coverage if options and self._regression else None
        recalled = self.network.run(
            *examples[:3],
            terms=examples.terms,
            delays=None if examples.delays is None else np.maximum(examples.delays, self.label_delay),
            classes=examples.n_classes,
            probabilities=options is not None,
            coverage=coverage or 0.0,
        )
        self._log_changed_units()
        extras = {"novelty": recalled.novelties} if options and options.novelty else {}
        if coverage:
            extras |= {
                "low": recalled.answers - recalled.margins,
                "high": recalled.answers + recalled.margins,
            }
        return Outputs(recalled.answers, recalled.probabilities, extras or None)

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's learned part in the distance, largest first. They sum to 1."""
        with self._lock:
            return explain.relevances(self.network, self.reading)

    def node_table(self) -> dict[str, Any]:
        """The nodes in the user's units: arrays `label` (or `target`), `wins` and `age`, and by name, `features`."""
        with self._lock:
            return explain.node_table(self.network, self.reading, self._classes)

    def _reasons(self, row: Piece, x: Any) -> dict[str, Any]:
        return explain.explain(self.network, row, self.reading, self._classes, x)

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        """A copy of this model with the fittest parameters, after it has learned the window."""
        return breed(self, breeding, threads, progress)

    def _network_state(self) -> dict[str, Any]:
        return {"network": saving.to_state(self.network)}

    @classmethod
    def _takes_terms(cls, state: dict[str, Any]) -> bool:
        return state["network"]["parameters"]["rules"] != "paper"

    @classmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> Network:
        network = saving.from_state(state["network"], n_columns)
        if (network.net.state["n_outputs"], network.capacity.regression) != (
            cls._regression or n_classes,
            cls._regression,
        ):
            raise ValueError("its classes do not match its network")
        if network.capacity.detection:
            raise ValueError("its network is a detector's")
        return network
