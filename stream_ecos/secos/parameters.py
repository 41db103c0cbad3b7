"""A network's parameters and their limits."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Literal

from stream_ecos.errors import InputError

Rules = Literal["adaptive", "paper"]

_LIMITS = {
    "max_nodes": (1, 10_000_000),
    "active_nodes": (1, 16),
    "relevance_rate": (0, 0.2),
    "linear_rate": (0, 10),
    "hidden_rate": (0, 0.1),
    "forgetting_rate": (0, 0.01),
    "label_delay": (0, 10**12),
    "false_alarm_rate": (1e-7, 0.5),
    "warm_up": (50, 10**9),
    "probation": (0, 10**9),
    "patience": (10, 10**7),
    "memory": (1000, 10**7),
}


@dataclasses.dataclass(frozen=True)
class Parameters:
    """See `SECoSClassifier` for what each means. Those without limits of their own lie in [0, 1]."""

    max_nodes: int
    active_nodes: int
    sensitivity_threshold: float
    error_threshold: float
    learning_rate_one: float
    learning_rate_two: float
    aggregation_distance: float
    aggregation_difference: float
    relevance_rate: float
    linear_rate: float
    rules: Rules
    hidden_rate: float
    forgetting_rate: float
    label_delay: int

    def __post_init__(self) -> None:
        if self.rules not in ("adaptive", "paper"):
            raise InputError(f"rules must be 'adaptive' or 'paper', not {self.rules!r}")
        _check(self, NUMERIC)


@dataclasses.dataclass(frozen=True)
class DetectorParameters:
    """See `SECoSAnomalyDetector` for what each means."""

    false_alarm_rate: float
    max_nodes: int
    warm_up: int
    probation: int
    patience: int
    memory: int

    def __post_init__(self) -> None:
        _check(self, dataclasses.fields(self))


def _check(parameters: object, fields: Iterable[dataclasses.Field]) -> None:
    for field in fields:
        value, (low, high) = getattr(parameters, field.name), _LIMITS.get(field.name, (0, 1))
        kind, noun = (numbers.Integral, "a whole number") if field.type is int else (numbers.Real, "a number")
        if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
            raise InputError(f"{field.name} must be {noun} from {low} to {high:,}, not {value!r}")
        object.__setattr__(parameters, field.name, field.type(value))  # type: ignore[operator]


NUMERIC = [field for field in dataclasses.fields(Parameters) if field.name != "rules"]
