"""All that the tuner, the daemon and the commands need of a model, whichever network is inside."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from stream_ecos.learners.answers import PLAIN, Answer, AnswerOptions, Answers
from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.learners.tasks import Task

if TYPE_CHECKING:
    from stream_ecos.rows import Reading

__all__ = ["Answers", "Learner", "Numbers", "Rows"]

Rows = np.ndarray | Sequence[Mapping[Any, Any]]
"""A batch of raw rows: a mapping for each, or a 2-D array whose columns are the features 0, 1, ...

A frame will do as well. The model's own reading decides what each value means.
"""
Numbers = np.ndarray | Sequence[float]
"""One for each row."""


class Learner(Protocol):
    """A model that learns row by row. Any batching of the same rows gives the same results.

    A call that raises `InputError` has changed nothing. Threads may share a model: their calls take turns.
    """

    task: ClassVar[Task]
    reading: "Reading"
    """How it reads a row: the fields' kinds, notes on them, and counts of what went wrong.

    Of all that it holds, only `max_columns` may be set from outside.
    """

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as they are now."""

    @property
    def classes(self) -> list[Any]:
        """The labels known. A task without classes has none."""

    @property
    def feature_names(self) -> list[Any]: ...

    @property
    def n_nodes(self) -> int: ...

    @property
    def n_learned(self) -> int:
        """Rows learned so far. Those without a label, or with a weight of 0, do not count."""

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""

    @property
    def counters(self) -> dict[str, int]:
        """Nodes `added`, `merged` and `evicted` so far."""

    @property
    def unit_changes(self) -> int:
        """How often a field has changed its units for good, and been followed."""

    def answer(self, rows: Rows, options: AnswerOptions = PLAIN) -> Answers:
        """Answer each row, and change nothing."""

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        weights: Numbers | None = None,
        options: AnswerOptions = PLAIN,
    ) -> Answers:
        """Answer each row in turn, then learn it unless its label is None."""

    def serve_one(self, x: Any, label: Any, weight: float = 1.0, options: AnswerOptions = PLAIN) -> Answer:
        """`serve` for one row, a dict or a 1-D array, at a fraction of the overhead."""

    def learn_one(self, x: Any, y: Any, w: float = 1.0, *, delay: int | None = None) -> None:
        """`learn` for one row, which is a dict."""

    def learn(
        self, rows: Rows, labels: Sequence[Any], weights: Numbers | None = None, delays: Numbers | None = None
    ) -> None:
        """Learn each row in turn. Its delay is how many rows the model has learned since it answered that row."""

    def configure(self, **parameters: Any) -> None:
        """Change these parameters, and keep what has been learned."""

    def forget_class(self, label: Any) -> bool:
        """Never answer this class again, unless it is learned anew. False if it was not known."""

    def forget_feature(self, name: Hashable) -> bool:
        """Drop what was learned from this feature. False if it was not known."""

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's share of the distance, largest first."""

    def node_table(self) -> dict[str, Any]: ...

    def novelty_one(self, x: Any) -> float: ...

    def explain_one(self, x: Any) -> dict[str, Any]: ...

    def for_tuner(self) -> Self:
        """A copy that leaves all searching to a tuner."""

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        """A challenger that has learned what this model has, and each row of the window once."""

    def adopting(self, other: Self) -> Self:
        """A copy of this model with what the search found for `other`, a challenger too far behind to catch up."""

    def copy(self) -> Self:
        """An independent model with all that this one has learned."""

    def to_state(self) -> dict[str, Any]:
        """A tree for `stream_ecos.storage.archive.pack`."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `to_state`. It checks all that a kernel would index by, or raises `ValueError`."""
