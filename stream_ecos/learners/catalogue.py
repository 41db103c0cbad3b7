"""The one list of learners. It imports none of them, so reading it does not load numba or river."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from stream_ecos.learners.contract import Learner
from stream_ecos.learners.tasks import CLASSIFY, DETECT, REGRESS, Task


@dataclass(frozen=True)
class LearnerKind:
    task: Task
    module: str
    """Within `stream_ecos`."""
    class_name: str
    """It is exported from `stream_ecos`, and saved files name it."""
    constructor: str | None = None
    """A class method to call in place of the class."""

    @property
    def model_class(self) -> type[Learner]:
        return getattr(import_module(f"stream_ecos.{self.module}"), self.class_name)

    @property
    def make(self) -> Callable[..., Learner]:
        """Makes an empty model from parameters."""
        return getattr(self.model_class, self.constructor) if self.constructor else self.model_class

    @property
    def defaults(self) -> dict[str, Any]:
        """The parameters that `make` takes, with their defaults."""
        return {name: about.default for name, about in inspect.signature(self.make).parameters.items()}


LEARNERS = {
    "secos": LearnerKind(CLASSIFY, "secos.classifier", "SECoSClassifier"),
    "secos-paper": LearnerKind(CLASSIFY, "secos.classifier", "SECoSClassifier", "paper"),
    "secos-regressor": LearnerKind(REGRESS, "secos.regressor", "SECoSRegressor"),
    "secos-anomaly": LearnerKind(DETECT, "secos.detector", "SECoSAnomalyDetector"),
    "ga-rbf": LearnerKind(CLASSIFY, "rbf.stream", "GARBFStreamClassifier"),
}
"""By the value of the setting `model.learner`. The first of a task is its default."""


def default_learner(task: Task) -> LearnerKind:
    return next(kind for kind in LEARNERS.values() if kind.task is task)
