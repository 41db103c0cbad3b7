"""The `answers` section of the daemon's settings."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.tasks import Task
from stream_ecos.service.settings.label import LABEL_TYPES, Label, with_type
from stream_ecos.service.settings.section import Section


class AnswerSettings(Section):
    positive: Label | None = Field(
        default=None,
        description="The class of interest. Answers gain `probability`, which is its probability.",
    )
    threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The `probability` from which the prediction is the positive class. Without it, the "
        "likeliest class is predicted.",
    )
    probabilities: int = Field(
        default=0, ge=0, description="Answers gain `probabilities`, of the likeliest so many classes."
    )
    coverage: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="A regressor's answers gain `low` and `high`, between which this share of targets falls.",
    )
    novelty: bool = Field(
        default=False, description="Answers gain `novelty`: how unlike the row is to all that was learned."
    )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.threshold is not None and self.positive is None:
            raise ValueError("a threshold needs answers.positive, the class that it applies to")
        return self

    def options(self, classes: Sequence[Any] = ()) -> AnswerOptions:
        """What to ask of a model with these classes. The positive class takes their type."""
        positive = with_type(self.positive, LABEL_TYPES.get(type(classes[0])) if classes else None)
        return AnswerOptions(positive, self.threshold, self.probabilities, self.coverage, self.novelty)

    def unfit_for(self, task: Task) -> list[str]:
        """The settings that are given, but that mean nothing for this task."""
        unfit = {
            "positive": self.positive is not None and not task.has_classes,
            "probabilities": self.probabilities and not task.has_classes,
            "coverage": self.coverage and "coverage" not in task.score_names,
        }
        return [f"answers.{name}" for name, is_unfit in unfit.items() if is_unfit]
